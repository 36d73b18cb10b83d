"""Paths and `-` as byte streams, and the format that a name implies."""

import codecs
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
from stream_resample.errors import LimitError

from .chunk import FileError, Format

Location = str | os.PathLike[str]

STANDARD_STREAM = "-"
BLOCK_SIZE = 4 * 2**20
MAX_ROW_SIZE = 16 * 2**20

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
    return (path.with_suffix("") if _codec_of(path) else path).suffix.lower()


def format_of(location: Location) -> Format | None:
    suffix = suffix_of(location)
    if suffix in _UNSUPPORTED:
        raise FileError(f"{suffix} files are not supported; use CSV, JSON Lines or Parquet")
    return _FORMATS.get(suffix)


def _codec_of(location: Location) -> str | None:
    return _CODECS.get(Path(location).suffix.lower())


@contextmanager
def open_input(location: Location) -> Iterator[io.BufferedReader]:
    if location == STANDARD_STREAM:
        yield io.BufferedReader(cast(io.RawIOBase, sys.stdin.buffer))
    else:
        with Path(location).open("rb") as stream:
            yield stream


class TextSource:
    """A file's text, in whole lines of bounded length."""

    def __init__(self, raw: IO[bytes], location: Location, encoding: str) -> None:
        self._raw = raw
        self._encoding = encoding
        self._size = os.fstat(raw.fileno()).st_size if location != STANDARD_STREAM else 0
        codec = _codec_of(location)
        stream = pa.CompressedInputStream(raw, codec) if codec else raw
        try:
            without_mark = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
            self._text = io.TextIOWrapper(stream, without_mark, newline="")
        except LookupError:
            raise FileError(f"no text encoding is called {encoding!r}") from None

    def read_block(self) -> str:
        return self._read(BLOCK_SIZE)

    def read_line(self) -> str:
        return self._read(0)

    def _read(self, size: int) -> str:
        """`size` characters and the rest of the last line. Empty at the end of the file."""
        try:
            block = self._text.read(size)
            begun = len(block) - max(block.rfind("\n"), block.rfind("\r")) - 1
            rest = self._text.readline(MAX_ROW_SIZE + 2)
        except UnicodeError as error:
            raise FileError(
                f"the file is not {self._encoding} text ({getattr(error, 'reason', error)}); "
                "pass its encoding, such as --encoding cp1252 or --encoding utf-16"
            ) from None
        if begun + len(rest.rstrip("\r\n")) > MAX_ROW_SIZE:
            raise LimitError(f"a line has more than {MAX_ROW_SIZE:,} characters, the limit")
        return block + rest

    def share_read(self) -> float | None:
        return self._raw.tell() / self._size if self._size else None


def split_lines(block: str) -> list[str]:
    """Lines with their ends. `str.splitlines` would also break at characters that cells hold."""
    data = block.encode()
    return list(map(bytes.decode, data.splitlines(True) if "\r" in block else io.BytesIO(data)))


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
            if codec := _codec_of(path):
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
