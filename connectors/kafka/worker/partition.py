"""One input partition's sampler, and what it has produced since the last commit. No I/O."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from stream_resample.errors import BadEventError, LimitError
from stream_resample.sample import Sample

from ..clients.base import Commit, Fetched, Outgoing, Record
from ..errors import SkippedEventError, UnusableEventError
from . import headers
from .job import Job
from .state import State
from .state_log import Tip

RECORD_OVERHEAD_BYTES = 700  # the Python objects round a buffered value


class PartitionResampler:
    def __init__(
        self, job: Job, number: int, state: State, last_commit: Commit | None, tip: Tip
    ) -> None:
        self.number = number
        self.state = state
        self.last_commit = last_commit
        self.tip = tip
        self.has_changed = False
        self.passed_over = Counter[str]()
        self.buffered_bytes = 0
        self._topics = job.topics
        self._codec = job.codec
        self._watch = job.watch
        self._annotates = job.annotate
        self._outbox: dict[str, list[Record]] = {}

    def process(self, fetched: Fetched) -> None:
        state = self.state
        samples, rows = self._resample(fetched)
        self._watch.used(len(rows))

        first_index, earlier = state.next_index, state.held
        state.next_index += len(rows)
        state.position = fetched.position
        self.has_changed = True

        def source(index: int) -> Record:
            if index < first_index:
                return earlier[index]
            return fetched.record(rows[index - first_index])

        self._route(samples, range(first_index, state.next_index), source)

    def flush(self, before: int | None = None) -> None:
        """Judge what is held back. Events from the offset `before` on will be read again."""
        state = self.state
        has_pending = bool(state.sampler.pending_indexes)
        samples = list(state.sampler.flush())
        self.has_changed |= has_pending or bool(samples)
        if before is not None:
            samples = [each for each in samples if state.held[each.index].offset < before]
            state.undecided = [i for i in state.undecided if state.held[i].offset < before]
        self._route(samples, range(0), state.held.__getitem__)

    def outgoing(self) -> list[Outgoing]:
        return [Outgoing(topic, self.number, records) for topic, records in self._outbox.items()]

    def mark_committed(self, commit: Commit, tip: Tip) -> None:
        self.last_commit, self.tip = commit, tip
        self.has_changed = False
        self.passed_over.clear()
        self.buffered_bytes = 0
        self._outbox = {}

    def _resample(self, fetched: Fetched) -> tuple[list[Sample], Sequence[int]]:
        """What the sampler emits, and the rows of the events that it took."""
        sampler, codec = self.state.sampler, self._codec
        needs_fields = codec.weight is not None or sampler.reads_features
        if not needs_fields and (labels := codec.quick_labels(fetched.values)):
            with suppress(BadEventError, LimitError):  # nothing has changed; the loop finds it
                return list(sampler.resample_many([{}] * len(labels), labels)), range(len(labels))
        decode = codec.decode_weighted if needs_fields else codec.decode_label
        samples: list[Sample] = []
        rows = []
        for row, value in enumerate(codec.values(fetched)):
            try:
                samples += sampler.resample_one(*decode(value))
                rows.append(row)
            except SkippedEventError as reason:
                self.passed_over[str(reason)] += 1
            except (UnusableEventError, BadEventError, LimitError) as error:
                record = fetched.record(row)
                self._reject(record, codec.reason(record, error))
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
        state = self.state
        if sample.parents:
            state.synthetic += 1
            identity = b"%d/%d/%d/" % (self.number, state.first_index, state.synthetic)
            try:
                source = self._codec.synthetic(sample.x, source, identity)
            except UnusableEventError as error:
                self._reject(source, f"a synthetic event made from this one {error}")
                return
        kept = headers.as_kept(source, sample, state.first_index, self._annotates)
        self._buffer(self._topics.output, kept)

    def _reject(self, source: Record, reason: str) -> None:
        self.passed_over["rejected"] += 1
        self._watch.rejected(self.number, source.offset, reason)
        rejected = headers.as_rejected(source, self._topics.input, reason)
        self._buffer(self._topics.dead_letter, rejected)

    def _buffer(self, topic: str, record: Record) -> None:
        self._outbox.setdefault(topic, []).append(record)
        self.buffered_bytes += len(record.value or b"") + RECORD_OVERHEAD_BYTES
