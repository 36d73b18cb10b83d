"""pandas, polars and Arrow containers as tables, through narwhals."""

from __future__ import annotations

import contextlib
from typing import Any

import narwhals as nw
import numpy as np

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
        taken = self.take(rows).frame
        if not changes.names:
            return self._holding(taken)
        by_field = np.ascontiguousarray(changes.values.T)
        columns = {}
        for name, values in zip(changes.names, by_field, strict=True):
            changed = ~np.isnan(values)
            if not changed.any():
                continue
            where, column = changes.where[changed], self.frame.get_column(name)  # type: ignore[arg-type]
            if name in changes.categories:
                sources = rows.copy()
                sources[where] = changes.partners[changed]
                columns[name] = column[sources]
            else:
                columns[name] = _with_values(taken.get_column(name), where, values[changed])  # type: ignore[arg-type]
        return self._holding(_with_columns(taken, columns))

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
    wanted, columns = model.schema, {}
    for name, dtype in frame.schema.items():
        if wanted.get(name, dtype) != dtype:
            column = frame.get_column(name)
            with contextlib.suppress(Exception):  # a cast that fails would have changed a value
                cast = column.cast(wanted[name])
                if cast.drop_nulls().to_list() == column.drop_nulls().to_list():
                    columns[name] = cast
    return _with_columns(frame, columns)


def _with_values(column: nw.Series[Any], where: Array, values: Array) -> nw.Series[Any]:
    backend, dtype = column.implementation, column.dtype
    if dtype.is_integer() or dtype == nw.Boolean:
        values = values.astype(np.int64)
    new = nw.new_series("values", values, backend=backend)
    if backend.is_pandas_like():
        native = column.to_native().copy()
        native.iloc[where] = new.to_native().astype(native.dtype).array
        return nw.from_native(native, series_only=True)  # type: ignore[no-any-return]
    return column.scatter(where, new.cast(dtype))


def _with_columns(frame: nw.DataFrame[Any], columns: dict[Any, Any]) -> nw.DataFrame[Any]:
    if not columns:
        return frame
    if frame.implementation.is_pandas_like():
        # By position: an output's index repeats, so pandas could not align on it.
        native = frame.to_native()
        arrays = {
            name: columns[name].to_native() if name in columns else native[name] for name in native
        }
        rebuilt = type(native)({n: c.array for n, c in arrays.items()}, native.index, copy=False)
        return nw.from_native(rebuilt, eager_only=True)  # type: ignore[no-any-return]
    return frame.with_columns(*(column.alias(name) for name, column in columns.items()))
