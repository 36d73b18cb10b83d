"""A file's rows as labelled events, with the rows that cannot be used set apart."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..labels import canonical_label
from .chunk import (
    BadRow,
    Chunk,
    FileError,
    Indexes,
    Reader,
    ReadOptions,
    find_column,
    no_such_column,
)
from .columns import Columns, Kind
from .csv_file import CsvReader
from .jsonl_file import JsonLinesReader
from .opening import Location, TextSource, format_of, open_input
from .roles import Roles
from .tables import column_of, is_text, to_json

OnBadRow = Callable[[BadRow], None]

_PLACEHOLDER = ""  # an Arrow table needs a column to have a length
_UNUSED_KINDS = {Kind.DATE: "a date or time", Kind.NESTED: "neither a number nor text"}


@dataclasses.dataclass(frozen=True)
class Events:
    """The good rows of a chunk. `positions` counts the file's rows from 0, bad ones included."""

    rows: Chunk
    positions: Indexes
    features: pa.Table
    labels: NDArray[Any]
    weights: NDArray[Any] | None

    def bad_row(self, row: int, cause: str) -> BadRow:
        return _bad_row(self.rows, row, cause)


class EventReader:
    """`features` calls a column by the name that the user gave it, which may differ in case."""

    def __init__(
        self, reader: Reader, roles: Roles, options: ReadOptions, on_bad_row: OnBadRow | None
    ) -> None:
        self.reader = reader
        self.roles = roles
        self.columns = Columns(
            options,
            typed=reader.format == "parquet",
            point_is_usual=not (isinstance(reader, CsvReader) and reader.delimiter == ";"),
        )
        self.column_named: dict[str, str] = {}
        self.unused: dict[str, str] = {}
        self.has_features = False
        self.rows_read = 0
        self.rows_rejected = 0
        self._on_bad_row = on_bad_row

    def __iter__(self) -> Iterator[Events]:
        for chunk in self.reader.chunks():
            names = chunk.cells.column_names
            self._match_names(names, more_may_come=self.reader.format == "jsonl")
            yield self._read(chunk)
        if not self.rows_read and self.reader.format == "jsonl":
            raise FileError("the file is empty")
        self._match_names(names, more_may_come=False)

    def pairs(self) -> Iterator[tuple[dict[str, Any], Any]]:
        for events in self:
            for start in range(0, len(events.labels), 1_000):
                labels = events.labels[start : start + 1_000].tolist()
                records = events.features.slice(start, 1_000).to_pylist()
                if events.features.column_names == [_PLACEHOLDER]:
                    records = [{} for _ in labels]
                yield from zip(records, labels, strict=True)

    def reject(self, bad: BadRow) -> None:
        if self._on_bad_row is None:
            unit = "row" if self.reader.format == "parquet" else "line"
            raise FileError(f"{unit} {bad.line}: {bad.cause}. --rejects FILE sets bad rows aside")
        self.rows_rejected += 1
        self._on_bad_row(bad)

    def _match_names(self, columns: list[str], more_may_come: bool) -> None:
        for name in self.roles.names:
            if name in self.column_named:
                continue
            if (column := find_column(str(name), columns)) is not None:
                self.column_named[name] = column
            elif not more_may_come or difflib.get_close_matches(str(name), columns, cutoff=0.85):
                raise no_such_column(str(name), columns)

    def _read(self, chunk: Chunk) -> Events:
        features, causes = self._features(chunk)
        weights = None
        if (name := self.column_named.get(self.roles.weight or "")) is not None:
            self.columns.kinds[name] = Kind.NUMBER
            self.columns.study(name, column_of(chunk.cells, name))
            values, unread = self.columns.read(name, column_of(chunk.cells, name))
            weights = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            causes |= unread
        labels, unusable = self._labels(chunk)
        causes |= unusable
        if isinstance(self.reader, CsvReader):
            causes |= self.reader.non_events(chunk)

        unparsed = np.array([bad.line for bad in chunk.bad], np.int64)
        positions = self.rows_read + np.arange(len(labels)) + np.searchsorted(unparsed, chunk.lines)
        self.rows_read += len(labels) + len(unparsed)
        bad_rows = chunk.bad + [_bad_row(chunk, row, cause) for row, cause in causes.items()]
        for bad in sorted(bad_rows, key=lambda bad: bad.line):
            self.reject(bad)
        if not causes:
            return Events(chunk, positions, features, labels, weights)
        good = np.delete(np.arange(len(labels)), list(causes))
        texts = None if chunk.texts is None else chunk.texts.take(good)
        return Events(
            Chunk(chunk.lines[good], chunk.cells.take(good), texts),
            positions[good],
            features.take(good),
            labels[good],
            None if weights is None else weights[good],
        )

    def _features(self, chunk: Chunk) -> tuple[pa.Table, dict[int, str]]:
        given_name = {column: name for name, column in self.column_named.items()}
        studied = {}
        for column in chunk.cells.column_names:
            name = given_name.get(column, column)
            if self.roles.is_read(name):
                studied[name] = column, column_of(chunk.cells, column)
                self._study(name, *studied[name], is_nested=column in chunk.nested)
        features = {}
        causes: dict[int, str] = {}
        for name, (column, cells) in studied.items():
            kind = self.columns.kinds.get(column)
            if kind in _UNUSED_KINDS and name not in self.column_named:
                self.unused[name] = _UNUSED_KINDS[kind]
            elif kind is not None:
                features[name], unread = self.columns.read(column, cells)
                causes = unread | causes
        self.has_features |= bool(features)
        return pa.table(features or {_PLACEHOLDER: pa.nulls(len(chunk.lines))}), causes

    def _study(self, name: str, column: str, cells: pa.Array, is_nested: bool) -> None:
        if is_nested:
            self.columns.kinds.setdefault(column, Kind.NESTED)
        if name in self.roles.categorical:
            kind = Kind.TEXT if is_text(cells.type) else Kind.AS_STORED
            self.columns.kinds.setdefault(column, kind)
        self.columns.study(column, cells, may_be_id=name != self.roles.time)

    def _labels(self, chunk: Chunk) -> tuple[NDArray[Any], dict[int, str]]:
        column = self.column_named.get(self.roles.label)
        if column is None:
            return np.full(len(chunk.lines), None), {}
        cells = column_of(chunk.cells, column)
        if pa.types.is_nested(cells.type):
            raise FileError(f"the label {column!r} holds nested values, which cannot be classes")
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        encoded = cells.dictionary_encode(null_encoding="encode")
        codes, spellings = encoded.indices.to_numpy(), encoded.dictionary.to_pylist()
        labels = [
            None if spelling in self.columns.given_missing else canonical_label(spelling)
            for spelling in spellings
        ]
        causes: dict[int, str] = {}
        for code, label in enumerate(labels):
            if cause := self._unusable(label):
                causes |= dict.fromkeys(np.flatnonzero(codes == code).tolist(), cause)
        plain = all(type(label) is int and abs(label) < 2**63 for label in labels)
        return np.array(labels, np.int64 if plain else object)[codes], causes

    def _unusable(self, label: Any) -> str | None:
        if isinstance(label, str) and label[0] in "[{" and self.reader.format == "jsonl":
            return f"the label {label[:60]} is nested, and cannot be a class"
        return None


