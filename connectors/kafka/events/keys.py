"""A synthetic event's key. Under its parent's, compaction or an upsert would drop the parent."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from stream_resample.events.records import flatten

from ..errors import UnusableEventError
from . import framing
from .formats import Format
from .json_format import JsonFormat


def synthetic_key(parent: bytes | None, identity: bytes, format: Format) -> bytes | None:
    """A key of the parent's kind, so that the same deserialiser reads it.

    Text gains a suffix, and a number becomes a negative one. Both are a hash of `identity`.
    """
    if parent is None:
        return None
    digest = hashlib.blake2b(identity, digest_size=8).digest()
    suffix, number = f"-synthetic-{digest.hex()}", int.from_bytes(digest)
    if len(parent) in (4, 8) and not _is_text(parent):  # as Java writes an int or a long
        return bytes([digest[0] | 0x80]) + digest[1 : len(parent)]
    reader = format if framing.split(parent) else JsonFormat()
    with suppress(UnusableEventError):
        document = reader.decode(parent)
        for change in _changes(document, suffix, number):
            with suppress(UnusableEventError):  # the field is an enum, or too narrow
                if reader.decode(key := reader.rewrite(parent, change)) != document:
                    return key
    if len(parent) == 16 and not _is_text(parent):  # a UUID, whose version is in the first half
        return parent[:8] + digest
    return parent + suffix.encode()


def _is_text(key: bytes) -> bool:
    try:
        return key.decode().isprintable()
    except UnicodeDecodeError:
        return False


def _changes(document: Any, suffix: str, number: int) -> Iterator[dict[str, Any]]:
    fields = flatten(document) if isinstance(document, dict) else {"": document}
    if isinstance(document, dict) and document.keys() == {"schema", "payload"}:  # Kafka Connect's
        fields = {path: fields[path] for path in fields if path.startswith("payload")}
    for path, value in fields.items():
        if isinstance(value, str):
            yield {path: value + suffix}
        elif type(value) is int:
            if value.bit_length() > 31:
                yield {path: -1 - number % 2**53}
            yield {path: -1 - number % 2**31}
