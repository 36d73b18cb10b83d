"""Kafka Connect's JSON envelope. Its converter refuses any field beside `schema` and `payload`."""

from collections.abc import Mapping
from typing import Any

from .documents import ANNOTATIONS

TYPES = dict(zip(ANNOTATIONS, ("double", "double", "boolean"), strict=True))


def is_envelope(document: Any) -> bool:
    """Whether it is one round an object."""
    match document:
        case {"schema": None | {"type": "struct", "fields": list()}, "payload": dict()}:
            return len(document) == 2
    return False


def annotation_changes(envelope: dict[str, Any], annotations: Mapping[str, Any]) -> dict[str, Any]:
    """By dotted path. They are declared too, as the converter drops what the schema lacks."""
    changes = {f"payload.{name}": value for name, value in annotations.items()}
    if schema := envelope["schema"]:
        declared = [each.get("field") for each in schema["fields"] if type(each) is dict]
        changes["schema.fields"] = schema["fields"] + [
            {"type": TYPES[name], "optional": True, "field": name}
            for name in annotations
            if name not in declared
        ]
    return changes
