"""Paths and `-` as byte streams, and the format that a name implies."""

import errno
import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from stream_resample.atomic import replacing

from .chunk import FileError, Format

Location = str | os.PathLike[str]

STANDARD_STREAM = "-"

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
}
_UNSUPPORTED = {".xlsx", ".xls", ".ods", ".zip", ".xz", ".feather", ".arrow", ".avro", ".orc"}


def suffix_of(location: Location) -> str:
    """The extension, in lower case, under any compression's."""
    path = Path(location)
    return (path.with_suffix("") if codec_of(path) else path).suffix.lower()


def format_of(location: Location) -> Format | None:
    suffix = suffix_of(location)
    if suffix in _UNSUPPORTED:
        raise FileError(f"{suffix} files are not supported; use CSV, JSON Lines or Parquet")
    return _FORMATS.get(suffix)


def codec_of(location: Location) -> str | None:
    return _CODECS.get(Path(location).suffix.lower())


@contextmanager
def open_input(location: Location) -> Iterator[io.BufferedReader]:
    if location == STANDARD_STREAM:
        yield io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
    else:
        with Path(location).open("rb") as stream:
            yield stream


@contextmanager
def open_output(location: Location) -> Iterator[IO[bytes]]:
    """A stream whose bytes appear under a file's name only if the block succeeds."""
    if location == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    path = Path(location)
    try:
        with ExitStack() as stack:
            target = path if is_special(path) else stack.enter_context(replacing(path))
            stream: IO[bytes] = stack.enter_context(target.open("wb"))
            if codec := codec_of(path):
                stream = stack.enter_context(pa.CompressedOutputStream(stream, codec))
            yield stream
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) and not error.filename:
            raise OSError(error.errno, os.strerror(error.errno), os.fspath(path)) from None
        raise


def is_special(location: Location) -> bool:
    """Whether it is a pipe or a device, which can only be written in place."""
    path = Path(location)
    return location == STANDARD_STREAM or (path.exists() and not path.is_file())


def check_distinct(source: Location, *destinations: Location | None) -> None:
    """Refuse to write onto the input, or twice to one place."""
    taken = {_identity(source, sys.stdin): "the input"}
    for destination in filter(None, destinations):
        identity = _identity(destination, sys.stdout)
        if identity is not None and identity in taken:
            raise FileError(f"{destination} is also {taken[identity]}; write to another file")
        taken[identity] = "another output"


def _identity(location: Location, standard: IO[str]) -> object:
    try:
        status = (
            os.fstat(standard.fileno()) if location == STANDARD_STREAM else Path(location).stat()
        )
    except OSError:
        return standard if location == STANDARD_STREAM else Path(location).resolve()
    if stat.S_ISREG(status.st_mode):
        return status.st_dev, status.st_ino
    return standard if location == STANDARD_STREAM else None
