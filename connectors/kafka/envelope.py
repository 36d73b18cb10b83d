"""The frame round everything that this package stores: a mark, a version and a checksum."""

import struct
import zlib
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from stream_resample.errors import SavedStateError

Content = TypeVar("Content")

VERSION = 1
_HEADER = struct.Struct(">8sHI")  # mark, version, CRC-32 of what follows


def seal(mark: bytes, content: msgspec.Struct) -> bytes:
    body = msgspec.msgpack.encode(content)
    return _HEADER.pack(mark, VERSION, zlib.crc32(body)) + body


def unseal(mark: bytes, data: bytes, kind: type[Content]) -> Content:
    if len(data) < _HEADER.size or not data.startswith(mark):
        raise SavedStateError(f"it is not a stream-resample {kind.__name__.lower()}")
    _, version, checksum = _HEADER.unpack_from(data)
    if version > VERSION:
        raise SavedStateError(f"it has format {version}, from a newer release; upgrade")
    body = memoryview(data)[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise SavedStateError("it is corrupt: its checksum does not match")
    return msgspec.msgpack.decode(body, type=kind)


def require_same_settings(saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    changes = [
        f"{name} was {saved.get(name)!r} and is now {given.get(name)!r}"
        for name in {**saved, **given}
        if saved.get(name) != given.get(name)
    ]
    if changes:
        shown = changes[:1] if saved.get("sampler") != given.get("sampler") else changes
        raise SavedStateError(f"the settings have changed ({'; '.join(shown)})")
