"""Write sampled rows: the input's own columns, then those that the sampler adds."""

from __future__ import annotations

import abc
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_resample.events.records import assign, value_at

from .chunk import DelimitedReader, Format, find_column
from .csv_file import spell_rows
from .events import EventReader
from .jsonl_file import decode_record
from .opening import Location, open_output, scratch_folder, suffix_of
from .rows import Rows
from .tables import as_text, column_of, conform, is_number, is_text, overlay, to_json, widened

Edits = dict[str, pa.Array]
"""For each column, the values that replace the input's, as in synthetic rows; else null."""

ROW_GROUP_BYTES = 32 * 2**20


class Output(abc.ABC):
    def __init__(self, stream: IO[bytes], source: EventReader, destination: Location) -> None:
        self.stream = stream
        self.source = source
        self.destination = destination

    @property
    def needs_cells(self) -> bool:
        """Whether a row's text is not enough, even for a sampler that changes no feature."""
        return False

    @abc.abstractmethod
    def write(self, rows: Rows, edits: Edits, added: pa.Table) -> None: ...

    def finish(self) -> None:
        self.stream.flush()


class SameCsv(Output):
    """Real rows go out as they came in, and new numbers follow the file's decimal mark."""

    started = False

    @property
    def needs_cells(self) -> bool:
        """To put a label into a row's own column."""
        source = self.source
        assert isinstance(source.reader, DelimitedReader)
        sets_labels = bool(source.joiner) or source.roles.default_label is not None
        return sets_labels and find_column(source.roles.label, source.reader.names) is not None

    def write(self, rows: Rows, edits: Edits, added: pa.Table) -> None:
        assert isinstance(self.source.reader, DelimitedReader)
        delimiter, texts = self.source.reader.delimiter, rows.texts
        if not self.started:
            names = spell_rows([pa.array([name]) for name in added.column_names], delimiter)
            self.stream.write(f"{self.source.reader.header}{delimiter}{names[0]}\n".encode())
            self.started = True
        if edits:
            edited = _any_edit(edits)
            cells = rows.cells
            columns = [column_of(cells, name).filter(edited) for name in cells.column_names]
            for place, name in enumerate(cells.column_names):
                if name in edits:
                    spelled = self._spelled(edits[name].filter(edited), name)
                    columns[place] = overlay(columns[place], spelled)
            texts = pc.replace_with_mask(texts, edited, spell_rows(columns, delimiter))
        extra = [self._spelled(column_of(added, name), name) for name in added.column_names]
        _write_lines(self.stream, texts, delimiter, spell_rows(extra, delimiter))

    def _spelled(self, values: pa.Array, name: str) -> pa.Array:
        text = as_text(values)
        comma = is_number(values.type) and self.source.columns.mark_of(name) == ","
        return pc.replace_substring(text, ".", ",") if comma else text


class SameJsonLines(Output):
    """Real rows go out as they came in, with more fields before the closing brace."""

    def write(self, rows: Rows, edits: Edits, added: pa.Table) -> None:
        assert rows.texts is not None
        texts = rows.texts
        if edits:
            edited = _any_edit(edits)
            changes = pa.table(edits).filter(edited).to_pylist()
            made = [
                to_json(_changed(decode_record(text), change))
                for text, change in zip(texts.filter(edited).to_pylist(), changes, strict=True)
            ]
            texts = pc.replace_with_mask(texts, edited, pa.array(made, pa.string()))
        unclosed = pc.binary_slice(texts.view(pa.binary()), 0, -1).view(pa.string())
        extra: list[str | pa.Array] = []
        for name in added.column_names:
            extra += [f",{to_json(name)}:", _json_values(column_of(added, name))]
        _write_lines(self.stream, unclosed, *extra, "}")


class Converted(Output):
    """Rows for another format than the input's, or for Parquet."""

    needs_cells = True

    def write(self, rows: Rows, edits: Edits, added: pa.Table) -> None:
        cells = rows.cells
        columns = {name: column_of(cells, name) for name in cells.column_names}
        if self.source.reader.format == "csv":
            for name, text in columns.items():
                self.source.columns.study(name, text)
            columns = {n: self.source.columns.typed_if_lossless(n, t) for n, t in columns.items()}
        nested = {name: edit for name, edit in edits.items() if name not in columns}
        for name, column in columns.items():
            if inner := {n: nested.pop(n) for n in list(nested) if n.startswith(f"{name}.")}:
                columns[name] = _with_inner_edits(name, column, inner)
            elif name in edits:
                columns[name] = overlay(column, edits[name])
        columns |= nested  # a label that no row has had so far
        self.write_tables(pa.table(columns), added)

    @abc.abstractmethod
    def write_tables(self, own: pa.Table, added: pa.Table) -> None: ...


