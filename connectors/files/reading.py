"""Open an input, as rows or as labelled events."""

import dataclasses
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from stream_resample.events.choice import FieldChoice
from stream_resample.late_labels.join import LabelJoin

from .chunk import Reader, ReadOptions
from .csv_file import CsvReader
from .events import EventReader, OnBadRow
from .jsonl_file import JsonLinesReader
from .opening import Location, format_of, open_input
from .roles import Roles
from .text_source import TextSource


@contextmanager
def open_events(
    source: Location,
    roles: Roles,
    options: ReadOptions,
    on_bad_row: OnBadRow | None = None,
    join: LabelJoin | None = None,
) -> Iterator[EventReader]:
    """With a `join` that has its labels, the reader gives the mature events alone."""
    if join:
        roles = dataclasses.replace(roles, joined_on=(str(join.key), str(join.time)))
    with open_reader(source, roles.names[0], options) as reader:
        yield EventReader(reader, roles, options, on_bad_row, join)


@contextmanager
def open_reader(source: Location, column: str, options: ReadOptions) -> Iterator[Reader]:
    """`column` is one that the header must have."""
    named_format = options.format or format_of(source)
    with open_input(source) as raw:
        reader: Reader
        if named_format == "parquet":
            from .parquet_file import ParquetReader

            reader = ParquetReader(raw)
        elif named_format == "jsonl" or (named_format is None and raw.peek(1)[:1] == b"{"):
            reader = JsonLinesReader(TextSource(raw, source, options.encoding))
        else:
            reader = CsvReader(TextSource(raw, source, options.encoding), column, options)
        yield reader


def read_events(
    source: Location,
    label: str,
    *,
    ignore: Collection[str] = (),
    categorical: Collection[str] = (),
    time: str | None = None,
    default_label: Any = None,
    options: ReadOptions | None = None,
    on_bad_row: OnBadRow | None = None,
) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield `(x, y)` for each row, read as `resample_file` reads it.

    `x` has the fields that a sampler could use, by flat name: no lists, and no dates but `time`.
    A bad row raises `FileError`, or goes to `on_bad_row`.
    """
    choice = FieldChoice(None, ignore, categorical, time)
    roles = Roles(label=label, default_label=default_label, choice=choice)
    with open_events(source, roles, options or ReadOptions(), on_bad_row) as events:
        yield from events.pairs()
