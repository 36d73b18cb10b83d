"""Events that were parsed into structs, as the columns that a sampler reads."""

import struct
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import compress, starmap
from operator import itemgetter
from typing import Any

import numpy as np
from msgspec.structs import astuple

from stream_resample.events.tables import Column
from stream_resample.kernels.structs import Array

from .documents import ANNOTATIONS

# For each field, in the struct's order, the set of its values' types or the tree of its own fields.
Tree = dict[str, Any]
_NUMERIC = [{float}, {bool}, {float, bool}]


class JsonColumns:
    """`labels` is empty if the events have no such field."""

    def __init__(self, tree: Tree, label: str, events: list[Any]) -> None:
        self._tree, self._label, self._events = tree, label, events
        self._all = dict(_fields(tree, events, ""))
        self.labels = self._all.pop(label).values() if label in self._all else []

    def of(self, rows: Sequence[int]) -> dict[Hashable, "_Field"]:
        """By dotted name, without the label. `rows` are in order, and none comes twice."""
        if len(rows) == len(self._events):
            return self._all
        return JsonColumns(self._tree, self._label, [self._events[row] for row in rows])._all


class _Field(Column):
    def __init__(self, rows: list[Any], place: int, numbers: Array | None) -> None:
        self._rows, self._place, self.numbers = rows, place, numbers

    def values(self) -> list[Any]:
        return list(map(itemgetter(self._place), self._rows))

    @cached_property
    def distinct(self) -> tuple[list[Any], Array]:  # type: ignore[override]
        values = self.values()
        try:
            places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        except TypeError:  # some are lists
            return values, np.arange(len(values))
        return list(places), np.fromiter(map(places.__getitem__, values), np.intp)


def _fields(tree: Tree, objects: list[Any], prefix: str) -> Iterator[tuple[Hashable, _Field]]:
    absent = (None,) * len(tree)
    rows = (
        [absent if e is None else astuple(e) for e in objects]
        if prefix
        else list(map(astuple, objects))
    )
    are_numeric = [known in _NUMERIC for known in tree.values()]
    numbers = iter(_numbers(rows, list(compress(range(len(tree)), are_numeric))))
    for place, (name, known) in enumerate(tree.items()):
        field = _Field(rows, place, next(numbers) if are_numeric[place] else None)
        if isinstance(known, dict):
            yield from _fields(known, field.values(), f"{prefix}{name}.")
        elif name not in ANNOTATIONS:
            yield prefix + name, field


def _numbers(rows: list[Any], places: list[int]) -> Array:
    """An array for each place. Packing whole rows is the quickest way to gather them."""
    if len(places) < 2 or not rows:
        return np.array([[row[place] for row in rows] for place in places], float)
    picked = rows if len(places) == len(rows[0]) else list(map(itemgetter(*places), rows))
    try:
        packed = b"".join(starmap(struct.Struct(f"{len(places)}d").pack, picked))
    except struct.error:  # some are None
        return np.array(picked, float).T
    return np.frombuffer(packed).reshape(-1, len(places)).T
