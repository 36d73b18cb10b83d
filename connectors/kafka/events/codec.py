"""One topic's events: their format, their label, and what makes one unusable."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from decimal import Decimal
from enum import Enum
from typing import TYPE_CHECKING, Any, Protocol

import pydantic_core

from stream_resample.errors import SettingsError
from stream_resample.methods import suggestion
from stream_resample.samplers.options import Options

from ...labels import canonical_label
from ..clients.cluster import Cluster
from .json_format import JsonFormat, field_reader
from .paths import UnusableEventError, assign, flatten
from .spelling import SpellingCheck

if TYPE_CHECKING:
    from pydantic import BaseModel

FORMATS = ("json", "avro")
MAX_EVENT_BYTES = 4 << 20
MAX_FIELDS = 2000

Event = tuple[dict[str, Any], Any]

_cached_label = functools.lru_cache(maxsize=1024)(canonical_label)


class Format(Protocol):
    def decode(self, value: bytes) -> Any: ...

    def validate(self, value: bytes, model: type[BaseModel]) -> BaseModel: ...

    def encode(self, document: dict[str, Any], like: bytes) -> bytes: ...


class EventCodec:
    """Decodes messages to flat `(x, y)`, or raises `UnusableEventError`."""

    def __init__(
        self,
        cluster: Cluster,
        label: str,
        format: str = "json",
        event_model: type[BaseModel] | None = None,
        options: Options | None = None,
        weight: str | None = None,
    ) -> None:
        self._label = label
        self.weight = weight
        self._format = _format_named(format, cluster)
        self._model = event_model
        ignored = options.ignored if options else ()
        self._needed = {str(p) for p in (label, weight, options.time if options else None) if p}
        self._whole = {
            name for name in ignored if not any(p.startswith(f"{name}.") for p in self._needed)
        }
        # An ignored object with a needed field in it is opened, and its other fields are removed.
        self._opened = tuple(f"{name}." for name in ignored if name not in self._whole)
        self.spelling = SpellingCheck(options)
        self._has_rich_values = format != "json" or event_model is not None
        self._parse_label, self._take_label = field_reader(label)
        self.settings = {"label": label, "format": format, "weight": weight}

    def decode(self, value: bytes | None) -> Event:
        if value is None:
            raise UnusableEventError("a tombstone has no event")
        if len(value) > MAX_EVENT_BYTES:
            raise UnusableEventError(f"{len(value):,} bytes; the limit is {MAX_EVENT_BYTES:,}")
        document = (
            self._validated(value, self._model) if self._model else self._format.decode(value)
        )
        if type(document) is not dict:
            raise UnusableEventError(f"the value is a {type(document).__name__}, not an object")
        x = flatten(document, self._whole)
        if self._has_rich_values:
            x = {path: _plain(field) for path, field in x.items()}
        if self._label not in x:
            raise UnusableEventError(_no_such_field("label", self._label, tuple(x)[:200]))
        label = x.pop(self._label)
        if self._opened:
            x = {p: x[p] for p in x if p in self._needed or not p.startswith(self._opened)}
        if len(x) > MAX_FIELDS:
            raise UnusableEventError(f"{len(x):,} fields; the limit is {MAX_FIELDS:,}")
        if self.spelling.unseen:
            self.spelling.note(x)
        return x, canonical_label(label)

    def decode_weighted(self, value: bytes | None) -> tuple[dict[str, Any], Any, Any]:
        x, y = self.decode(value)
        if self.weight is None:
            return x, y, 1.0
        if self.weight not in x:
            raise UnusableEventError(_no_such_field("weight", self.weight, tuple(x)[:200]))
        return x, y, x.pop(self.weight)

    def decode_label(self, value: bytes | None) -> Event:
        """`decode` for a sampler that reads no features, with `x` empty."""
        labels = self.quick_labels([value])
        return {}, self.decode(value)[1] if labels is None else labels[0]

    def quick_labels(self, values: Sequence[Any]) -> list[Any] | None:
        """The labels alone, many times faster. None if any of the events needs `decode`."""
        try:
            if self._has_rich_values or max(map(len, values)) > MAX_EVENT_BYTES:
                return None
            return list(map(_cached_label, map(self._take_label, map(self._parse_label, values))))
        except (TypeError, ValueError, RecursionError):
            return None

    def encode(self, x: dict[str, Any], parent: bytes) -> bytes:
        """A synthetic event: its first parent's message, with the fields that differ replaced."""
        before = self.decode(parent)[0] if x else {}
        changed = {path: new for path, new in x.items() if not _same(new, before.get(path))}
        if not changed:
            return parent
        document = self._format.decode(parent)
        for path, new in changed.items():
            assign(document, path, new)
        return self._format.encode(document, like=parent)

    def _validated(self, value: bytes, model: type[BaseModel]) -> dict[str, Any]:
        try:
            return self._format.validate(value, model).model_dump(by_alias=True)
        except pydantic_core.ValidationError as error:
            faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5]]
            raise UnusableEventError(f"not a valid {model.__name__}: {'; '.join(faults)}") from None


def _format_named(name: str, cluster: Cluster) -> Format:
    if name not in FORMATS:
        raise SettingsError(f"format must be one of {', '.join(FORMATS)}, not {name!r}")
    if name == "json":
        return JsonFormat()
    try:
        from .avro_format import AvroFormat
    except ImportError as error:
        raise SettingsError(f"Avro needs the extra 'avro': {error}") from None
    return AvroFormat(cluster)


def _plain(value: Any) -> Any:
    """Money is a number and an enum is a category, to samplers and to river alike."""
    if isinstance(value, Decimal):
        return float(value)
    return value.value if isinstance(value, Enum) else value


def _same(new: Any, old: Any) -> bool:
    return bool(new == old or (new != new and old != old))


@functools.lru_cache(maxsize=64)
def _no_such_field(role: str, name: str, fields: tuple[str, ...]) -> str:
    return f"no {role} field {name!r}; {suggestion(name, list(fields))}"
