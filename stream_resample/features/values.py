"""What a single value means: missing, a number, text, a time, or none of these."""

import datetime as dt
import decimal
import enum
import functools
import math
import numbers
import zlib
from typing import Any

import numpy as np

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_NUMBERS = (numbers.Real, decimal.Decimal, np.bool_)


class Kind(enum.IntEnum):
    """A field is of the kind of its first value that is not missing."""

    NUMBER = 0
    TEXT = 1
    TIME = 2
    NESTED = 3


def is_missing(value: Any) -> bool:
    """None, NaN, NaT, pandas' NA and the empty string."""
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(value, str):
        return not value
    return isinstance(value, (*_NUMBERS, np.datetime64)) and bool(value != value)


def kind_of(value: Any) -> Kind | None:
    """None for a missing value. Infinity is missing too."""
    if is_missing(value):
        return None
    if isinstance(value, str | bytes | enum.Enum):
        return Kind.TEXT
    if isinstance(value, _NUMBERS) and not isinstance(value, np.timedelta64):
        finite = abs(value) < 2**1023 if isinstance(value, int) else math.isfinite(value)
        return Kind.NUMBER if finite else None
    return Kind.TIME if isinstance(value, dt.date | np.datetime64) else Kind.NESTED


def category_number(value: Any) -> float:
    """A category as a number that is the same in every process. Raises TypeError if it is none."""
    kind = kind_of(value)
    if kind is Kind.TEXT:
        text = value.name if isinstance(value, enum.Enum) else value
        return text_number(text if isinstance(text, bytes) else text.encode(errors="surrogatepass"))
    if kind is Kind.NESTED:
        raise TypeError("not a category")
    return seconds(value)


cached_category_number = functools.lru_cache(maxsize=4096)(category_number)


def text_number(text: bytes) -> float:
    return zlib.crc32(text) + 0.5 if text else math.nan  # the half keeps it apart from integers


def seconds(value: Any) -> float:
    """A number as it is; a date, time or ISO string as Unix time. Naive times count as UTC."""
    kind = kind_of(value)
    if kind is None:
        return math.nan
    if kind is Kind.NUMBER:
        return float(value)
    if isinstance(value, np.datetime64):
        return int(value.astype("datetime64[us]").astype(np.int64)) / 1e6
    if kind is Kind.TEXT:
        value = dt.datetime.fromisoformat(value)
    elif not isinstance(value, dt.datetime):
        value = dt.datetime.combine(value, dt.time())
    since_epoch = value.replace(tzinfo=value.tzinfo or dt.UTC) - _EPOCH
    return float(since_epoch // dt.timedelta(microseconds=1) / 1e6)


def shown(value: Any) -> str:
    """A value as an error message quotes it."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
