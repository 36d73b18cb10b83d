"""pandas, polars and Arrow containers as tables, through narwhals."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

import narwhals as nw
import numpy as np

from stream_resample.engine.compiled import kernel
from stream_resample.engine.structs import Array
from stream_resample.errors import BadEventError
from stream_resample.features.tables import Changes, ListTable, Table
from stream_resample.features.values import text_number


class FrameTable(Table):
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame = frame
        self.native = frame.to_native()

    def __reduce__(self) -> tuple[Any, ...]:
        return frame_table, (self.native,)

    def rows(self) -> list[Any]:
        names = self.frame.columns
        columns = [self.frame.get_column(name).to_list() for name in names]
        if not names:
            return [{} for _ in range(len(self))]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def take(self, rows: Array) -> FrameTable:
        if self.frame.implementation.is_pandas_like():  # much quicker than through narwhals
            return self._holding(nw.from_native(self.frame.to_native().take(rows), eager_only=True))
        return self._holding(self.frame[rows] if len(rows) else self.frame.head(0))

    def after(self, earlier: Table) -> Table:
        backend = self.frame.implementation
        try:
            if isinstance(earlier, FrameTable) and earlier.frame.implementation is backend:
                front = earlier.frame
            else:
                front = nw.from_dict(self._columns_of(earlier.rows()), backend=backend)
            return self._holding(_restored(_stacked(front, self.frame), self.frame))
        except Exception:  # each backend has its own errors for values that no column can hold
            return ListTable(self.rows()).after(earlier)

    def synthesised(self, rows: Array, changes: Changes) -> Table:
        changed = {name: field for field, name in enumerate(changes.names) if name in self.names}
        if not changed:
            return self.take(rows)
        by_field, columns = _transposed(changes.values), {}
        for name in self.names:
            column = self.frame.get_column(name)
            if name not in changed:
                columns[name] = column[rows]
            elif name in changes.categories:
                sources, swapped = rows.copy(), ~np.isnan(by_field[changed[name]])
                sources[changes.where[swapped]] = changes.partners[swapped]
                columns[name] = column[sources]
            else:
                columns[name] = _blended(column, rows, changes.where, by_field[changed[name]])
        index = self.native.index.take(rows) if self.frame.implementation.is_pandas_like() else None
        return self._holding(_assembled(self.frame, columns, index))

    @functools.cached_property
    def names(self) -> dict[Any, None]:
        return dict.fromkeys(self.frame.columns)

    def _holding(self, frame: nw.DataFrame[Any]) -> FrameTable:
        return FrameTable(frame)

    def _columns_of(self, rows: list[Any]) -> dict[Any, list[Any]]:
        names = dict.fromkeys([*self.frame.columns, *(name for x in rows for name in x)])
        return {name: [x.get(name) for x in rows] for name in names}


class SeriesTable(FrameTable):
    """Labels, kept as a frame of one column so that they are joined and saved as features are."""

    def __init__(self, frame: nw.DataFrame[Any], name: Any) -> None:
        self.frame, self.name = frame, name
        self.series = frame.get_column("label")
        self.native = self.series.alias(name).to_native()

    def __reduce__(self) -> tuple[Any, ...]:
        return series_table, (self.native,)

    def rows(self) -> list[Any]:
        return self.series.to_list()

    def numbers(self) -> Array | None:
        if not (self.series.dtype.is_numeric() or self.series.dtype == nw.Boolean):
            return None
        array = self.series.to_numpy()
        return array if array.dtype.kind in "biuf" else None

    def _holding(self, frame: nw.DataFrame[Any]) -> FrameTable:
        return SeriesTable(frame, self.name)

    def _columns_of(self, rows: list[Any]) -> dict[Any, list[Any]]:
        return {"label": rows}


def frame_table(X: Any) -> FrameTable:
    if type(X).__name__ == "RecordBatch":
        import pyarrow as pa

        X = pa.Table.from_batches([X])
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            "X must be a NumPy array, a pandas, polars or Arrow table or a list of dicts, "
            f"not {type(X).__name__}"
        )
    return FrameTable(frame)


def series_table(y: Any) -> SeriesTable:
    if type(y).__module__.startswith("pyarrow") and not hasattr(y, "chunks"):
        import pyarrow as pa

        y = pa.chunked_array([y])
    series = nw.from_native(y, allow_series=True, pass_through=True)
    if not isinstance(series, nw.Series):
        raise BadEventError("label", f"needs a list, array or series, not {type(y).__name__}")
    return SeriesTable(series.alias("label").to_frame(), series.name)


def is_plain_numbers(frame: nw.DataFrame[Any]) -> bool:
    """Whether it is a pandas frame of NumPy numbers, which can be read without copying columns."""
    return frame.implementation.is_pandas_like() and all(
        isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.to_native().dtypes
    )


def text_numbers(column: nw.Series[Any]) -> Array:
    """`text_number` of each value in a column of strings, worked out once per distinct value."""
    import pyarrow as pa

    text = pa.chunked_array([column.to_arrow()]).cast(pa.large_string()).cast(pa.large_binary())
    encoded = text.fill_null(b"").combine_chunks().dictionary_encode()
    distinct = encoded.dictionary.to_pylist()
    numbers = np.fromiter(map(text_number, distinct), np.float64, len(distinct))
    return numbers[encoded.indices.to_numpy()]  # type: ignore[no-any-return]


def _stacked(top: nw.DataFrame[Any], bottom: nw.DataFrame[Any]) -> nw.DataFrame[Any]:
    """One frame over another, widening types and adding columns as needed."""
    backend, parts = bottom.implementation, [top.to_native(), bottom.to_native()]
    library = backend.to_native_namespace()
    if backend.is_pyarrow():
        top = _restored(top, bottom)
        stacked = library.concat_tables([top.to_native(), parts[1]], promote_options="permissive")
    elif backend.is_polars():
        if parts[0].schema != parts[1].schema:
            ours = parts[1].schema
            for name, dtype in parts[0].schema.items():
                # polars would quietly turn numbers into text to stack them under text.
                if dtype.is_numeric() and name in ours and ours[name] == library.String:
                    raise TypeError(name)
        stacked = library.concat(parts, how="diagonal_relaxed")
    else:
        stacked = library.concat(parts if len(top) else parts[1:])
    return nw.from_native(stacked, eager_only=True)  # type: ignore[no-any-return]


def _restored(frame: nw.DataFrame[Any], model: nw.DataFrame[Any]) -> nw.DataFrame[Any]:
    """Give columns the model's types back, where that changes no value."""
    if _native_types(frame) == _native_types(model):
        return frame
    wanted, columns = model.schema, {name: frame.get_column(name) for name in frame.columns}
    for name, column in columns.items():
        if wanted.get(name, column.dtype) != column.dtype:
            with contextlib.suppress(Exception):  # a cast that fails would have changed a value
                cast = column.cast(wanted[name])
                if cast.drop_nulls().to_list() == column.drop_nulls().to_list():
                    columns[name] = cast
    return _assembled(frame, columns, nw.maybe_get_index(frame))


