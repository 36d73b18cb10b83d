"""One interface over the containers that events come in, so that they go out in the same one."""

from __future__ import annotations

import abc
import copy
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from stream_resample.engine.compiled import kernel
from stream_resample.engine.structs import Array
from stream_resample.errors import BadEventError

_MUTABLE = frozenset({dict, list, set, bytearray, np.ndarray})


class Table(abc.ABC):
    """A chunk's features, whose rows are dicts, or its labels, whose rows are single values."""

    native: Any

    def __len__(self) -> int:
        return len(self.native)

    @abc.abstractmethod
    def rows(self) -> list[Any]: ...

    @abc.abstractmethod
    def take(self, rows: Array) -> Table: ...

    @abc.abstractmethod
    def after(self, earlier: Table) -> Table:
        """The earlier rows and then these, in this kind of container if it can hold them."""

    def numbers(self) -> Array | None:
        """The whole table as one numeric array, if it is one."""
        return None

    def detached(self) -> Table:
        """Safe from what the caller does to its own objects. For the result of `take`."""
        return self

    @abc.abstractmethod
    def synthesised(self, rows: Array, changes: Changes) -> Table:
        """Like `take`, with changes to the rows that are synthetic."""


class Changes:
    """How synthetic events differ from their first parents.

    `values` has a row for each of the output rows in `where`, and a column for each name. NaN
    means unchanged. Where a category is not NaN, it comes from the table's row in `partners`.
    """

    def __init__(
        self,
        where: Array,
        values: Array,
        names: list[Hashable],
        categories: frozenset[Hashable],
        partners: Array,
    ) -> None:
        self.where, self.values, self.partners = where, values[:, : len(names)], partners
        self.names, self.categories = names, categories


def blended(
    first: Mapping[Any, Any],
    partner: Mapping[Any, Any],
    values: Iterable[float],
    names: Iterable[Hashable],
    categories: frozenset[Hashable],
) -> dict[Any, Any]:
    """One synthetic event. Each number takes the type that it has in the first parent."""
    x = detached(first)
    for name, value in zip(names, values, strict=False):
        if value == value:
            x[name] = partner[name] if name in categories else typed_like(x.get(name), value)
    return x


def typed_like(old: Any, value: float) -> Any:
    kind: Any = type(old)
    if kind is float or (kind is int and not value.is_integer()):
        return value
    return kind(repr(value) if kind.__name__ == "Decimal" else value)


def detached(x: Mapping[Any, Any]) -> dict[Any, Any]:
    flat = _MUTABLE.isdisjoint(map(type, x.values()))
    return dict(x) if flat else copy.deepcopy(dict(x))


class ListTable(Table):
    def __init__(self, native: list[Any]) -> None:
        self.native = native

    def rows(self) -> list[Any]:
        return self.native  # type: ignore[no-any-return]

    def take(self, rows: Array) -> ListTable:
        return ListTable(list(map(self.native.__getitem__, rows.tolist())))

    def after(self, earlier: Table) -> Table:
        return ListTable(earlier.detached().rows() + self.native)

    def detached(self) -> Table:
        return ListTable([detached(x) if isinstance(x, Mapping) else x for x in self.native])

    def synthesised(self, rows: Array, changes: Changes) -> Table:
        taken = self.take(rows)
        for row, partner, values in zip(
            changes.where.tolist(), changes.partners.tolist(), changes.values.tolist(), strict=True
        ):
            taken.native[row] = blended(
                taken.native[row], self.native[partner], values, changes.names, changes.categories
            )
        return taken


