"""MessagePack, with tags for the other types that events hold, so that they come back as given."""

import datetime as dt
import decimal
import uuid
import zoneinfo
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from msgspec import msgpack

from stream_resample.errors import SavedStateError
from stream_resample.events.tables import ArrayTable, ListTable, Table

_TAGGED = 1
_PLAIN = frozenset({type(None), bool, float, str, bytes})


def encode(tree: Any) -> bytes:
    return msgpack.encode(_lowered(tree))


def decode(body: Any) -> Any:
    return msgpack.decode(body, ext_hook=_raised)


def _tagged(tag: str, *parts: Any) -> msgpack.Ext:
    return msgpack.Ext(_TAGGED, encode([tag, *parts]))


def _raised(code: int, body: memoryview) -> Any:
    tag, *parts = decode(body)
    return _READERS[tag](*parts)


def _lowered(value: Any) -> Any:
    kind = type(value)
    if kind is str and not value.isascii():  # JSON can carry half a surrogate pair; UTF-8 cannot
        return _tagged("str", value.encode(errors="surrogatepass"))
    if kind in _PLAIN or (kind is int and -(2**63) <= value < 2**64):
        return value
    if kind is list:
        return list(map(_lowered, value))
    if isinstance(value, Mapping):
        if all(type(key) is str and key.isascii() for key in value):
            return {key: _lowered(item) for key, item in value.items()}
        return _tagged("dict", list(value), list(value.values()))
    if isinstance(value, np.ndarray | np.generic):
        return _lowered_array(np.asarray(value), "array" if kind is np.ndarray else "scalar")
    if isinstance(value, Table):
        return _lowered_table(value)
    if kind is dt.datetime:
        return _tagged("datetime", value.isoformat(), getattr(value.tzinfo, "key", None))
    if kind in (tuple, set, frozenset):
        return _tagged(kind.__name__, list(value))
    if kind is dt.timedelta:
        return _tagged("timedelta", value.days, value.seconds, value.microseconds)
    if kind in (int, dt.date, dt.time, decimal.Decimal, uuid.UUID):
        return _tagged(kind.__name__, str(value))
    if kind.__module__.startswith("pandas") and kind.__name__ in _PANDAS_SCALARS:
        interval = kind.__name__ == "Interval"
        content = [value.left, value.right, value.closed] if interval else str(value)
        return _tagged("pandas", kind.__name__, content)
    raise SavedStateError(
        f"a {kind.__name__} cannot be saved in a format that runs no code; use pickle"
    )


def _lowered_array(array: Any, tag: str) -> msgpack.Ext:
    if array.dtype.hasobject:
        return _tagged("objects", list(array.shape), array.ravel().tolist())
    return _tagged(tag, array.dtype.str, list(array.shape), array.tobytes())


def _lowered_table(table: Table) -> msgpack.Ext:
    if isinstance(table, ListTable | ArrayTable):
        return _tagged("table", table.native)
    from stream_resample.pipeline.saved.frames import taken_apart

    return _tagged("frame", *taken_apart(table))


def _read_frame(*parts: Any) -> Table:
    from stream_resample.pipeline.saved.frames import put_together

    return put_together(*parts)


def _read_array(dtype: str, shape: list[int], data: bytes) -> Any:
    return np.frombuffer(bytearray(data), dtype).reshape(shape)


def _read_datetime(text: str, zone: str | None) -> dt.datetime:
    moment = dt.datetime.fromisoformat(text)
    return moment.astimezone(zoneinfo.ZoneInfo(zone)) if zone else moment


def _read_pandas(kind: str, content: Any) -> Any:
    import pandas as pd

    return _PANDAS_SCALARS[kind](pd, content)


_PANDAS_SCALARS: dict[str, Callable[[Any, Any], Any]] = {
    "Interval": lambda pd, ends: pd.Interval(*ends),
    "Timestamp": lambda pd, text: pd.Timestamp(text),
    "Timedelta": lambda pd, text: pd.Timedelta(text),
    "NAType": lambda pd, text: pd.NA,
    "NaTType": lambda pd, text: pd.NaT,
}
_READERS: dict[str, Callable[..., Any]] = {
    "dict": lambda keys, items: dict(zip(keys, items, strict=True)),
    "array": _read_array,
    "scalar": lambda *parts: _read_array(*parts)[()],
    "objects": lambda shape, items: np.fromiter(items, object, len(items)).reshape(shape),
    "table": lambda native: ListTable(native) if isinstance(native, list) else ArrayTable(native),
    "frame": _read_frame,
    "datetime": _read_datetime,
    "str": lambda text: text.decode(errors="surrogatepass"),
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "timedelta": dt.timedelta,
    "int": int,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "Decimal": decimal.Decimal,
    "UUID": uuid.UUID,
    "pandas": _read_pandas,
}
