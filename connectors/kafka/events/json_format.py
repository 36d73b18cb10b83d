"""Events as JSON objects."""

from collections.abc import Callable, Mapping
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import msgspec
import pydantic_core

from ..errors import UnusableEventError
from .documents import assign

if TYPE_CHECKING:
    from pydantic import BaseModel


class JsonFormat:
    """Also takes `NaN` and `Infinity`, which Python's `json.dumps` writes."""

    def decode(self, value: bytes) -> Any:
        try:
            return pydantic_core.from_json(value, cache_strings="keys")
        except ValueError as error:
            raise UnusableEventError(f"not valid JSON: {error}") from None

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
