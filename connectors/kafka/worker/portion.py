"""Fetched records on their way through a sampler, past those that cannot be used."""

from collections import Counter
from typing import Any

from stream_resample.errors import BadEventError, LimitError
from stream_resample.sample import Sample
from stream_resample.samplers.base import Sampler

from ...bad_events import around_bad_events
from ..clients.base import Fetched
from ..errors import SkippedEventError, UnusableEventError
from ..events.codec import EventCodec
from ..events.strays import StrayGate
from .records import LazyRecords


class Portion:
    """`faults` has the error of each unusable record, by its row."""

    def __init__(
        self, fetched: Fetched, codec: EventCodec, strays: StrayGate, reads_features: bool
    ) -> None:
        self.faults: dict[int, Exception] = {}
        self.skipped = Counter[str]()
        self._fetched = fetched
        self._rows: list[int] = []
        self._features: list[dict[str, Any]] = []
        self._labels: list[Any] = []
        self._weights: list[float] = []
        if fetched.decoded:
            self._rows, self._features, self._labels, self._weights, passed_over = fetched.decoded
            for row, reason in passed_over.items():
                self._pass_over(row, reason)
            return
        labels = None if reads_features else codec.quick_labels(fetched.values)
        if labels and strays.admits_all(labels):
            self._rows, self._labels = list(range(len(labels))), labels
            self._features = [{}] * len(labels)
        else:
            self._decode(codec, strays, reads_features)

    def resample(self, sampler: Sampler) -> tuple[list[Sample], list[int]]:
        """What the sampler emits, and the rows of the events that it took."""
        samples: list[Sample] = []

        def take(span: range) -> None:
            part = slice(span.start, span.stop)
            events = self._features[part], self._labels[part], self._weights[part] or None
            originals = LazyRecords(self._fetched, self._rows[part])
            samples.extend(sampler.resample_many(*events, originals=originals))

        def resample(span: range) -> None:
            try:
                take(span)
            except LimitError:  # which does not say what event has too many fields
                for place in span:
                    try:
                        take(range(place, place + 1))
                    except (BadEventError, LimitError) as error:
                        self._reject(place, error)

        if self._rows:
            around_bad_events(len(self._rows), resample, self._reject)
        faults = self.faults
        return samples, [row for row in self._rows if row not in faults] if faults else self._rows

    def _decode(self, codec: EventCodec, strays: StrayGate, reads_features: bool) -> None:
        rows, features, labels, weights = self._rows, self._features, self._labels, self._weights
        for row, value in enumerate(codec.values(self._fetched)):
            try:
                quick = None if reads_features else codec.quick_labels([value])
                x, y, w = ({}, quick[0], 1.0) if quick else codec.decode(value)
                strays.check(y)
            except (SkippedEventError, UnusableEventError) as reason:
                self._pass_over(row, reason)
            else:
                rows.append(row)
                features.append(x if reads_features else {})
                labels.append(y)
                weights.append(w)

    def _pass_over(self, row: int, reason: Exception) -> None:
        if isinstance(reason, SkippedEventError):
            self.skipped[str(reason)] += 1
        else:
            self.faults[row] = reason

    def _reject(self, place: int, error: Exception) -> None:
        if isinstance(error, BadEventError):
            error = BadEventError(error.field, error.cause)  # its row means nothing outside
        self.faults[self._rows[place]] = error
