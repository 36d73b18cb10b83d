"""Labels and weights: checks them, and numbers the classes in order of first appearance."""

import math
import numbers
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from stream_resample.engine.structs import Array
from stream_resample.errors import BadEventError, LimitError
from stream_resample.features.tables import Table
from stream_resample.features.values import is_missing, shown

MAX_CLASSES = 1000
UNLABELLED = -1
_FEW_CLASSES = 8


class Labels:
    def __init__(self, minority: Sequence[Hashable], unlabelled: Sequence[Hashable]) -> None:
        self.codes: dict[Any, int] = {}
        self._minority = minority
        self._unlabelled = unlabelled

    def is_named_minority(self, label: Hashable) -> bool:
        return _is_among(label, self._minority)

    def is_unlabelled(self, label: Any, row: int | None = None) -> bool:
        """Also refuses what cannot be a label."""
        if is_missing(label):
            return True
        try:
            hash(label)
        except TypeError:
            raise BadEventError("label", f"{shown(label)} cannot name a class", row) from None
        if isinstance(label, float | np.floating) and math.isinf(label):
            raise BadEventError("label", f"{label} cannot name a class", row)
        return _is_among(label, self._unlabelled)

    def check_room(self, new: Sequence[Hashable]) -> None:
        if len(self.codes) + len(new) > MAX_CLASSES:
            raise LimitError(
                f"the label has more than {MAX_CLASSES:,} distinct values, such as "
                f"{shown(new[-1])}; is it a continuous column or an id?"
            )

    def add(self, new: Sequence[Hashable]) -> None:
        for label in new:
            self.codes[label.item() if isinstance(label, np.generic) else label] = len(self.codes)

    def encode(self, y: Table) -> tuple[Array, list[Hashable]]:
        """A code for each row, and the labels to `add` for those codes to hold."""
        array = y.numbers()
        if array is not None and (codes := self._encode_known(array)) is not None:
            return codes, []
        values = y.rows()
        try:
            lookup = dict.fromkeys(values, UNLABELLED)
        except TypeError:
            for row, value in enumerate(values):
                self.is_unlabelled(value, row)
            raise
        new: list[Hashable] = []
        for label in lookup:
            if label in self.codes:
                lookup[label] = self.codes[label]
            elif not self._is_unlabelled_in(values, label):
                lookup[label] = len(self.codes) + len(new)
                new.append(label)
                self.check_room(new)
        return np.fromiter(map(lookup.__getitem__, values), np.int32, len(values)), new

    def ranks(self) -> Array:
        """Each class's place among the sorted labels."""
        labels = list(self.codes)
        keys = [(0, v, "") if isinstance(v, numbers.Real) else (1, 0, str(v)) for v in labels]
        return np.argsort(sorted(range(len(labels)), key=keys.__getitem__))

    def _encode_known(self, array: Array) -> Array | None:
        if len(self.codes) > _FEW_CLASSES:
            return None
        codes = np.full(len(array), UNLABELLED, np.int32)
        for label, code in self.codes.items():
            if isinstance(label, int | float):
                np.putmask(codes, array == label, code)
        return codes if codes.min(initial=0) == 0 else None

    def _is_unlabelled_in(self, values: list[Any], label: Hashable) -> bool:
        try:
            return self.is_unlabelled(label)
        except BadEventError as error:
            raise BadEventError(error.field, error.cause, values.index(label)) from None


def _is_among(label: Hashable, named: Sequence[Hashable]) -> bool:
    # "1" names 1.0 and "Fraud" names "fraud": settings are typed, and a miss would unprotect fraud.
    return any(label == name or _spelling(label) == _spelling(name) for name in named)


def _spelling(label: Hashable) -> str:
    return str(label).strip().casefold().removesuffix(".0")


def checked_weight(weight: Any, row: int | None = None) -> float:
    try:
        if 0 <= weight < math.inf:
            return float(weight)
    except (TypeError, ValueError):
        pass
    raise BadEventError("weight", f"{shown(weight)} is not a finite number of 0 or more", row)


def checked_weights(weights: Any, count: int) -> Array:
    if weights is None or np.ndim(weights) == 0:
        return np.full(count, 1.0 if weights is None else checked_weight(weights))
    array = np.asarray(weights)
    if array.shape != (count,):
        raise BadEventError("weight", f"got shape {array.shape} for {count} events")
    if array.dtype.kind in "biuf" and ((array >= 0) & (array < math.inf)).all():
        return array.astype(np.float64)
    given = weights if isinstance(weights, list | tuple) else array.tolist()
    return np.array([checked_weight(weight, row) for row, weight in enumerate(given)])