def _bad_row(chunk: Chunk, row: int, cause: str) -> BadRow:
    if chunk.texts is None:
        text = to_json(chunk.cells.slice(row, 1).to_pylist()[0])
    else:
        text = chunk.texts[row].as_py()
    return BadRow(int(chunk.lines[row]), cause, text)


@contextmanager
def open_events(
    source: Location, roles: Roles, options: ReadOptions, on_bad_row: OnBadRow | None = None
) -> Iterator[EventReader]:
    named_format = options.format or format_of(source)
    with open_input(source) as raw:
        reader: Reader
        if named_format == "parquet":
            from .parquet_file import ParquetReader

            reader = ParquetReader(raw)
        elif named_format == "jsonl" or (named_format is None and raw.peek(1)[:1] == b"{"):
            reader = JsonLinesReader(TextSource(raw, source, options.encoding))
        else:
            reader = CsvReader(TextSource(raw, source, options.encoding), roles.label, options)
        yield EventReader(reader, roles, options, on_bad_row)


def read_events(
    source: Location,
    label: str,
    *,
    ignore: Collection[str] = (),
    categorical: Collection[str] = (),
    time: str | None = None,
    options: ReadOptions | None = None,
    on_bad_row: OnBadRow | None = None,
) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield `(x, y)` for each row, read as `resample_file` reads it.

    `x` has the fields that a sampler could use, so no nested values, and no dates but `time`.
    A bad row raises `FileError`, or goes to `on_bad_row`.
    """
    roles = Roles(label=label, ignore=ignore, categorical=categorical, time=time)
    with open_events(source, roles, options or ReadOptions(), on_bad_row) as events:
        yield from events.pairs()
