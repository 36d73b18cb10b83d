"""One topic's events: their format, their label, and what makes one unusable."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pydantic_core

from stream_resample.errors import SettingsError, suggestion
from stream_resample.options import Options
from stream_resample.spelling import canonical_label

from ..clients.base import Fetched, Record
from ..clients.cluster import Cluster
from ..errors import SkippedEventError, UnusableEventError
from . import framing
from .formats import format_named
from .json_format import field_reader
from .keys import synthetic_key
from .label_watch import LabelWatch
from .layout import Layout, plain
from .spelling import SpellingCheck

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_EVENT_BYTES = 4 << 20
MAX_FIELDS = 2000

Event = tuple[dict[str, Any], Any]
Only = Mapping[str, Any]  # a field's value, or several

_cached_label = functools.lru_cache(maxsize=1024)(canonical_label)


class EventCodec:
    """Decodes messages to flat `(x, y)`, or raises `SkippedEventError` or `UnusableEventError`."""

    def __init__(
        self,
        cluster: Cluster,
        label: str,
        format: str = "json",
        event_model: type[BaseModel] | None = None,
        options: Options | None = None,
        weight: str | None = None,
        only: Only | None = None,
    ) -> None:
        self._label = label
        self.weight = weight
        self._format = format_named(format, cluster)
        self._is_framed = format != "json"
        self._model = event_model
        self._only = {path: _choices(path, values) for path, values in (only or {}).items()}
        self.layout = Layout(label, weight, options)
        self.spelling = SpellingCheck(options)
        self.label_watch = LabelWatch(label)
        self._has_rich_values = self._is_framed or event_model is not None
        self._parse_label, self._take_label = field_reader(label)
        self.settings = {
            "label": label,
            "format": format,
            "weight": weight,
            "only": {path: sorted(map(str, self._only[path])) for path in self._only} or None,
        }

    def values(self, fetched: Fetched) -> Sequence[bytes | None]:
        """What to decode: each value, behind its schema id if that came in a header."""
        if not self._is_framed:
            return fetched.values
        return [_with_id(fetched.record(row)) for row in range(len(fetched.values))]

    def decode(self, value: bytes | None) -> Event:
        return self.decode_weighted(value)[:2]

    def decode_weighted(self, value: bytes | None) -> tuple[dict[str, Any], Any, Any]:
        x = self._fields(value)
        if self._label in x:
            self.label_watch.proven = True
        else:
            self._note_absent_label(x)
        y = canonical_label(x.get(self._label))
        if self.weight is None or y is None:
            w = 1.0
        elif self.weight in x:
            w = x[self.weight]
        else:
            raise UnusableEventError(_no_such_field("weight", self.weight, tuple(x)[:200]))
        x = self.layout.features(x)
        if len(x) > MAX_FIELDS:
            raise UnusableEventError(f"{len(x):,} fields; the limit is {MAX_FIELDS:,}")
        if self.spelling.unseen:
            self.spelling.note(x)
        return x, y, w

    def decode_label(self, value: bytes | None) -> Event:
        """`decode` for a sampler that reads no features, with `x` empty."""
        labels = self.quick_labels([value])
        return {}, self.decode(value)[1] if labels is None else labels[0]

    def quick_labels(self, values: Sequence[Any]) -> list[Any] | None:
        """The labels alone, many times faster. None if any of the events needs `decode`."""
        try:
            if self._has_rich_values or self._only or max(map(len, values)) > MAX_EVENT_BYTES:
                return None
            labels = list(map(_cached_label, map(self._take_label, map(self._parse_label, values))))
        except (TypeError, ValueError, RecursionError):
            return None
        self.label_watch.proven = True
        return labels

    def reason(self, record: Record, error: Exception) -> str:
        """Why a message is rejected. Under the wrong format, that is the first thing to say."""
        if not self._is_framed and str(error).startswith("not valid JSON"):
            likely = framing.likely_format(_with_id(record) or b"")
            if likely and not (likely == "json-schema" and framing.id_header(record)):
                return f"it has a schema id and is not plain JSON; pass --format {likely}"
        return str(error)

    def synthetic(self, x: dict[str, Any], parent: Record, identity: bytes) -> Record:
        """Its first parent's message, with the fields that differ replaced and a key of its own."""
        header = framing.id_header(parent) if self._is_framed else b""
        value = self.encode(x, header + (parent.value or b""))[len(header) :]
        key = synthetic_key(parent.key, identity + value, self._format)
        return Record(key, value, parent.headers, parent.timestamp, parent.offset)

    def encode(self, x: dict[str, Any], parent: bytes) -> bytes:
        before = self._flat(self._document(parent)) if x else {}
        changed = {path: new for path, new in x.items() if not _same(new, before.get(path))}
        return self._format.rewrite(parent, changed) if changed else parent

    def _fields(self, value: bytes | None) -> dict[str, Any]:
        if value is None:
            raise SkippedEventError("tombstone")
        if len(value) > MAX_EVENT_BYTES:
            raise UnusableEventError(f"{len(value):,} bytes; the limit is {MAX_EVENT_BYTES:,}")
        if not self._only:
            return self._flat(self._document(value))
        # Picked first, as an event that is not wanted need not pass the event model.
        document = _as_object(self._format.decode(value))
        self._pick(document)
        return self._flat(self._document(value) if self._model else document)

    def _pick(self, document: dict[str, Any]) -> None:
        for path, choices in self._only.items():
            found = _field_at(document, path)
            if not (isinstance(found, Hashable) and canonical_label(plain(found)) in choices):
                why = f"the last had {path}={found!r}" if found is not None else None
                self.label_watch.not_picked(why or _no_such_field("such", path, tuple(document)))
                raise SkippedEventError("only")

    def _document(self, value: bytes) -> dict[str, Any]:
        if self._model is None:
            return _as_object(self._format.decode(value))
        try:
            return self._format.validate(value, self._model).model_dump(by_alias=True)
        except pydantic_core.ValidationError as error:
            self._format.decode(value)  # says it better, if the fault is in the format
            faults = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5]]
            name = self._model.__name__
            raise UnusableEventError(f"not a valid {name}: {'; '.join(faults)}") from None

    def _flat(self, document: dict[str, Any]) -> dict[str, Any]:
        x = self.layout.flat(document)
        return {path: plain(field) for path, field in x.items()} if self._has_rich_values else x

    def _note_absent_label(self, x: dict[str, Any]) -> None:
        if self._label.lower() in map(str.lower, x):  # it may well be a fraud
            raise UnusableEventError(_no_such_field("label", self._label, tuple(x)[:200]))
        if not self.label_watch.proven:
            self.label_watch.without_label(x)


def _choices(path: str, values: Any) -> set[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    choices = set(map(canonical_label, values if several else [values]))
    if not (path and choices):
        raise SettingsError("only needs a field and its values, as in --only op=c,r")
    return choices


def _field_at(document: Any, path: str) -> Any:
    while type(document) is dict and path not in document and "." in path:
        name, _, path = path.partition(".")
        document = document.get(name)
    return document.get(path) if type(document) is dict else None


def _as_object(document: Any) -> dict[str, Any]:
    if type(document) is not dict:
        raise UnusableEventError(f"the value is a {type(document).__name__}, not an object")
    return document


def _with_id(record: Record) -> bytes | None:
    return None if record.value is None else framing.id_header(record) + record.value


def _same(new: Any, old: Any) -> bool:
    return bool(new == old or (new != new and old != old))


@functools.lru_cache(maxsize=64)
def _no_such_field(role: str, name: str, fields: tuple[str, ...]) -> str:
    return f"no {role} field {name!r}; {suggestion(name, list(fields))}"
