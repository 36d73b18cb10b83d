"""Arrow helpers for columns whose type may change from one chunk to the next."""

from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

_encoder = msgspec.json.Encoder(enc_hook=str)


def to_json(value: Any) -> str:
    return _encoder.encode(value).decode()


def column_of(table: pa.Table, name: str) -> pa.Array:
    column = table.column(name)
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string())


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def as_text(column: pa.Array) -> pa.Array:
    """Any column as strings: nested values as JSON, and bytes as base64."""
    kind = column.type
    is_bytes = kind in (pa.binary(), pa.large_binary()) or pa.types.is_fixed_size_binary(kind)
    if is_bytes or pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        values = column.to_pylist()
        texts = [None if value is None else to_json(value).strip('"') for value in values]
        return pa.array(texts, pa.string())
    return column.cast(pa.string())


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    if first == second or pa.types.is_null(second):
        return first
    if pa.types.is_null(first):
        return second
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in (first, second)]
    if any(map(pa.types.is_decimal, kinds)) and any(map(pa.types.is_floating, kinds)):
        return pa.string()  # neither holds the other's values
    try:
        schemas = [pa.schema({"": kind}) for kind in kinds]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()


def flattened(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def widened(schema: pa.Schema, other: pa.Schema) -> pa.Schema:
    """A schema that can hold the rows of both."""
    if schema == other:
        return schema
    types = dict(zip(schema.names, schema.types, strict=True))
    for field in other:
        types[field.name] = common_type(types.get(field.name, pa.null()), field.type)
    return pa.schema(types)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Fit a table to a schema with wider types or more columns."""
    if table.schema == schema:
        return table
    present = set(table.column_names)
    columns = [
        table.column(field.name).cast(field.type, safe=False)
        if field.name in present
        else pa.nulls(len(table), field.type)
        for field in schema
    ]
    return pa.table(columns, schema=schema)


def stack(upper: pa.Table, lower: pa.Table) -> pa.Table:
    schema = widened(upper.schema, lower.schema)
    return pa.concat_tables([conform(upper, schema), conform(lower, schema)])


def overlay(column: pa.Array, edits: pa.Array) -> pa.Array:
    """`column`, with the edits that are not null in place of its own values."""
    is_flag = pa.types.is_boolean(column.type) and pa.types.is_integer(edits.type)
    kind = column.type if is_flag else common_type(column.type, edits.type)
    return pc.coalesce(edits.cast(kind, safe=False), column.cast(kind, safe=False))


def column_from(values: list[Any], types: set[type]) -> pa.Array:
    """One type for all values. Where JSON's types are mixed, or too wide for Arrow, it is text."""
    if types <= {int, float} or types in ({str}, {bool}):
        try:
            return pa.array(values, pa.float64() if float in types else None)
        except (OverflowError, pa.ArrowInvalid):
            pass
    texts = [value if value is None or type(value) is str else _spelled(value) for value in values]
    return pa.array(texts, pa.string())


def _spelled(value: Any) -> str:
    return repr(value) if type(value) is float else to_json(value)


def as_table(events: pa.Table | list[dict[str, Any]]) -> pa.Table:
    """Held rows whose types clash with a later chunk's come back from a sampler as dicts."""
    if isinstance(events, pa.Table):
        return events
    columns = {name: [x.get(name) for x in events] for x in events[:1] + events[-1:] for name in x}
    return pa.table(
        {n: column_from(v, set(map(type, v)) - {type(None)}) for n, v in columns.items()}
    )
