"""Nested objects as flat events: `{"card": {"country": "DE"}}` has the field `card.country`."""

from collections.abc import Container
from decimal import Decimal
from typing import Any

MAX_DEPTH = 32


class UnusableEventError(Exception):
    """This message cannot be used, though the next may be fine. The text is the reason."""


def flatten(document: dict[str, Any], whole: Container[Any] = ()) -> dict[str, Any]:
    """The objects named in `whole` stay as they are, so that one name ignores all of one."""
    if dict not in set(map(type, document.values())):
        return document
    fields: dict[str, Any] = {}

    def visit(branch: dict[str, Any], prefix: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise UnusableEventError(f"objects are nested more than {MAX_DEPTH} deep")
        for key, value in branch.items():
            path = f"{prefix}{key}"
            if type(value) is dict and path not in whole:
                visit(value, f"{path}.", depth + 1)
            else:
                fields[path] = value

    visit(document, "", 1)
    return fields


def assign(document: dict[str, Any], path: str, value: Any) -> None:
    """Set the field that `flatten` calls `path`."""
    if path not in document:
        for key, branch in document.items():
            if type(branch) is dict and path.startswith(f"{key}."):
                assign(branch, path[len(key) + 1 :], value)
                return
    old = document.get(path)
    if isinstance(old, Decimal) and value is not None:  # an Avro decimal has a fixed scale
        value = Decimal(value).quantize(old)
    document[path] = value
