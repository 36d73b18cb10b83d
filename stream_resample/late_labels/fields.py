"""Reads a record's key, time and verdict, with errors that name the field."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from stream_resample.errors import BadEventError, SettingsError, suggestion
from stream_resample.events.records import flatten, keys_to, value_at
from stream_resample.spelling import canonical_label

T = TypeVar("T")


def read_field(read: Callable[[Any], T], name: Hashable, record: Mapping[Any, Any]) -> T:
    try:
        return read(value_at(record, name))
    except SettingsError:
        raise
    except ValueError as error:
        is_there = keys_to(record, name)
        raise (BadEventError(name, str(error)) if is_there else absent(name, record)) from None


def verdict_of(value: Any) -> Any:
    """A spreadsheet may have made 1 into "1E+00"."""
    label = canonical_label(value)
    if isinstance(label, str):
        with suppress(ValueError):
            return canonical_label(float(label))
    return label


def absent(name: Hashable, record: Mapping[Any, Any]) -> BadEventError:
    if keys_to(record, name):
        return BadEventError(name, "the key is missing")
    hint = suggestion(str(name), list(map(str, flatten(record))))
    return BadEventError(name, f"there is no such field; {hint}")
