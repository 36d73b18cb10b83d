"""Events as JSON objects."""

import functools
from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec
import pydantic_core

from ..errors import UnusableEventError
from .documents import MAX_DEPTH, assign

if TYPE_CHECKING:
    from pydantic import BaseModel

_decode_strictly = msgspec.json.Decoder().decode


class JsonFormat:
    """Also takes `NaN` and `Infinity`, which Python's `json.dumps` writes."""

    def __init__(self) -> None:
        self._is_strict = True

    def decode(self, value: bytes) -> Any:
        # msgspec is the faster by a third, but refuses those two and has no limit on depth.
        is_flat = value.find(b"{", 1) < 0 and value.find(b"[") < 0
        is_shallow = is_flat or value.count(b"{") + value.count(b"[") < MAX_DEPTH
        if is_shallow and self._is_strict:
            try:
                return _decode_strictly(value)
            except ValueError:
                pass
        try:
            document = pydantic_core.from_json(value, cache_strings="keys")
        except ValueError as error:
            raise UnusableEventError(f"not valid JSON: {error}") from None
        self._is_strict &= not is_shallow  # a topic with one NaN has more
        return document

    def validate(self, value: bytes, model: "type[BaseModel]") -> "BaseModel":
        return model.model_validate_json(value)

    def rewrite(self, value: bytes, changes: Mapping[str, Any]) -> bytes:
        document = self.decode(value)
        for path, new in changes.items():
            document = assign(document, path, new)
        return pydantic_core.to_json(document)


def with_fields(value: bytes, fields: Mapping[str, Any]) -> bytes:
    """Appended to the object where that will do, so that its other fields keep their bytes."""
    if any(
        "." in name or not name.isascii() or b'"%s"' % name.encode() in value for name in fields
    ):
        return JsonFormat().rewrite(value, fields)
    return b"%s,%s" % (value.rstrip()[:-1], pydantic_core.to_json(fields)[1:])


@functools.cache
def field_reader(*paths: str) -> tuple[Callable[[bytes], Any], list[Callable[[Any], Any]]]:
    """A parser that skips all other fields without building them, and a getter for each path."""
    split = [path.split(".") for path in paths]
    getters = [attrgetter(".".join(map(_attribute, keys))) for keys in split]
    return msgspec.json.Decoder(_shape(split)).decode, list(getters)


def _shape(paths: list[list[str]]) -> Any:
    if not all(paths):
        return int | float | str | bool | None
    keys = {_attribute(path[0]): path[0] for path in paths}
    fields = [(n, _shape([p[1:] for p in paths if p[0] == key])) for n, key in keys.items()]
    return msgspec.defstruct("Only", fields, rename=keys, gc=False)


def _attribute(key: str) -> str:
    return f"field_{key.encode().hex()}"
