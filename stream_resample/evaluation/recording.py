"""A stream kept in a temporary file, so that it can be replayed in constant memory."""

import collections
import itertools
import pickle
import random
from array import array
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import IO, Any

import numpy as np

from stream_resample.evaluation.metrics import Flags
from stream_resample.features.labels import Labels
from stream_resample.features.values import is_missing

Event = tuple[dict[Any, Any], Any]

_EVENTS_PER_PART = 1_000


class Recording:
    """Only labelled events are recorded: without the `ignore` fields, and categories as text."""

    def __init__(
        self,
        events: Iterable[Event],
        file: IO[bytes],
        *,
        unlabelled: Collection[Any],
        ignore: Collection[Hashable],
        categorical: Collection[Hashable],
    ) -> None:
        self._ignore = ignore
        self._categorical = categorical
        self._file = file
        self._labels = Labels(minority=(), unlabelled=tuple(unlabelled))
        self._codes = array("H")
        self._parts = 0
        self.unlabelled = 0
        labelled = self._labelled(events)
        while part := list(itertools.islice(labelled, _EVENTS_PER_PART)):
            pickle.dump(part, file)
            self._parts += 1
        by_code = collections.Counter(self._codes)
        self.counts = {label: by_code[code] for label, code in self._labels.codes.items()}

    def __len__(self) -> int:
        return len(self._codes)

    def __iter__(self) -> Iterator[Event]:
        self._file.seek(0)
        for _ in range(self._parts):
            yield from pickle.load(self._file)

    def is_among(self, labels: Collection[Hashable]) -> Flags:
        return np.isin(np.asarray(self._codes), [self._labels.codes[label] for label in labels])

    def sample(self, among: Flags, size: int) -> list[dict[Any, Any]]:
        """Up to `size` of the marked events, the same ones each time."""
        marked = np.flatnonzero(among)
        chosen = set(marked[random.Random(0).sample(range(len(marked)), min(size, len(marked)))])
        return [x for place, (x, _) in enumerate(self) if place in chosen]

    def _labelled(self, events: Iterable[Event]) -> Iterator[Event]:
        labels = self._labels
        for row, (x, y, *_) in enumerate(events):
            if labels.is_unlabelled(y, row):
                self.unlabelled += 1
                continue
            if y not in labels.codes:
                labels.check_room([y])
                labels.add([y])
            self._codes.append(labels.codes[y])
            fields = dict(x)
            for name in self._ignore:
                fields.pop(name, None)
            for name in self._categorical:
                if not is_missing(fields.get(name)):
                    fields[name] = str(fields[name])
            yield fields, y
