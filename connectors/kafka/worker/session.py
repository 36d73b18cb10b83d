"""One set of clients at work: read, resample into memory, and commit in one short transaction."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from itertools import chain, islice

from ..clients import client_for
from ..clients.base import Assignment, Bounds, Commit
from ..feed import POLL_SECONDS, Feed
from .job import Job
from .partition import PartitionResampler
from .restore import restore_partitions
from .snapshots import SnapshotTopic, pack

log = logging.getLogger(__name__)

MAX_BUFFERED_BYTES = 128 << 20
# A full buffer brings a commit forward, but not below this, so state traffic has a ceiling.
MIN_SECONDS_BETWEEN_FORCED_COMMITS = 1.0


class _Interrupted(Exception):
    """A rebalance or a request to stop came while partitions were being restored."""


class Session:
    def __init__(self, job: Job, partition_count: int, clients: ExitStack) -> None:
        client, cluster, input = client_for(job.cluster), job.cluster, job.topics.input
        self._job = job
        self._partition_count = partition_count
        self._snapshots = SnapshotTopic(job)
        self._writer = client.Writer(cluster, job.transactional_id)
        clients.callback(lambda: self._writer.close())
        self._feed = clients.enter_context(closing(Feed(cluster, input, job.group)))
        self._member = clients.enter_context(closing(client.Member(cluster, input, job.group)))
        self._assignment: Assignment | None = None
        self._partitions: dict[int, PartitionResampler] = {}
        self._extent: dict[int, Bounds] = {}
        self._flushes_at_end = False
        self._committed_at = time.monotonic()

    def stop_at(self, extent: dict[int, Bounds] | None, flush: bool) -> dict[int, Bounds]:
        """Make `work` return at the end of `extent`, which is by default the input as it is now."""
        self._extent = extent or self._feed.bounds(range(self._partition_count))
        self._flushes_at_end = flush
        self._feed.stop_at(self._extent)
        return self._extent

    def work(self) -> None:
        stopping = self._job.stopping
        while not stopping.is_set():
            if not self._owns_its_partitions():
                continue
            if self._feed.exhausted:
                self._commit()
                if self._group_is_at_end():
                    return
                stopping.wait(POLL_SECONDS)
                continue
            if self._seconds_until_commit() == 0:
                self._commit()
            timeout = min(self._seconds_until_commit(), POLL_SECONDS)
            if self._buffer_is_full():
                stopping.wait(timeout)
            elif fetched := self._feed.poll(timeout):
                self._partitions[fetched.partition].process(fetched)
        if self._assignment and self._member.poll() is self._assignment:
            self._commit()

    def _buffer_is_full(self) -> bool:
        return sum(each.buffered_bytes for each in self._partitions.values()) > MAX_BUFFERED_BYTES

    def _seconds_until_commit(self) -> float:
        interval = self._job.commit_interval
        if self._buffer_is_full():
            interval = min(interval, MIN_SECONDS_BETWEEN_FORCED_COMMITS)
        return max(self._committed_at + interval - time.monotonic(), 0)

    def _commit(self) -> None:
        monitor, partitions = self._job.monitor, self._partitions.values()
        for partition in partitions:
            if self._flushes_at_end and self._feed.has_ended(partition.number):
                partition.flush()
        monitor.lag = self._feed.lag()
        if not any(each.last_commit for each in partitions):
            self._job.codec.spelling.check()
        proven = any(each.state.next_index for each in partitions)
        if self._job.watch.allows_commit(proven=proven, at_end=self._feed.exhausted):
            rejected = sum(each.rejected for each in partitions)
            if changed := [each for each in partitions if each.has_changed]:
                with monitor.commit_seconds.time():
                    self._transact(changed)
            monitor.committed({e.number: e.state.sampler.counts for e in partitions}, rejected)
        self._committed_at = time.monotonic()

    def _transact(self, changed: list[PartitionResampler]) -> None:
        assert self._assignment is not None
        snapshots = [pack(each.state, self._job.codec.settings) for each in changed]
        state_batches = [
            self._snapshots.as_batches(partition.number, data, partition.last_commit)
            for partition, data in zip(changed, snapshots, strict=True)
        ]
        event_batches = [partition.outgoing() for partition in changed]

        self._writer.begin()
        offsets = iter(self._writer.send(chain.from_iterable(state_batches + event_batches)))
        commits = {}
        for partition, data, batches in zip(changed, snapshots, state_batches, strict=True):
            pointer = self._snapshots.pointer_to(data, list(islice(offsets, len(batches))))
            commits[partition.number] = Commit(partition.state.position, pointer)
        self._writer.send_offsets(self._job.topics.input, commits, self._assignment)
        self._writer.commit()

        for partition in changed:
            partition.mark_committed(commits[partition.number])
        self._job.monitor.state_bytes.inc(sum(map(len, snapshots)))

    def _owns_its_partitions(self) -> bool:
        """Answer the group, and take over whatever a rebalance has brought."""
        assignment = self._member.poll()
        if assignment is None:
            return False
        if assignment is not self._assignment:
            try:
                self._take_over(assignment)
            except _Interrupted:
                return False
        self._job.monitor.alive()
        return True

    def _take_over(self, assignment: Assignment) -> None:
        def check_in() -> None:
            if self._job.stopping.is_set() or self._member.poll() is not assignment:
                raise _Interrupted

        self._assignment = None
        self._feed.start({})
        numbers = sorted(assignment.partitions)
        log.info("Assigned partitions %s of %r", numbers, self._job.topics.input)
        if numbers and numbers[-1] >= self._partition_count:
            self._follow_added_partitions(numbers[-1] + 1)
        commits = self._settled_commits(numbers, check_in)
        # Where nobody has committed since we did, our memory is still right, uncommitted work too.
        self._partitions = {
            number: partition
            for number, partition in self._partitions.items()
            if number in numbers and partition.last_commit == commits.get(number)
        }
        if missing := [number for number in numbers if number not in self._partitions]:
            bounds = self._feed.bounds(missing)
            for partition in restore_partitions(self._job, bounds, commits, check_in):
                self._partitions[partition.number] = partition
        self._feed.start({n: each.state.position for n, each in self._partitions.items()})
        self._assignment = assignment

    def _settled_commits(
        self, numbers: list[int], check_in: Callable[[], None]
    ) -> dict[int, Commit]:
        """Waits until any transaction that a former owner left open has ended."""
        overdue = 2 * self._job.cluster.transaction_timeout
        warn_at = time.monotonic() + overdue
        while (commits := self._member.committed(numbers)) is None:
            check_in()
            if time.monotonic() > warn_at:
                warn_at += overdue
                log.warning(
                    "Still waiting for the group's offsets. If the brokers are up, a transaction "
                    "hangs there: see `kafka-transactions.sh find-hanging`"
                )
        return commits

    def _follow_added_partitions(self, at_least: int) -> None:
        cluster = self._job.cluster
        self._partition_count = self._job.topics.prepare(cluster, at_least)
        replaced = self._writer  # which does not know of the new partitions
        self._writer = client_for(cluster).Writer(cluster, self._job.transactional_id)
        replaced.close()

    def _group_is_at_end(self) -> bool:
        """Also waits for other workers' partitions, which come to us if their owner dies."""
        ends = {
            number: end
            for number, (start, end) in self._extent.items()
            if start < end and number not in self._partitions
        }
        commits = self._member.committed(ends) or {}
        return all(n in commits and commits[n].offset >= end for n, end in ends.items())