class ToJsonLines(Converted):
    def write_tables(self, own: pa.Table, added: pa.Table) -> None:
        for part in _side_by_side(own, added).to_batches(1_000):
            self.stream.write("".join(f"{to_json(row)}\n" for row in part.to_pylist()).encode())


class Spooled(Converted):
    """Waits on disk for the last row, as a late one can add a column or widen a type."""

    def __init__(self, stream: IO[bytes], source: EventReader, destination: Location) -> None:
        super().__init__(stream, source, destination)
        folder = scratch_folder(destination)
        self.spool = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (`open_writer` closes it)
        self._parts = 0
        self._own = self._added = pa.schema([])

    def write_tables(self, own: pa.Table, added: pa.Table) -> None:
        self._own, self._added = widened(self._own, own.schema), added.schema
        table = _side_by_side(own, added)
        with pa.ipc.new_stream(self.spool, table.schema) as writer:
            writer.write_table(table)
        self._parts += 1

    def tables(self) -> Iterator[pa.Table]:
        self.spool.seek(0)
        schema = pa.schema([*self._own, *self._added])
        for _ in range(self._parts):
            yield conform(pa.ipc.open_stream(self.spool).read_all(), schema)


class ToCsv(Spooled):
    def finish(self) -> None:
        delimiter = "\t" if suffix_of(self.destination) == ".tsv" else ","
        for part, table in enumerate(self.tables()):
            if part == 0:
                names = [pa.array([name]) for name in table.column_names]
                _write_lines(self.stream, spell_rows(names, delimiter))
            columns = [as_text(column_of(table, name)) for name in table.column_names]
            _write_lines(self.stream, spell_rows(columns, delimiter))


class ToParquet(Spooled):
    def finish(self) -> None:
        import pyarrow.parquet as pq

        tables = self.tables()
        group = next(tables)
        # Dictionaries slow the writing of measurements severalfold, and rarely shrink them.
        repetitive = [field.name for field in group.schema if not pa.types.is_floating(field.type)]
        with pq.ParquetWriter(self.stream, group.schema, use_dictionary=repetitive) as writer:
            for table in tables:
                if group.nbytes > ROW_GROUP_BYTES:
                    writer.write_table(group)
                    group = table
                else:
                    group = pa.concat_tables([group, table])
            writer.write_table(group)


@contextmanager
def open_writer(destination: Location, format: Format, source: EventReader) -> Iterator[Output]:
    """The file appears, complete, when the block succeeds. `write` must be called at least once."""
    with open_output(destination) as stream:
        output = _output_class(destination, format, source)(stream, source, destination)
        try:
            yield output
            output.finish()
        finally:
            if isinstance(output, Spooled):
                output.spool.close()


def _output_class(destination: Location, format: Format, source: EventReader) -> type[Output]:
    if format == "jsonl":
        return SameJsonLines if source.reader.format == "jsonl" else ToJsonLines
    if format == "parquet":
        return ToParquet
    if not isinstance(source.reader, DelimitedReader):
        return ToCsv
    needs_tabs = suffix_of(destination) == ".tsv" and source.reader.delimiter != "\t"
    return ToCsv if needs_tabs else SameCsv


def _side_by_side(left: pa.Table, right: pa.Table) -> pa.Table:
    return pa.table([*left.columns, *right.columns], [*left.column_names, *right.column_names])


def _changed(record: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    for name, value in changes.items():
        if value is not None:
            assign(record, name, value)
    return record


def _like(old: Any, new: Any) -> Any:
    return str(new) if isinstance(old, str) and new is not None else new


def _with_inner_edits(name: str, column: pa.Array, edits: Edits) -> pa.Array:
    """A column of objects, which JSON Lines holds as text, with some of their fields replaced."""
    values, is_json = column.to_pylist(), is_text(column.type)
    for row, changes in enumerate(pa.table(edits).to_pylist()):
        if any(value is not None for value in changes.values()):
            given = decode_record(values[row] or "{}") if is_json else values[row] or {}
            if not is_json:  # a struct's types are fixed, and its numbers may be held as text
                changes = {n: _like(value_at({name: given}, n), v) for n, v in changes.items()}
            made = _changed({name: given}, changes)[name]
            values[row] = to_json(made) if is_json else made
    return pa.array(values, column.type)


def _any_edit(edits: Edits) -> pa.Array:
    return pa.array(np.any([np.asarray(edit.is_valid()) for edit in edits.values()], axis=0))


def _json_values(values: pa.Array) -> pa.Array:
    if is_text(values.type):
        return pa.array(map(to_json, values.to_pylist()), pa.string())
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_finite(values), values, None)
    return as_text(values).fill_null("null")


def _write_lines(stream: IO[bytes], *pieces: str | pa.Array) -> None:
    lines = pc.binary_join_element_wise(*pieces, "\n", "")
    if len(lines):
        offsets = np.frombuffer(lines.buffers()[1], np.int32)
        stream.write(lines.buffers()[2][: offsets[len(lines)]])
