"""Many files as one `Reader`."""

import abc
import dataclasses
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .as_text import as_text, is_text, to_json
from .chunk import BadRow, Chunk, FileError, ReadOptions, find_column, no_such_column
from .csv_cells import spell_rows
from .formats import reader_of
from .key_case import KeyCase
from .lake import Lake
from .layout import header_column, naming, ranges_of, spell_row
from .listing import Part
from .opening import open_each
from .partitions import repeated
from .tables import column_of, flattened

LINE_BITS = 40  # above them, a row's `line` has the number of its file
# Small files are read together, since every chunk costs some milliseconds on its way.
MERGED_CELLS = 2**19
MERGED_BYTES = 4 * 2**20
MERGED_CHUNKS = 200
ROWS_TO_LEARN_FROM = 100


class PartsReader(abc.ABC):
    """`rows` counts those of each file, by its number."""

    only: Collection[str] | None = None
    on_chunk: Callable[[Chunk], None] | None = None

    def __init__(self, lake: Lake, column: str, options: ReadOptions) -> None:
        self.layout = lake.layout
        self.format = lake.layout.format
        self.rows = Counter[int]()
        self._lake, self._column, self._options = lake, column, options
        self._size = sum(part.size for part in lake.parts.values())
        self._size_read = 0.0

    def chunks(self) -> Iterator[Chunk]:
        for chunk in self._gathered():
            if self.on_chunk:
                self.on_chunk(chunk)
            yield chunk

    def _gathered(self) -> Iterator[Chunk]:
        """A column's first chunk decides how it is read.

        So that chunk ends with a file, as it would if a run with `--state` had ended there.
        """
        run: list[Chunk] = []
        fill, unlearned = 0.0, 0
        for number, chunk in self._file_by_file():
            cells = chunk.cells
            share = max(
                len(cells) * cells.num_columns / MERGED_CELLS,
                cells.get_total_buffer_size() / MERGED_BYTES,
                (len(chunk.bad) + 1) / MERGED_CHUNKS,
            )
            is_learned = unlearned >= ROWS_TO_LEARN_FROM
            if run and (is_learned or fill + share > 1 or not self._may_follow(run, chunk)):
                yield _merged(run)
                run, fill, unlearned = [], 0.0, 0
            run.append(chunk)
            fill += share
            if unlearned or number in self._lake.novel:
                unlearned += len(chunk.lines)
        texts = None if self.format == "parquet" else pa.array([], pa.string())
        cells = self.layout.schema.empty_table()
        yield _merged(run) if run else Chunk(np.arange(0), cells, texts, fields=flattened(cells))

    def share_read(self) -> float | None:
        return self._size_read / self._size if self._size else None

    def placed(self, bad: BadRow) -> BadRow:
        """With its file's name, and its line there."""
        number, line = divmod(bad.line, 2**LINE_BITS)
        return dataclasses.replace(bad, line=line, file=self._lake.names[number])

    def _file_by_file(self) -> Iterator[tuple[int, Chunk]]:
        parts, done = self._lake.parts, 0
        files = open_each([part.place.location for part in parts.values()])
        for number, part in parts.items():
            with naming(part.place):
                column, first = header_column(part.partitions, self._column), number << LINE_BITS
                reader = reader_of(next(files), part.place.location, column, self._options)
                for chunk in self._fitted(reader, part):
                    self.rows[number] += len(chunk.lines) + len(chunk.bad)
                    self._size_read = done + part.size * (reader.share_read() or 0)
                    bad = [dataclasses.replace(row, line=row.line + first) for row in chunk.bad]
                    yield number, dataclasses.replace(chunk, lines=chunk.lines + first, bad=bad)
            done += part.size
        files.close()

    @abc.abstractmethod
    def _fitted(self, reader: Any, part: Part) -> Iterator[Chunk]:
        """The file's chunks, with the columns of the layout."""

    def _may_follow(self, run: list[Chunk], chunk: Chunk) -> bool:
        return bool(run[-1].cells.schema == chunk.cells.schema)

    def _with_all_columns(self, cells: pa.Table, part: Part) -> list[pa.Array]:
        layout, count = self.layout, len(cells)
        own = dict(zip(layout.names_for(cells.column_names), cells.columns, strict=True))
        given = _by_layout(self, part)
        return [
            own[name] if name in own else repeated(given.get(name), kind, count)
            for name, kind in zip(layout.schema.names, layout.schema.types, strict=True)
        ]


