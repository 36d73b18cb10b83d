"""Nested objects as flat events: `{"card": {"country": "DE"}}` has the field `card.country`."""

from collections.abc import Container
from decimal import MAX_PREC, Context, Decimal
from typing import Any

from ..errors import UnusableEventError

MAX_DEPTH = 32
_EXACT = Context(prec=MAX_PREC)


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


def assign(old: Any, path: str, value: Any) -> Any:
    """`old` with the field that `flatten` calls `path` set. The empty path is `old` itself."""
    if type(old) is tuple and (path or value is not None):  # a named branch of an Avro union
        return old[0], assign(old[1], path, value)
    if not path:
        if isinstance(old, Decimal) and value is not None:  # an Avro decimal has a fixed scale
            return Decimal(str(value)).quantize(old, context=_EXACT)
        return value
    key, rest = path, ""
    if path not in old:
        for name, branch in old.items():
            if type(branch) in (dict, tuple) and path.startswith(f"{name}."):
                key, rest = name, path[len(name) + 1 :]
                break
    old[key] = assign(old.get(key), rest, value)
    return old
