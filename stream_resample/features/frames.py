"""pandas, polars and Arrow containers as tables, through narwhals."""

from __future__ import annotations

import functools
from typing import Any

import narwhals as nw
import numpy as np

from stream_resample.engine.structs import Array
from stream_resample.errors import BadEventError
from stream_resample.features.columns import assembled, blended_column, stacked, transposed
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
        if isinstance(earlier, FrameTable) and earlier.frame.implementation is backend:
            joined = stacked(earlier.frame, self.frame)
        else:
            joined = stacked(self._columns_of(earlier.rows()), self.frame)
        return ListTable(self.rows()).after(earlier) if joined is None else self._holding(joined)

    def synthesised(self, rows: Array, changes: Changes) -> Table:
        changed = {name: field for field, name in enumerate(changes.names) if name in self.names}
        if not changed:
            return self.take(rows)
        by_field, columns = transposed(changes.values), {}
        for name in self.names:
            column = self.frame.get_column(name)
            if name not in changed:
                columns[name] = column[rows]
            elif name in changes.categories:
                sources, swapped = rows.copy(), ~np.isnan(by_field[changed[name]])
                sources[changes.where[swapped]] = changes.partners[swapped]
                columns[name] = column[sources]
            else:
                columns[name] = blended_column(column, rows, changes.where, by_field[changed[name]])
        index = self.native.index.take(rows) if self.frame.implementation.is_pandas_like() else None
        return self._holding(assembled(self.frame, columns, index))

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
