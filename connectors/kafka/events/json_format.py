"""Events as JSON objects."""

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


def field_reader(path: str) -> tuple[Callable[[bytes], Any], Callable[[Any], Any]]:
    """Two calls that together read one field, and skip the others without building them."""
    keys = path.split(".")
    shape: Any = int | float | str | bool | None
    for key in reversed(keys):
        shape = msgspec.defstruct("Only", [("field", shape)], rename={"field": key}, gc=False)
    return msgspec.json.Decoder(shape).decode, attrgetter(".".join(["field"] * len(keys)))
