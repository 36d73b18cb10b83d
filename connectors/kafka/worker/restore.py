"""Where a partition resumes, and the cases in which it must not."""

import logging
import time
from collections.abc import Callable, Mapping
from contextlib import closing

from stream_resample.errors import SavedStateError

from ..clients.base import Bounds, Commit, Topic
from ..errors import KafkaSetupError, OffsetGoneError
from ..feed import check_position
from ..settings import carried_over, require_same_settings
from .job import Job
from .partition import PartitionResampler
from .snapshots import unpack
from .state import State
from .state_log import StateLog, Tip, pointer_in

log = logging.getLogger(__name__)


def restore_partitions(
    job: Job,
    topic: Topic,
    bounds: Mapping[int, Bounds],
    commits: Mapping[int, Commit],
    check_in: Callable[[], None],
) -> dict[int, PartitionResampler]:
    """One for each partition in `bounds`. `check_in` raises if we should give up waiting."""
    began = time.monotonic()
    pointers = {number: pointer_in(commits.get(number)) for number in bounds}
    with closing(job.clients.reader(job.topics.state, job.group)) as reader:
        chunks = StateLog(job).read(reader, pointers, check_in)
    partitions = {}
    for number in bounds:
        check_in()
        found, commit = chunks.pop(number), commits.get(number)
        partition = _restore(job, topic, number, bounds[number], commit, found, check_in)
        if partition.state.next_index:
            seconds, offset = time.monotonic() - began, partition.state.position
            log.info("Restored partition %d at offset %d in %.3f s", number, offset, seconds)
        partitions[number] = partition
    if any(each.state.next_index for each in partitions.values()):
        job.monitor.restore_seconds.observe(time.monotonic() - began)
    return partitions


def _restore(
    job: Job,
    topic: Topic,
    number: int,
    bounds: Bounds,
    commit: Commit | None,
    chunks: Mapping[int, bytes],
    check_in: Callable[[], None],
) -> PartitionResampler:
    pointer = pointer_in(commit)
    fresh = State(job.new_sampler(number), commit.offset if commit else bounds.start, topic.id)
    tip = Tip(max(chunks, default=-1) + 1)
    partition = PartitionResampler(job, number, fresh, commit, tip)
    saved = None
    try:
        if pointer or chunks:
            partition.tip = StateLog(job).tip_of(chunks, pointer)
            saved, reading = unpack(partition.tip.snapshot)
            partition.state = saved
            if topic.replaces(saved.topic_id):
                fresh.position = commit.offset if commit and not pointer else bounds.start
            elif commit is None:  # the group's offsets expired, and the snapshot has the same one
                fresh.position = saved.position
            check_position(topic, number, saved.position, Bounds(0, 2**63), saved.topic_id)
            if saved.position != fresh.position:
                raise SavedStateError("it has saved state, but the group's offsets were reset")
            require_same_settings(
                saved.sampler.settings | reading, fresh.sampler.settings | job.codec.settings
            )
        check_position(topic, number, fresh.position, bounds, None)
    except (SavedStateError, OffsetGoneError) as cause:
        check_in()  # a new owner may have replaced the snapshot while we read it
        is_past_the_end = fresh.position > bounds.end  # so these offsets are another topic's
        fresh.position = bounds.start if is_past_the_end else max(fresh.position, bounds.start)
        if not job.reset_state:
            raise KafkaSetupError(
                f"cannot resume partition {number}: {cause}. Pass --reset-state to go on from "
                f"offset {fresh.position} with a new sampler, or use a new --group and --output "
                "to start from the beginning"
            ) from None
        log.warning("Starting a new sampler for partition %d: %s", number, cause)
        if saved:
            fresh.first_index = saved.indexes_used
            is_another_topic = is_past_the_end or topic.replaces(saved.topic_id)
            partition.flush(before=None if is_another_topic else fresh.position)
        elif pointer or chunks:  # without a count, every offset may have had an index
            fresh.first_index = (pointer and pointer.indexes_used) or bounds.end
        partition.state, partition.tip, partition.has_changed = fresh, tip, True
        return partition
    if saved:
        saved.sampler, saved.topic_id = carried_over(saved.sampler, fresh.sampler), topic.id
        if saved.next_index and reading.get("only") == job.codec.settings["only"]:
            job.codec.label_watch.proven = True
        if pointer is None:
            log.warning("Partition %d has lost its committed offset; its snapshot has it", number)
            partition.has_changed = True
    return partition