def _native_types(frame: nw.DataFrame[Any]) -> Any:
    """Much quicker to compare than narwhals' schema."""
    native = frame.to_native()
    if frame.implementation.is_pandas_like():
        return frame.columns, native.dtypes.tolist()
    return native.schema


def _blended(column: nw.Series[Any], rows: Array, where: Array, values: Array) -> Any:
    """Rows of a numeric column, with new values where they are not NaN."""
    backend, native = column.implementation, column.to_native()
    plain = (
        isinstance(native.dtype, np.dtype) if backend.is_pandas_like() else not column.null_count()
    )
    if plain and (array := column.to_numpy()).dtype.char in "?bBhHiIlLqQfd":
        blended = np.empty(len(rows), array.dtype)
        _blend_column(array, rows, where, values, blended)
        return blended
    changed = ~np.isnan(values)
    whole = column.dtype.is_integer() or column.dtype == nw.Boolean
    new = nw.new_series(
        "new", values[changed].astype(np.int64 if whole else float), backend=backend
    )
    if not backend.is_pandas_like():
        return column[rows].scatter(where[changed], new.cast(column.dtype))
    taken = native.array.take(rows)
    taken[where[changed]] = new.to_native().astype(native.dtype).array
    return taken


@kernel
def _blend_column(column: Array, rows: Array, where: Array, values: Array, blended: Array) -> None:
    for row in range(len(rows)):
        blended[row] = column[np.uint64(rows[row])]
    for made in range(len(where)):
        if not np.isnan(values[made]):
            blended[np.uint64(where[made])] = values[made]


def _transposed(matrix: Array) -> Array:
    """In blocks, since NumPy would read a large matrix from memory once for each column."""
    by_field = np.empty(matrix.shape[::-1])
    for start in range(0, len(matrix), 512):
        by_field[:, start : start + 512] = matrix[start : start + 512].T
    return by_field


def _assembled(like: nw.DataFrame[Any], columns: dict[Any, Any], index: Any) -> nw.DataFrame[Any]:
    """A frame of series and arrays, by position: an output's index repeats, so it cannot align."""
    native = {n: c.to_native() if isinstance(c, nw.Series) else c for n, c in columns.items()}
    library = like.implementation.to_native_namespace()
    if like.implementation.is_pandas_like():
        arrays = {
            name: library.Series(c.array, index, c.dtype) if isinstance(c, library.Series) else c
            for name, c in native.items()
        }
        frame = library.DataFrame(arrays, index, copy=False)
    else:
        frame = (
            library.DataFrame(native) if like.implementation.is_polars() else library.table(native)
        )
    return nw.from_native(frame, eager_only=True)  # type: ignore[no-any-return]
