"""A whole table to raw rows, column by column where its container allows."""

from __future__ import annotations

import math
import struct
from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from stream_resample.engine.structs import Array
from stream_resample.errors import BadEventError
from stream_resample.features.reader import Reader
from stream_resample.features.tables import ArrayTable, ListTable, Table
from stream_resample.features.values import Kind, category_number, kind_of

if TYPE_CHECKING:
    import narwhals as nw

_NAN = struct.pack("d", math.nan)


class Readings(NamedTuple):
    rows: Array
    times: Array | None

    def take(self, rows: Array | slice) -> Readings:
        return Readings(self.rows[rows], None if self.times is None else self.times[rows])


def read_table(reader: Reader, table: Table) -> Readings:
    with reader.all_or_nothing():
        if isinstance(table, ListTable) or (
            isinstance(table, ArrayTable) and table.numbers() is None
        ):
            return _read_records(reader, table.rows())
        if isinstance(table, ArrayTable):
            return _read_matrix(reader, table.native)
        return _read_frame(reader, table.frame)  # type: ignore[attr-defined]


def _read_records(reader: Reader, records: list[Mapping[Any, Any]]) -> Readings:
    rows: list[bytes] = []
    times = []
    try:
        for x in records:
            if reader.options.time is not None:
                times.append(reader.time_of(x))
            rows.append(reader.read_one(x))
    except BadEventError as error:
        raise BadEventError(error.field, error.cause, len(rows)) from None
    width = len(reader.names)
    if rows and len(rows[0]) != len(rows[-1]):
        rows = [row + _NAN * (width - len(row) // 8) for row in rows]
    matrix = np.frombuffer(b"".join(rows)).reshape(len(rows), width)
    return Readings(matrix, None if reader.options.time is None else np.array(times))


def _read_matrix(reader: Reader, matrix: Array) -> Readings:
    names = list(range(matrix.shape[1]))
    if names == reader.names and reader.options.time is None:
        return Readings(matrix, None)
    return _read_columns(reader, {name: (Kind.NUMBER, matrix[:, name]) for name in names}, matrix)


def _read_frame(reader: Reader, frame: nw.DataFrame[Any]) -> Readings:
    import narwhals as nw

    from stream_resample.features.frames import is_plain_numbers, text_numbers

    if frame.columns == reader.names and reader.options.time is None and is_plain_numbers(frame):
        return Readings(frame.to_numpy(), None)
    columns: dict[Hashable, tuple[Kind | None, Any]] = {}
    for name, dtype in frame.schema.items():
        skipped = name in reader.kinds and name not in reader.columns
        if name != reader.options.time and (skipped or not reader.options.reads(name)):
            continue
        column = frame.get_column(name)
        if dtype.is_integer() or dtype.is_float() or dtype == nw.Boolean:
            values = column.to_numpy()
            if values.dtype == object:
                values = column.cast(nw.Float64).to_numpy()
            columns[name] = Kind.NUMBER, values
        elif dtype == nw.Datetime:
            microseconds = column.dt.timestamp("us").cast(nw.Float64).to_numpy()
            columns[name] = Kind.TIME, microseconds / 1e6
        elif _holds_text(column) and name != reader.options.time and _takes_text(reader, name):
            columns[name] = Kind.TEXT, text_numbers(column)
        elif dtype in (nw.Categorical, nw.Enum) and name not in reader.kinds:
            columns[name] = Kind.TEXT, np.array(list(map(_code, column.to_list())))
        else:
            columns[name] = None, column.to_list()
    return _read_columns(reader, columns, frame)


def _read_columns(
    reader: Reader, columns: dict[Any, tuple[Kind | None, Any]], table: Any
) -> Readings:
    """Each column is numbers of a known kind, or else a list of values to take one by one."""
    reader.check_names(getattr(table, "columns", None) or columns, is_table=True)
    first_kinds = {}
    for name, (kind, values) in columns.items():
        if name not in reader.kinds and reader.options.reads(name):
            if kind is None:
                kind = next((k for k in map(kind_of, values) if k is not None), None)
            first_kinds[name] = kind if isinstance(values, list) or _any_finite(values) else None
    reader.admit_fields(first_kinds, columns)
    by_field = np.empty((len(reader.names), len(table)))
    for name, column in reader.columns.items():
        kind, values = columns.get(name, (Kind.NUMBER, math.nan))
        by_field[column] = values if kind is not None else _one_by_one(reader, name, values)
    times = None
    if reader.options.time is not None:
        kind, times = columns.get(reader.options.time, (Kind.TIME, np.full(len(table), math.nan)))
        if kind is None:
            times = _one_by_one(reader, None, times)
        times = np.where(np.isfinite(times), times, math.nan)
    return Readings(by_field.T, times)


def _one_by_one(reader: Reader, name: Hashable, values: list[Any]) -> Array:
    """A field's values as numbers, or with no name, times."""
    numbers: list[float] = []
    try:
        for value in values:
            timed = {reader.options.time: value}
            numbers.append(reader.time_of(timed) if name is None else reader.number_of(name, value))
    except BadEventError as error:
        raise BadEventError(error.field, error.cause, len(numbers)) from None
    return np.array(numbers)


def _takes_text(reader: Reader, name: Hashable) -> bool:
    return name not in reader.kinds or name in reader.categories


def _code(category: Any) -> float:
    return math.nan if kind_of(category) is Kind.NESTED else category_number(category)


def _any_finite(values: Array) -> bool:
    return bool(np.isfinite(values[:1]).any() or np.isfinite(values).any())


def _holds_text(column: nw.Series[Any]) -> bool:
    import narwhals as nw

    if column.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return False
    native = column.to_native()
    if not column.implementation.is_pandas_like():
        return str(getattr(getattr(native, "type", None), "value_type", "string")).endswith(
            "string"
        )
    # narwhals calls a pandas column text on the strength of its first values.
    infer = column.implementation.to_native_namespace().api.types.infer_dtype
    return bool(infer(getattr(native.dtype, "categories", native)) == "string")
