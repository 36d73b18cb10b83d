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
        try:
            index, weight, shift, synthetic = (
                frame[prefix + name].cast(nw.Float64).to_numpy() for name in _ADDED
            )
        except Exception as error:  # each kind of frame has a class of its own
            raise SettingsError(f"the columns that sampling added were changed: {error}") from error
        if not np.isfinite(index + weight + synthetic).all():
            raise SettingsError(f"some rows have no {prefix}weight, so not all are of the sample")
        X = frame.drop([prefix + name for name in _ADDED]).to_native()
        real = synthetic == 0
        if np.isnan(shift).any() or codes.max() > 1:
            return cls(X, codes, index, weight, shift, weight * real)
        # The file has one weight for the row's own, its class's, and the inverse of its chance.
        commoner = int(np.bincount(codes[real]).argmax())
        totals, is_commoner = np.bincount(codes, weight * real), codes == commoner
        unshifted = weight * np.exp(-shift)
        multiplier = np.median(weight[~is_commoner])
        # Class weights even the classes out. Those of a thinned class make it the larger again.
        is_evened = multiplier > 1.1 and totals[1 - commoner] < 1.5 * totals[commoner]
        if is_evened and abs(np.median(unshifted[is_commoner]) * multiplier - 1) < 0.1:
            return cls.binary(X, codes, index, np.where(is_commoner, 1, weight), shift, commoner)
        if not (np.allclose(unshifted[is_commoner], 1) or _has_gaps(index[real], shift[real])):
            return cls.binary(X, codes, index, weight, shift, commoner)  # nothing was thinned
        majority = int(totals.argmax())
        base = real * np.where(codes == majority, unshifted, weight)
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
    names = list(map(str, getattr(X, "column_names", getattr(X, "columns", ()))))
    prefixes = [name.removesuffix(_SHIFT) for name in names if name.endswith(_SHIFT)]
    if len(prefixes) > 1:
        raise SettingsError(
            f"the table has both {prefixes[0]}{_SHIFT} and {prefixes[1]}{_SHIFT}; sample a sample "
            "with the same prefix, so that one set of columns stands for the first input"
        )
    for prefix in prefixes:
        if missing := [prefix + name for name in _ADDED if prefix + name not in names]:
            raise SettingsError(
                f"the table has {prefix}{_SHIFT}, so it is a sample, but it lacks {missing[0]}; "
                "keep all the columns that sampling added"
            )
    return prefixes[0] if prefixes else None


def rows_of(X: Any, rows: Array) -> Any:
    return features_table(X).take(rows).native


def _has_gaps(index: Array, shift: Array) -> bool:
    """Whether the indexes are nearer to as sparse as thinning by `shift` leaves them than to dense.

    Unlabelled rows, Spark's uneven shards and a user's own split leave some gaps too.
    """
    return bool((np.ptp(index) + 1) / len(np.unique(index)) > np.exp(np.median(shift) / 2))
