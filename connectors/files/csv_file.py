"""Read and spell delimited text. Cells stay text here; `columns` gives them their types."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .chunk import (
    BadRow,
    Chunk,
    EmptyFileError,
    FileError,
    Format,
    ReadOptions,
    check_column_names,
    find_column,
    no_such_column,
    wanted_columns,
)
from .text_source import MAX_ROW_SIZE, TextSource, split_lines

# The comma is last because names in the other kinds of file often hold an unquoted one.
DELIMITERS = "\t;|,"
MAX_ROWS_ABOVE_HEADER = 50

_TOTALS_ROW = r'(?i)^[",;\t| ]*(grand )?(totals?|sum):?"?[,;\t|]'
_LONE_CARRIAGE_RETURN = re.compile("\r(?!\n)")


class CsvReader:
    """The header is the first row that names the label, so titles above it are passed over."""

    format: Format = "csv"
    only: Collection[str] | None = None

    def __init__(self, source: TextSource, label: str | None, options: ReadOptions) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_SIZE))
        self._source = source
        self.share_read = source.share_read
        for _ in range(options.skip_rows):
            source.read_line()
        self._next_line = options.skip_rows + 1
        self._unclosed_until = 0  # the line at which the last search for a closing quote failed
        self.delimiter = options.delimiter or ","
        titles, self.header = self._find_header(label, options.delimiter)
        self.names = [title.strip() or f"column_{n}" for n, title in enumerate(titles, start=1)]
        check_column_names(self.names)

    def chunks(self) -> Iterator[Chunk]:
        block = self._source.read_block()
        while True:
            yield self._parse_regular(block) or self._parse_by_row(split_lines(block))
            if not (block := self._source.read_block()):
                return

    def non_events(self, chunk: Chunk) -> dict[int, str]:
        """Rows that have the right shape, but whose label would pass for a new class."""
        assert chunk.texts is not None
        repeats = pc.indices_nonzero(pc.equal(chunk.texts, self.header)).to_pylist()
        causes = dict.fromkeys(repeats, "the header is repeated")
        # If other rows begin with the same word, it is only a category.
        totals = pc.match_substring_regex(chunk.texts[-1_000:], _TOTALS_ROW)
        if totals.true_count == 1 and totals[-1].as_py():
            causes[len(chunk.texts) - 1] = "a totals row, not an event"
        return causes

    def _find_header(self, label: str | None, delimiter: str | None) -> tuple[list[str], str]:
        above: list[list[str]] = []
        while len(above) <= MAX_ROWS_ABOVE_HEADER and (line := self._source.read_line()):
            self.delimiter = delimiter or _delimiter_of(line)
            lines = [line]
            try:
                cells, _ = self._record(lines, 0)
            except csv.Error as error:
                raise FileError(f"line {self._next_line}: {error}") from None
            self._next_line += len(lines)
            if label is None:
                if any(cells):
                    return cells, "".join(lines).rstrip("\r\n")
            elif find_column(label, cells) is not None or cells.count(label) > 1:
                # Under a complete row of the same width, the label's name is only a value.
                if any(len(row) == len(cells) > 1 and all(row[1:]) for row in above):
                    break
                return cells, "".join(lines).rstrip("\r\n")
            above.append(cells)
        likeliest = max(above, key=lambda row: sum(map(bool, row[1:])), default=[])
        if label is None or not any(map(any, above)):
            raise EmptyFileError("the file is empty")
        raise FileError(
            f"{no_such_column(label, (cell.strip()[:60] for cell in likeliest))} "
            "(if the header was misread, pass --delimiter, --skip-rows or --encoding)"
        )

    def _parse_regular(self, block: str) -> Chunk | None:
        """Parse with Arrow, ten times faster, if each line is one complete row."""
        if not block or ("\r" in block and _LONE_CARRIAGE_RETURN.search(block)):
            return None
        if '"' in block and f'{self.delimiter} "' in block:
            return None
        data = (block if block.endswith("\n") else block + "\n").encode()
        wanted = {*wanted_columns(self.names, self.only), self.names[-1]}
        try:
            cells = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=self.names, use_threads=False, block_size=len(data) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=self.delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    include_columns=list(wanted),
                    column_types=dict.fromkeys(wanted, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        unread = pa.nulls(len(cells))
        cells = pa.table({name: cells[name] if name in wanted else unread for name in self.names})
        texts = pa.array(io.BytesIO(data).readlines(), pa.binary()).view(pa.string())
        ends_inside_quotes = len(cells) and "\n" in (cells.columns[-1][-1].as_py() or "")
        if len(cells) != len(texts) or ends_inside_quotes:
            return None
        lines = np.arange(len(cells)) + self._next_line
        self._next_line += len(cells)
        texts = pc.ascii_rtrim(texts, "\r\n")
        filled = pc.match_substring_regex(texts, f'[^"\\s\\x{{{ord(self.delimiter):x}}}]')
        if filled.false_count:
            return Chunk(lines[np.asarray(filled)], cells.filter(filled), texts.filter(filled))
        return Chunk(lines, cells, texts)

    def _parse_by_row(self, lines: list[str]) -> Chunk:
        """Parse rows that span lines or have the wrong width, and know each one's line."""
        width = len(self.names)
        numbers, rows, texts, bad = [], [], [], []
        start = 0
        while start < len(lines):
            number = self._next_line + start
            try:
                cells, used = self._record(lines, start)
            except csv.Error as error:
                bad.append(BadRow(number, str(error), lines[start].rstrip("\r\n")))
                start += 1
                continue
            text = "".join(lines[start : start + used]).rstrip("\r\n")
            start += used
            if not any(map(str.strip, cells)):
                continue
            if len(cells) < width or any(map(str.strip, cells[width:])):
                bad.append(BadRow(number, f"{len(cells)} cells, but the header has {width}", text))
                continue
            numbers.append(number)
            rows.append(cells[:width])
            texts.append(text.rsplit(self.delimiter, len(cells) - width)[0])
        self._next_line += len(lines)
        flat = pa.array(list(itertools.chain.from_iterable(rows)), pa.string())
        flat = pc.if_else(pc.equal(flat, ""), None, flat)
        columns = [flat.take(np.arange(first, len(flat), width)) for first in range(width)]
        cells_table = pa.table(columns, names=self.names)
        return Chunk(np.array(numbers, np.int64), cells_table, pa.array(texts, pa.string()), bad)

    def _record(self, lines: list[str], start: int) -> tuple[list[str], int]:
        """The cells of the row at `start`, and how many lines it takes."""
        line = lines[start].rstrip("\r\n")
        if '"' not in line:
            return line.split(self.delimiter), 1
        cells = next(csv.reader([line + "\n"], delimiter=self.delimiter, skipinitialspace=True))
        if not cells[-1].endswith("\n"):
            return cells, 1
        # Strict, so that a stray quote cannot swallow the rows after it.
        reader = csv.reader(
            self._continuing(lines, start),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        if self._next_line + start >= self._unclosed_until:
            try:
                return next(reader), reader.line_num
            except csv.Error:
                self._unclosed_until = self._next_line + start + reader.line_num - 1
        raise csv.Error("a quote opens here and is not closed at the end of a cell")

    def _continuing(self, lines: list[str], start: int) -> Iterator[str]:
        """Lines from `start` on. Any that must be read from the file are added to `lines`."""
        size = 0
        for place in itertools.count(start):
            if place == len(lines) and (line := self._source.read_line()):
                lines.append(line)
            if place == len(lines) or (size := size + len(lines[place])) > MAX_ROW_SIZE:
                return
            yield lines[place]


def _delimiter_of(line: str) -> str:
    sniffer = csv.Sniffer()
    sniffer.preferred = list(DELIMITERS)
    try:
        return sniffer.sniff(line[:1000].rstrip("\r\n"), DELIMITERS).delimiter
    except csv.Error:
        return ","


def spell_rows(columns: Sequence[pa.Array], delimiter: str) -> pa.Array:
    """Join text columns into rows. Arrow's own writer quotes every text cell or none."""
    return pc.binary_join_element_wise(
        *(_quoted(column, delimiter) for column in columns), delimiter, null_handling="replace"
    )


def _quoted(column: pa.Array, delimiter: str) -> pa.Array:
    special = f'"\r\n{delimiter}'
    characters = bytes(column.buffers()[2] or b"")
    if not any(character.encode() in characters for character in special):
        return column
    needs_quotes = pc.match_substring_regex(column, f"[{re.escape(special)}]")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, column)