class ArrayTable(Table):
    """A NumPy array. The fields of a matrix are named 0, 1, 2 and so on."""

    def __init__(self, native: Array) -> None:
        self.native = native

    def rows(self) -> list[Any]:
        values: list[Any] = self.native.tolist()
        return values if self.native.ndim == 1 else [dict(enumerate(row)) for row in values]

    def take(self, rows: Array) -> ArrayTable:
        contiguous = self.native.flags.c_contiguous  # else `take` would copy all of it first
        return ArrayTable(self.native.take(rows, axis=0) if contiguous else self.native[rows])

    def numbers(self) -> Array | None:
        return self.native if self.native.dtype.kind in "biuf" else None

    def after(self, earlier: Table) -> Table:
        front = earlier.native
        if not isinstance(earlier, ArrayTable) or front.shape[1:] != self.native.shape[1:]:
            rows = earlier.rows()
            if self.native.ndim == 2:
                names = range(self.native.shape[1])
                if any(x.keys() != set(names) for x in rows):
                    return ListTable(self.rows()).after(earlier)
                rows = [[x[name] for name in names] for x in rows]
            front = np.array(rows, object)
        if front.dtype != self.native.dtype:
            front = _narrowed(front, self.native.dtype)
        return ArrayTable(np.concatenate([front, self.native]))

    def synthesised(self, rows: Array, changes: Changes) -> Table:
        if not changes.names:
            return self.take(rows)
        numbered = all(name in range(self.native.shape[1]) for name in changes.names)
        if self.native.dtype.kind == "f" and numbered and not is_compilable(self.native):
            wide = ArrayTable(self.native.astype(np.float64)).synthesised(rows, changes)
            return ArrayTable(wide.native.astype(self.native.dtype))
        if not (is_compilable(self.native) and numbered):
            return self.take(rows[:0]).after(ListTable(self.rows()).synthesised(rows, changes))
        taken = self.take(rows)
        values = changes.values
        if changes.names != list(range(self.native.shape[1])) or not values.flags.c_contiguous:
            values = np.full((len(values), self.native.shape[1]), np.nan)
            values[:, np.array(changes.names)] = changes.values
        _overwrite(taken.native, changes.where, values)
        for column in np.array(list(changes.categories), np.int64):
            swapped = ~np.isnan(values[:, column])
            donated = self.native[changes.partners[swapped], column]
            taken.native[changes.where[swapped], column] = donated
        return taken


@kernel
def _overwrite(matrix: Array, rows: Array, values: Array) -> None:
    for made in range(len(rows)):
        row, new = matrix[rows[made]], values[made]
        for column in range(len(new)):
            if not np.isnan(new[column]):
                row[column] = new[column]


def is_compilable(array: Array) -> bool:
    return array.dtype.char in "?bBhHiIlLqQfd" and array.dtype.isnative


def _narrowed(array: Array, dtype: np.dtype[Any]) -> Array:
    """`array` as `dtype` if that loses nothing, else as a type that holds both."""
    if array.dtype.kind == dtype.kind:
        return array
    try:
        with np.errstate(invalid="ignore"):
            cast = array.astype(dtype)
        if ((cast == array) | ((cast != cast) & (array != array))).all():
            return cast
    except (TypeError, ValueError, OverflowError):
        pass
    return array.astype(object)


def features_table(X: Any) -> Table:
    if isinstance(X, list | tuple):
        if all(issubclass(kind, Mapping) for kind in set(map(type, X))):
            return ListTable(list(X))
        X = np.array(X, object if any(isinstance(v, str) for v in np.ravel(X[:1])) else None)
    if not isinstance(X, np.ndarray):
        from stream_resample.features.frames import frame_table

        return frame_table(X)
    if X.ndim != 2:
        raise BadEventError("X", f"needs a row for each event, but has shape {X.shape}")
    return ArrayTable(np.asarray(X))


def labels_table(y: Any) -> Table:
    if isinstance(y, list | tuple):
        return ListTable(list(y))
    if hasattr(y, "isna") and not hasattr(y, "index"):
        y = np.asarray(y, object)  # a pandas array outside a series
    if not isinstance(y, np.ndarray):
        from stream_resample.features.frames import series_table

        return series_table(y)
    if y.ndim != 1:
        raise BadEventError("label", f"needs one value for each event, but has shape {y.shape}")
    return ArrayTable(y)
