"""One input partition's sampler, and what it has produced since the last commit. No I/O."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from stream_resample.errors import BadEventError
from stream_resample.sample import Sample
from stream_resample.samplers.base import Sampler

from ..clients.base import Commit, Fetched, Outgoing, Record
from ..events.paths import UnusableEventError
from . import headers
from .job import Job

RECORD_OVERHEAD_BYTES = 700  # the Python objects round a buffered value


@dataclass
class State:
    """All that must survive a restart.

    `position` is the next input offset, and `next_index` the sampler's number for the next usable
    event. `held` has the messages, by index, that the sampler may yet emit or copy, and
    `undecided` says which of those still wait for their own verdict.
    """

    sampler: Sampler
    position: int
    next_index: int = 0
    held: dict[int, Record] = field(default_factory=dict)
    undecided: list[int] = field(default_factory=list)


class PartitionResampler:
    def __init__(self, job: Job, number: int, state: State, last_commit: Commit | None) -> None:
        self.number = number
        self.state = state
        self.last_commit = last_commit
        self.has_changed = False
        self.rejected = 0
        self.buffered_bytes = 0
        self._topics = job.topics
        self._codec = job.codec
        self._watch = job.watch
        self._outbox: dict[str, list[Record]] = {}

    def process(self, fetched: Fetched) -> None:
        state = self.state
        samples, rows = self._resample(fetched)
        self._watch.read(len(fetched.values))

        first_index, earlier = state.next_index, state.held
        state.next_index += len(rows)
        state.position = fetched.position
        self.has_changed = True

        def source(index: int) -> Record:
            if index < first_index:
                return earlier[index]
            return fetched.record(rows[index - first_index])

        self._route(samples, range(first_index, state.next_index), source)

    def flush(self) -> None:
        """Judge what is held back."""
        has_pending = bool(self.state.sampler.pending_indexes)
        samples = list(self.state.sampler.flush())
        self.has_changed |= has_pending or bool(samples)
        self._route(samples, range(0), self.state.held.__getitem__)

    def outgoing(self) -> list[Outgoing]:
        return [Outgoing(topic, self.number, records) for topic, records in self._outbox.items()]

    def mark_committed(self, commit: Commit) -> None:
        self.last_commit = commit
        self.has_changed = False
        self.rejected = self.buffered_bytes = 0
        self._outbox = {}

    def _resample(self, fetched: Fetched) -> tuple[list[Sample], Sequence[int]]:
        """What the sampler emits, and the rows of the events that it took."""
        sampler, codec = self.state.sampler, self._codec
        needs_fields = codec.weight is not None or sampler.reads_features
        if not needs_fields and (labels := codec.quick_labels(fetched.values)):
            with suppress(BadEventError):  # which changes nothing; the loop below finds the event
                return list(sampler.resample_many([{}] * len(labels), labels)), range(len(labels))
        decode = codec.decode_weighted if needs_fields else codec.decode_label
        samples: list[Sample] = []
        rows = []
        for row, value in enumerate(fetched.values):
            try:
                samples += sampler.resample_one(*decode(value))
                rows.append(row)
            except (UnusableEventError, BadEventError) as error:
                self._reject(fetched.record(row), str(error))
        return samples, rows

    def _route(self, samples: list[Sample], new: range, source: Callable[[int], Record]) -> None:
        state = self.state
        for sample in samples:
            self._emit(sample, source(sample.index))
        pending = state.sampler.pending_indexes
        if pending or self._topics.dropped:
            kept = {sample.index for sample in samples if not sample.synthetic}
            not_kept = [index for index in (*state.undecided, *new) if index not in kept]
        else:
            not_kept = []
        state.undecided = [index for index in not_kept if index in pending]
        if self._topics.dropped:
            for index in not_kept:
                if index not in pending:
                    self._buffer(self._topics.dropped, headers.as_dropped(source(index)))
        state.held = {index: source(index) for index in state.sampler.held_indexes}

    def _emit(self, sample: Sample, source: Record) -> None:
        value = source.value
        if sample.parents and value is not None:
            try:
                value = self._codec.encode(sample.x, value)
            except UnusableEventError as error:
                self._reject(source, f"a synthetic event made from this one {error}")
                return
        self._buffer(self._topics.output, headers.as_kept(source, sample, value))

    def _reject(self, source: Record, reason: str) -> None:
        self.rejected += 1
        self._watch.rejected(self.number, source.offset, reason)
        rejected = headers.as_rejected(source, self._topics.input, reason)
        self._buffer(self._topics.dead_letter, rejected)

    def _buffer(self, topic: str, record: Record) -> None:
        self._outbox.setdefault(topic, []).append(record)
        self.buffered_bytes += len(record.value or b"") + RECORD_OVERHEAD_BYTES
