"""Data frames as plain values: Arrow streams, or for pandas, column by column.

Arrow would change a pandas column of objects, and the names of columns that are not text.
"""

import io
from typing import Any

import narwhals as nw
import numpy as np

from stream_resample.events.frames import FrameTable, SeriesTable
from stream_resample.events.tables import Table


def taken_apart(table: Any) -> list[Any]:
    """The backend, the content, and for labels, their name."""
    backend, native = table.frame.implementation, table.frame.to_native()
    name = [table.name] if isinstance(table, SeriesTable) else []
    if backend.is_pandas_like():
        levels = [native.index.get_level_values(n) for n in range(native.index.nlevels)]
        columns = [column for _, column in native.items()]
        return ["pandas", [list(map(_column_parts, part)) for part in (levels, columns)], *name]
    import pyarrow as pa

    arrow, sink = table.frame.to_arrow(), io.BytesIO()
    with pa.ipc.new_stream(sink, arrow.schema) as writer:
        writer.write_table(arrow)
    return [backend.value, sink.getvalue(), *name]


def put_together(backend: str, content: Any, *name: Any) -> Table:
    if backend == "pandas":
        import pandas as pd

        levels, columns = ([_column(pd, *parts) for parts in part] for part in content)
        index = pd.Index(levels[0]) if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
        frame = nw.from_native(pd.DataFrame({c.name: c.set_axis(index) for c in columns}, index))
    else:
        import pyarrow as pa

        frame = nw.from_native(pa.ipc.open_stream(content).read_all())
        frame = nw.from_native(frame.to_polars()) if backend == "polars" else frame
    return SeriesTable(frame, *name) if name else FrameTable(frame)


def _column_parts(column: Any) -> list[Any]:
    dtype = column.dtype
    if hasattr(dtype, "categories"):
        return [column.name, [_column_parts(dtype.categories), dtype.ordered], column.array.codes]
    plain = isinstance(dtype, np.dtype)
    return [column.name, str(dtype), column.to_numpy() if plain else column.tolist()]


def _column(pd: Any, name: Any, dtype: Any, values: Any) -> Any:
    if isinstance(dtype, list):
        categories = pd.Index(_column(pd, *dtype[0]))
        return pd.Series(pd.Categorical.from_codes(values, categories, dtype[1]), name=name)
    try:
        return pd.Series(values, dtype=dtype, name=name)
    except (TypeError, NotImplementedError):  # a type that pandas cannot read back from its name
        return pd.Series(values, dtype=object, name=name)