class CsvParts(PartsReader):
    """Each row is spelt as the layout's header needs it."""

    def __init__(self, lake: Lake, column: str, options: ReadOptions) -> None:
        super().__init__(lake, column, options)
        self.names: list[str] = lake.layout.schema.names
        self.numbers: Mapping[str, bool] = {}
        self.header, self.delimiter = lake.layout.header, lake.layout.delimiter

    def non_events(self, chunk: Chunk) -> dict[int, str]:
        """Only each file's own reader can tell, so they are among the bad rows already."""
        return {}

    def _fitted(self, reader: Any, part: Part) -> Iterator[Chunk]:
        width, delimiter = len(reader.names), self.delimiter
        names = self.layout.names_for(reader.names)
        keeps_text = reader.delimiter == delimiter and names == self.names[:width]
        if keeps_text:
            reader.only, reader.numbers = self.only, self.numbers
        given = _by_layout(self, part)
        rest = [given.get(name) for name in self.names[width:]]
        for chunk in reader.chunks():
            chunk = _set_aside(chunk, reader.non_events(chunk))
            cells = pa.table(self._with_all_columns(chunk.cells, part), self.names)
            texts = chunk.texts
            if not keeps_text:
                texts = spell_rows([column_of(cells, name) for name in self.names], delimiter)
            elif rest:
                texts = pc.binary_join_element_wise(texts, spell_row(rest, delimiter), delimiter)
            yield dataclasses.replace(chunk, cells=cells, texts=texts)
            if keeps_text:
                reader.only, reader.numbers = self.only, self.numbers


class ParquetParts(PartsReader):
    def _fitted(self, reader: Any, part: Part) -> Iterator[Chunk]:
        schema, ranges = self.layout.schema, ranges_of(reader)
        for chunk in reader.chunks() if reader.metadata.num_rows else ():
            assert chunk.fields is not None
            names, cells = [*chunk.fields.column_names, *part.partitions, *ranges], chunk.cells
            for name, values in ranges.items():
                cells = cells.append_column(name, [values.start + (chunk.lines - 1) * values.step])
            # Its events would pass for unlabelled ones, or get the default label.
            if find_column(self._column, names) is None:
                raise no_such_column(self._column, names)
            columns = map(_widened, self._with_all_columns(cells, part), schema)
            cells = pa.table(list(columns), schema=schema)
            yield Chunk(chunk.lines, cells, fields=flattened(cells))


