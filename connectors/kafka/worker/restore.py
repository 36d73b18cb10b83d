"""Where a partition resumes, and the cases in which it must not."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing

from stream_resample.errors import SavedStateError

from ..clients import client_for
from ..clients.base import Bounds, Commit, Reader
from ..envelope import require_same_settings
from ..errors import KafkaSetupError, OffsetGoneError
from ..feed import check_position
from .job import Job
from .partition import PartitionResampler, State
from .snapshots import SnapshotTopic, pointer_in, unpack

log = logging.getLogger(__name__)


def restore_partitions(
    job: Job,
    bounds: Mapping[int, Bounds],
    commits: Mapping[int, Commit],
    check_in: Callable[[], None],
) -> Iterator[PartitionResampler]:
    """One for each partition in `bounds`. `check_in` raises if we should give up waiting."""
    reader = client_for(job.cluster).Reader(job.cluster, job.topics.state, job.group)
    with closing(reader):
        for number in bounds:
            began = time.monotonic()
            partition = _restore(job, number, commits.get(number), bounds[number], reader, check_in)
            if partition.state.next_index:
                seconds, offset = time.monotonic() - began, partition.state.position
                job.monitor.restore_seconds.observe(seconds)
                log.info("Restored partition %d at offset %d in %.3f s", number, offset, seconds)
            yield partition


def _restore(
    job: Job,
    number: int,
    commit: Commit | None,
    bounds: Bounds,
    reader: Reader,
    check_in: Callable[[], None],
) -> PartitionResampler:
    position = commit.offset if commit else bounds.start
    fresh = State(job.new_sampler(number), min(max(position, bounds.start), bounds.end))
    partition = PartitionResampler(job, number, fresh, commit)
    snapshots = SnapshotTopic(job)
    try:
        if pointer := pointer_in(commit):
            partition.state, reading = unpack(snapshots.read(reader, number, pointer, check_in))
            require_same_settings(
                partition.state.sampler.settings | reading,
                fresh.sampler.settings | job.codec.settings,
            )
            offsets_were_moved = partition.state.position != position
        else:
            offsets_were_moved = snapshots.has_any(reader, number, check_in)
        if offsets_were_moved:
            raise SavedStateError("it has saved state, but the group's offsets were reset")
        check_position(job.topics.input, number, position, bounds)
    except (SavedStateError, OffsetGoneError) as cause:
        check_in()  # a new owner may have replaced the snapshot while we read it
        if not job.reset_state:
            raise KafkaSetupError(
                f"cannot resume partition {number}: {cause}. Pass --reset-state to go on from "
                f"offset {fresh.position} with a new sampler, or use a new --group and --output "
                "to start from the beginning"
            ) from None
        log.warning("Starting a new sampler for partition %d: %s", number, cause)
        partition.flush()  # events held back by the old sampler still get their verdicts
        partition.state = fresh
        partition.has_changed = True
    return partition
