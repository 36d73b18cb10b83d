"""What every file reader takes and gives."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_resample.errors import LimitError, ResampleError, suggestion
from stream_resample.spelling import ADDED_COLUMNS

Format = Literal["csv", "jsonl", "parquet"]
Indexes = NDArray[np.int64]

MAX_COLUMNS = 2_000


class FileError(ResampleError):
    """A file cannot be read or written as asked."""


class EmptyFileError(FileError):
    """It has not even a header."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How to read a file, where its name and header do not tell."""

    format: Format | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    skip_rows: int = 0
    missing: Sequence[str] = ()
    time_format: str | None = None
    header: bool = True
    """Without one, columns are named by their position from 0."""
    columns: Sequence[str] = ()
    """Their names, for a file that has no header."""


@dataclass(frozen=True)
class BadRow:
    """A row that cannot be used. `line` is where it starts, or its row number in Parquet.

    `file` is None where the input is one file, given by its name.
    """

    line: int
    cause: str
    text: str
    file: str | None = None


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a file.

    `texts` has each row as the file spells it, and is None for Parquet. `fields` is `cells` with
    objects opened into dotted names, if there are any. `nested` names those of its columns that
    hold arrays, as JSON text. `stored_types` are the file's, where `cells` has a handier one.
    """

    lines: Indexes
    cells: pa.Table
    texts: pa.Array | None = None
    bad: list[BadRow] = field(default_factory=list)
    nested: frozenset[str] = frozenset()
    fields: pa.Table | None = None
    stored_types: dict[str, pa.DataType] = field(default_factory=dict)


class Reader(Protocol):
    format: Format
    only: Collection[str] | None
    """If set, a text reader may leave the cells of other columns null, to save time."""

    def chunks(self) -> Iterator[Chunk]:
        """Yield at least one chunk, so that even a file with no rows shows its columns."""

    def share_read(self) -> float | None:
        """From 0 to 1, or None if the size is not known."""


@runtime_checkable
class DelimitedReader(Reader, Protocol):
    """Of one CSV file, or of many."""

    names: list[str]
    header: str
    delimiter: str
    numbers: Mapping[str, bool]
    """Columns that may come as numbers, to save time: as whole ones, or if true, as decimals."""

    def non_events(self, chunk: Chunk) -> dict[int, str]: ...


def find_column(name: str, columns: Iterable[str]) -> str | None:
    """The column with this name, or else the only one that differs in case or outer spaces."""
    columns = list(columns)
    if name in columns:
        return name
    alike = [column for column in columns if column.strip().casefold() == name.strip().casefold()]
    return alike[0] if len(alike) == 1 else None


def wanted_columns(columns: Collection[str], only: Collection[str] | None) -> list[str]:
    """Those that an earlier run added are always among them."""
    if only is None:
        return list(columns)
    known = set(columns)
    found = (name if name in known else find_column(name, columns) for name in only)
    return [column for column in found if column is not None] + sorted(added_earlier(known))


def no_such_column(name: str, columns: Iterable[str]) -> FileError:
    named = [column for column in columns if column]
    if name.startswith("-") and name[1:].isdecimal() and "0" in named:
        return FileError(f"no column is called {name!r}; the last one is {named[-1]!r}")
    hint = f"; {suggestion(name, named)}" if named else ""
    return FileError(f"no column is called {name!r}{hint}")


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise LimitError(f"the file has more than {MAX_COLUMNS:,} fields, which is the limit")


def distinct_names(titles: Sequence[str]) -> list[str]:
    """A second `Account` is `Account.1`, as in pandas."""
    check_width(len(titles))
    names, taken = dict[str, None](), set(titles)
    for title in titles:
        free = (name for n in itertools.count(1) if (name := f"{title}.{n}") not in taken)
        taken.add(name := next(free) if title in names else title)
        names[name] = None
    return list(names)


def added_earlier(columns: Collection[str]) -> set[str]:
    """Those that an earlier run added. They give the label away, so they are never features."""
    shift = ADDED_COLUMNS[2]
    prefixes = (name.removesuffix(shift) for name in columns if name.endswith(shift))
    sets = ({prefix + name for name in ADDED_COLUMNS} for prefix in prefixes)
    return {name for names in sets if names <= set(columns) for name in names}
