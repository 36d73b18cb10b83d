"""What samplers emit: one event as a `Sample`, many as a `Batch`."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_resample.events.tables import ListTable, Table

NO_PARENT = -1


class Sample(msgspec.Struct, gc=False):
    """An event that was kept or made. Train with `weight`, or with `base_weight` and the shift."""

    x: Any
    y: Any
    index: int
    """Its position in the input stream, from 0. For a synthetic event, its first parent's."""
    base_weight: float = 1.0
    """The incoming weight, times a class weight if there is one."""
    keep_probability: float = 1.0
    log_odds_shift: float = 0.0
    """How far sampling raised the minority's log-odds at `x`. NaN if the method cannot say."""
    parents: tuple[int, ...] = ()
    """The indexes that a synthetic event was made from."""
    original: Any = None
    """What `resample_many` was given for it in `originals`, or for its first parent."""

    @property
    def weight(self) -> float:
        return self.base_weight / self.keep_probability

    @property
    def synthetic(self) -> bool:
        return bool(self.parents)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """The fields of `Sample` as columns. `X` and `y` are in the containers that they came in.

    `parents` has two columns, with -1 where there is no parent. Iterating gives `Sample`s, whose
    `x` is a dict; the fields of a NumPy row are named 0, 1, 2 and so on.
    """

    features: Table
    labels: Table
    index: NDArray[np.int64]
    base_weight: NDArray[np.float64]
    keep_probability: NDArray[np.float64]
    log_odds_shift: NDArray[np.float64]
    parents: NDArray[np.int64]
    originals: Table | None = dataclasses.field(default=None, kw_only=True)

    @property
    def X(self) -> Any:
        return self.features.native

    @property
    def y(self) -> Any:
        return self.labels.native

    @property
    def weight(self) -> NDArray[np.float64]:
        return self.base_weight / self.keep_probability

    @property
    def synthetic(self) -> NDArray[np.bool_]:
        return self.parents[:, 0] != NO_PARENT  # type: ignore[no-any-return]

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Iterator[Sample]:
        *columns, parents = (column.tolist() for column in self.columns())
        parents = [(a, b)[: (a != NO_PARENT) + (b != NO_PARENT)] for a, b in parents]
        originals = [] if self.originals is None else [self.originals.rows()]
        return map(Sample, self.features.rows(), self.labels.rows(), *columns, parents, *originals)

    def __repr__(self) -> str:
        return f"<Batch of {len(self):,} events, {int(self.synthetic.sum()):,} synthetic>"

    def columns(self) -> tuple[NDArray[Any], ...]:
        """The NumPy columns, in the order of the constructor."""
        return (
            self.index,
            self.base_weight,
            self.keep_probability,
            self.log_odds_shift,
            self.parents,
        )

    def take(self, rows: NDArray[Any], features: Table | None = None) -> Batch:
        """A copy of some rows, with other `features` if given."""
        return Batch(
            self.features.take(rows) if features is None else features,
            self.labels.take(rows),
            *(column.take(rows, axis=0) for column in self.columns()),
            originals=None if self.originals is None else self.originals.take(rows),
        )

    def after(self, earlier: Batch) -> Batch:
        """The earlier events and then these, in these containers."""
        if not len(earlier):
            return self
        originals = None
        if self.originals is not None or earlier.originals is not None:
            originals = self._originals_or_none().after(earlier._originals_or_none())
        return Batch(
            self.features.after(earlier.features),
            self.labels.after(earlier.labels),
            *map(np.concatenate, zip(earlier.columns(), self.columns(), strict=True)),
            originals=originals,
        )

    def _originals_or_none(self) -> Table:
        return ListTable([None] * len(self)) if self.originals is None else self.originals

    @classmethod
    def unsampled(
        cls, features: Table, labels: Table, weights: NDArray[Any], start: int, originals: Any
    ) -> Batch:
        count = len(features)
        return cls(
            features,
            labels,
            np.arange(start, start + count),
            weights,
            np.ones(count),
            np.zeros(count),
            np.full((count, 2), NO_PARENT),
            originals=originals,
        )

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> Batch:
        parents = [(*sample.parents, NO_PARENT, NO_PARENT)[:2] for sample in samples]
        originals = [sample.original for sample in samples]
        return cls(
            ListTable([sample.x for sample in samples]),
            ListTable([sample.y for sample in samples]),
            np.array([sample.index for sample in samples], np.int64),
            np.array([sample.base_weight for sample in samples], np.float64),
            np.array([sample.keep_probability for sample in samples], np.float64),
            np.array([sample.log_odds_shift for sample in samples], np.float64),
            np.array(parents, np.int64).reshape(-1, 2),
            originals=ListTable(originals) if any(each is not None for each in originals) else None,
        )
