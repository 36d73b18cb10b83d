"""A byte stream as text, a block of whole lines at a time."""

import codecs
import io
import os
from typing import IO

import pyarrow as pa

from stream_resample.errors import LimitError

from .chunk import FileError
from .opening import STANDARD_STREAM, Location, codec_of

BLOCK_SIZE = 4 * 2**20
MAX_ROW_SIZE = 16 * 2**20


class TextSource:
    """A file's text, in whole lines of bounded length."""

    def __init__(self, raw: IO[bytes], location: Location, encoding: str) -> None:
        self._raw = raw
        self._encoding = encoding
        self._size = 0
        if location != STANDARD_STREAM and raw.seekable():
            self._size = raw.seek(0, os.SEEK_END)
            raw.seek(0)
        codec = codec_of(location)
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
