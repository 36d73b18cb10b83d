"""The Schema Registry's framing: a schema's id before the payload, or else in a header."""

import io
from typing import NamedTuple

from ..clients.base import Record

VALUE_ID_HEADER = "__value_schema_id"
KEY_ID_HEADER = "__key_schema_id"
_ID_BYTES = {b"\0": 4, b"\1": 16}  # by the first byte: a number, or a GUID
_FIXED_BYTES = {1: 8, 5: 4}  # by Protobuf's wire type


class Framed(NamedTuple):
    frame: bytes
    payload: bytes


def split(value: bytes) -> Framed | None:
    size = _ID_BYTES.get(value[:1])
    return Framed(value[: size + 1], value[size + 1 :]) if size and len(value) > size else None


def id_header(record: Record, name: str = VALUE_ID_HEADER) -> bytes:
    """It holds exactly the bytes that would otherwise come before the payload.

    A serialiser appends its header to any that were passed on, so the last one counts.
    """
    return dict(record.headers).get(name) or b""


def likely_format(value: bytes) -> str | None:
    """The `--format` that a framed value seems to need, from its bytes alone."""
    if (framed := split(value)) is None:
        return None
    if framed.payload.startswith(b"{") and framed.payload.rstrip().endswith(b"}"):
        return "json-schema"
    return "protobuf" if _is_protobuf(framed.payload) else "avro"


def message_indexes(payload: io.BytesIO) -> list[int]:
    """Which of a Protobuf schema's messages follows: its place, and that of each nested one."""
    return [_varint(payload) >> 1 for _ in range(_varint(payload) >> 1)] or [0]


def _is_protobuf(payload: bytes) -> bool:
    stream = io.BytesIO(payload)
    try:
        message_indexes(stream)
        while stream.tell() < len(payload):
            field, wire_type = divmod(_varint(stream), 8)
            if not field:
                return False
            if wire_type == 0:
                _varint(stream)
            else:
                size = _varint(stream) if wire_type == 2 else _FIXED_BYTES[wire_type]
                stream.seek(size, io.SEEK_CUR)
    except (LookupError, OverflowError):
        return False
    return stream.tell() == len(payload)


def _varint(stream: io.BytesIO) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = stream.read(1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise OverflowError("a number of over 64 bits")
