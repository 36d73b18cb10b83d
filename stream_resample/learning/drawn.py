"""A sample that is already drawn, in the terms that a batch model is trained with."""

from __future__ import annotations

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from stream_resample.errors import SettingsError
from stream_resample.events.containers import features_table
from stream_resample.kernels.structs import Array
from stream_resample.sample import Batch

_SHIFT = "log_odds_shift"
_ADDED = ("index", "weight", _SHIFT, "synthetic")  # by `file`, each after a prefix


class DrawnSample(NamedTuple):
    """Train with `base_weight` and `shift`, or with `real_weight` alone."""

    X: Any
    codes: Array
    """Each row's class, from 0."""
    positions: Array
    """In the input. The copies of an event share one."""
    base_weight: Array
    shift: Array
    """How far sampling raised the log-odds of class 1. NaN if it is not known."""
    real_weight: Array
    """With these weights, the rows stand for the stream that they were drawn from."""

    @classmethod
    def of(cls, batch: Batch, codes: Array) -> DrawnSample:
        base, shift, real = batch.base_weight, batch.log_odds_shift, ~batch.synthetic
        if np.isnan(shift).any():
            return cls(batch.X, codes, batch.index, base, shift, base)
        if codes.max() > 1:
            return cls(batch.X, codes, batch.index, base, shift, batch.weight * real)
        majority = int(np.bincount(codes, real / batch.keep_probability).argmax())
        return cls.binary(batch.X, codes, batch.index, base, shift, majority)

    @classmethod
    def of_output(cls, frame: nw.DataFrame[Any], prefix: str, codes: Array) -> DrawnSample:
        """From the output of `file`, without its label column."""
        index, weight, shift, synthetic = (
            frame[prefix + name].cast(nw.Float64).to_numpy() for name in _ADDED
        )
        X = frame.drop([prefix + name for name in _ADDED]).to_native()
        real = synthetic == 0
        if np.isnan(shift).any() or codes.max() > 1:
            return cls(X, codes, index, weight, shift, weight * real)
        sizes = np.bincount(codes[real])
        commoner = int(sizes.argmax())
        untouched = sizes.max() > 2 * sizes.min() and (weight[codes == commoner] == 1).all()
        # Class weights even the classes out. Those of a thinned class make it the larger again.
        totals = np.bincount(codes, weight * real)
        untouched &= totals[1 - commoner] < 1.5 * totals[commoner]
        if untouched or np.ptp(index) < real.sum():  # the minority was multiplied instead
            return cls.binary(X, codes, index, weight, shift, commoner)
        # The file's weight undoes the thinning, so the part that the shift undoes comes off it.
        majority = int(totals.argmax())
        base = real * weight * np.exp(-shift * (codes == majority))
        return cls.binary(X, codes, index, base, shift, majority)

    @classmethod
    def binary(
        cls, X: Any, codes: Array, index: Array, base: Array, shift: Array, majority: int
    ) -> DrawnSample:
        real_weight = base * np.exp(shift * (codes == majority))
        return cls(X, codes, index, base, -shift if majority else shift, real_weight)

    @property
    def has_shift(self) -> bool:
        return not np.isnan(self.shift).any()

    def take(self, rows: Array) -> DrawnSample:
        return DrawnSample(rows_of(self.X, rows), *(column[rows] for column in self[1:]))


def output_prefix(X: Any) -> str | None:
    """The prefix of the columns that `file` added to a table, or None if it has none of them."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    names = list(map(str, frame.columns)) if isinstance(frame, nw.DataFrame) else []
    for prefix in (name.removesuffix(_SHIFT) for name in names if name.endswith(_SHIFT)):
        if missing := [prefix + name for name in _ADDED if prefix + name not in names]:
            raise SettingsError(
                f"the table has {prefix}{_SHIFT}, so it is a sample, but it lacks {missing[0]}; "
                "keep all the columns that sampling added"
            )
        return prefix
    return None


def rows_of(X: Any, rows: Array) -> Any:
    return features_table(X).take(rows).native
