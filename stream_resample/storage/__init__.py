"""Saved samplers: a versioned, checksummed format that runs no code when it is loaded."""

from __future__ import annotations

import os
import struct
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

import stream_resample
from stream_resample.atomic import replacing
from stream_resample.errors import SavedStateError
from stream_resample.methods import METHODS
from stream_resample.storage import state, values

if TYPE_CHECKING:
    from stream_resample.samplers.base import Sampler

FORMAT_VERSION = 1
_MAGIC = b"stream-resample\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sIQI")  # magic, version, length, CRC-32


def save(sampler: Sampler, path: str | os.PathLike[str]) -> None:
    data = dumps(sampler)
    with replacing(path) as draft:
        draft.write_bytes(data)


def load(path: str | os.PathLike[str]) -> Sampler:
    """Read a sampler that `Sampler.save` wrote. It goes on exactly where that one stopped."""
    try:
        return loads(Path(path).read_bytes())
    except SavedStateError as error:
        raise SavedStateError(f"{path}: {error}") from None


def dumps(sampler: Sampler) -> bytes:
    return pack({"settings": _recipe(sampler), "state": state.capture(sampler._flow)})


def loads(data: bytes) -> Sampler:
    try:
        saved = unpack(data)
        sampler = _build(saved["settings"])
        state.restore(sampler._flow, saved["state"])
    except SavedStateError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise SavedStateError(f"the saved state does not fit together: {error}") from error
    return sampler


def pack(tree: Any) -> bytes:
    body = values.encode(tree)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, len(body), zlib.crc32(body)) + body


def unpack(data: bytes) -> Any:
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise SavedStateError("this is not a saved sampler, or its start is damaged")
    _, version, length, checksum = _HEADER.unpack_from(data)
    check_version(version)
    body = memoryview(data)[_HEADER.size :]
    if len(body) != length:
        raise SavedStateError(f"the saved state is damaged: {len(body):,} bytes of {length:,}")
    if zlib.crc32(body) != checksum:
        raise SavedStateError("the saved state is damaged: its checksum does not match")
    return values.decode(body)


def check_version(version: int) -> None:
    if version != FORMAT_VERSION:
        raise SavedStateError(
            f"the saved state has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}; upgrade stream-resample"
        )


def _recipe(sampler: Sampler) -> dict[str, Any]:
    name, options = type(sampler).__name__, sampler._options()
    if name not in _NAMES or getattr(stream_resample, name) is not type(sampler):
        raise SavedStateError(f"loading a {name} would mean running its code; use pickle")
    if "steps" in options:
        options["steps"] = [_recipe(step) for step in options["steps"]]
    return {"sampler": name, "options": options}


def _build(recipe: dict[str, Any]) -> Sampler:
    name, options = recipe["sampler"], recipe["options"]
    if name not in _NAMES:
        raise ValueError(f"no sampler is called {name!r}")
    if "steps" in options:
        options["steps"] = tuple(map(_build, options["steps"]))
    sampler: Sampler = getattr(stream_resample, name)(**options)
    return sampler


_NAMES = {*METHODS.values(), "Chain"}