class JsonLinesParts(PartsReader):
    """Like one file's reader, it gives every field that it has met so far."""

    def __init__(self, lake: Lake, column: str, options: ReadOptions) -> None:
        super().__init__(lake, column, options)
        self._key_case = KeyCase(lake.layout.schema.names)

    def _fitted(self, reader: Any, part: Part) -> Iterator[Chunk]:
        reader.only, reader.key_case = self.only, self._key_case
        for chunk in reader.chunks():
            cells, texts, count = chunk.cells, chunk.texts, len(chunk.lines)
            fields = cells if chunk.fields is None else chunk.fields
            members = ""
            for name, value in part.partitions.items():
                if find_column(name, cells.column_names) is None:
                    kind = self.layout.schema.field(name).type
                    column = repeated(value, kind, count)
                    cells, fields = (_with_column(t, name, column) for t in (cells, fields))
                    members += f",{to_json(name)}:{to_json(repeated(value, kind, 1)[0].as_py())}"
            if members:
                unclosed = pc.utf8_slice_codeunits(texts, 0, -1)
                texts = pc.binary_join_element_wise(unclosed, members + "}", "")
                texts = pc.replace_substring_regex(texts, r"^\{\s*,", "{")
            names = dict.fromkeys(self.layout.schema.names, pa.nulls(count))
            if new := [name for name in fields.column_names if name not in names]:
                self.layout = self.layout.with_fields([pa.field(n, pa.null()) for n in new])
            fields = pa.table(names | dict(zip(fields.column_names, fields.columns, strict=True)))
            yield dataclasses.replace(chunk, cells=cells, texts=texts, fields=fields)

    def _may_follow(self, run: list[Chunk], chunk: Chunk) -> bool:
        """Only where no value would change its type, and every row has a column to stand in."""
        return all(
            each.cells.num_columns
            and each.cells.schema == chunk.cells.schema
            and each.fields is not None
            and chunk.fields is not None
            and each.fields.schema == chunk.fields.schema
            for each in run[-1:]
        )


def reader_of_parts(lake: Lake, column: str, options: ReadOptions) -> PartsReader:
    if lake.layout.format == "csv":
        return CsvParts(lake, column, options)
    kind = ParquetParts if lake.layout.format == "parquet" else JsonLinesParts
    return kind(lake, column, options)


def _by_layout(reader: PartsReader, part: Part) -> dict[str, str | None]:
    names = reader.layout.names_for(list(part.partitions))
    return dict(zip(names, part.partitions.values(), strict=True))


def _with_column(table: pa.Table, name: str, column: pa.Array) -> pa.Table:
    return table.append_column(name, column) if table.num_columns else pa.table({name: column})


def widened_to(cells: pa.Table, schema: pa.Schema) -> pa.Table:
    """With every column, and no value changed."""
    own = dict(zip(cells.column_names, cells.columns, strict=True))
    columns = [_widened(own.get(field.name, pa.nulls(len(cells))), field) for field in schema]
    return pa.table(columns, schema=schema)


def _widened(column: Any, field: pa.Field) -> Any:
    if column.type == field.type:
        return column
    try:
        if is_text(field.type):
            column = as_text(pa.table({"": column})[""].combine_chunks())
        return column.cast(field.type)
    except pa.ArrowException as error:
        raise FileError(
            f"column {field.name!r} is {column.type} here, and the other files make it "
            f"{field.type}, which would change a value ({error}); write them with one type"
        ) from None


def _set_aside(chunk: Chunk, causes: dict[int, str]) -> Chunk:
    if not causes:
        return chunk
    assert chunk.texts is not None
    bad = [BadRow(int(chunk.lines[row]), causes[row], str(chunk.texts[row])) for row in causes]
    rows = np.delete(np.arange(len(chunk.lines)), list(causes))
    bad = sorted(chunk.bad + bad, key=lambda row: row.line)
    return Chunk(chunk.lines[rows], chunk.cells.take(rows), chunk.texts.take(rows), bad)


def _merged(run: list[Chunk]) -> Chunk:
    if len(run) == 1:
        return run[0]

    def stacked(tables: list[pa.Table]) -> pa.Table:
        return pa.concat_tables(tables, promote_options="default").combine_chunks()

    first = run[0]
    cells = stacked([chunk.cells for chunk in run])
    if first.texts is None:
        texts, fields = None, flattened(cells)
    else:
        texts = pa.concat_arrays([chunk.texts for chunk in run])
        fields = None if first.fields is None else stacked([chunk.fields for chunk in run])
    return Chunk(
        np.concatenate([chunk.lines for chunk in run]),
        cells,
        texts,
        [row for chunk in run for row in chunk.bad],
        frozenset().union(*(chunk.nested for chunk in run)),
        fields,
    )
