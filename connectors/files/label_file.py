"""A file of late labels, read whole into a `LabelJoin`."""

import dataclasses
import difflib
from collections.abc import Iterator

import pyarrow as pa

from stream_resample.errors import BadEventError, SettingsError
from stream_resample.late_labels.join import LabelJoin

from .chunk import Chunk, FileError, Reader, ReadOptions, find_column, no_such_column
from .csv_file import CsvReader
from .events import open_events, open_reader
from .joiner import in_microseconds
from .opening import STANDARD_STREAM, Location, is_special
from .roles import Roles

ROWS_AT_A_TIME = 2_000


@dataclasses.dataclass(frozen=True)
class LabelFile:
    """The labels in `source`, in any order, for events that `join` describes."""

    source: Location
    join: LabelJoin
    options: ReadOptions = dataclasses.field(default_factory=ReadOptions)

    def read(self, label: str, events: Location, options: ReadOptions | None = None) -> LabelJoin:
        """A new join that has every label. `label` is the column of verdicts, if there is one."""
        join = self.join.clone(label=label)
        if join.time is None:
            raise SettingsError("--labels needs --time, the column with the time of each event")
        if events == self.source == STANDARD_STREAM:
            raise FileError("the events and the labels cannot both come from stdin")
        try:
            with open_reader(self.source, str(join.label_key), self.options) as reader:
                for chunk in reader.chunks():
                    self._add(join, reader, chunk)
        except FileError as error:
            raise FileError(f"{self.source}: {error}") from None
        words = [label for label in join.classes if isinstance(label, str)]
        if words and {0, 1} <= set(join.classes):
            raise FileError(
                f"{self.source}: column {label!r} has {words[0][:60]!r} beside 0 and 1; correct "
                "it, or pass it to --missing if it means no verdict"
            )
        join.caught_up()
        if join.has_no_times:
            _find_last_event(join, label, events, options or ReadOptions())
        return join

    def _add(self, join: LabelJoin, reader: Reader, chunk: Chunk) -> None:
        """A row that cannot be read may be a fraud, so none is passed over."""
        unit = "row" if reader.format == "parquet" else "line"
        for bad in chunk.bad:
            raise FileError(f"{unit} {bad.line}: {bad.cause}")
        non_labels = reader.non_events(chunk) if isinstance(reader, CsvReader) else {}
        table = _named(join, chunk.cells if chunk.fields is None else chunk.fields)
        if join.label_time is not None:
            for part in table.select([join.label_time]).to_batches(ROWS_AT_A_TIME):
                join.label_times.study(part[0].to_pylist())
        for row, record in enumerate(_records(table)):
            if row in non_labels:
                continue
            if record.get(str(join.label)) in self.options.missing:
                record[str(join.label)] = None
            try:
                join.add_label(record)
            except BadEventError as error:
                place = f"{unit} {chunk.lines[row]}: column {error.field!r}"
                raise FileError(f"{place}: {error.cause}") from None


def _named(join: LabelJoin, fields: pa.Table) -> pa.Table:
    """The columns that the join reads, by the names that it has for them."""
    columns, names = {}, fields.column_names
    wanted = [str(name) for name in (join.label_key, join.label_time, join.label) if name]
    for name in wanted:
        if (column := find_column(name, names)) is not None:
            columns[name] = in_microseconds(fields[column])
        elif not names:  # JSON Lines with no rows
            columns[name] = pa.nulls(0)
        elif name != join.label or difflib.get_close_matches(name, set(names) - {*wanted}, 1, 0.85):
            raise no_such_column(name, names)
    return pa.table(columns)


def _records(table: pa.Table) -> Iterator[dict[str, object]]:
    for part in table.to_batches(ROWS_AT_A_TIME):
        yield from part.to_pylist()


def _find_last_event(join: LabelJoin, label: str, events: Location, options: ReadOptions) -> None:
    """Labels with no times are known up to it, so it must be found before any event is judged."""
    if is_special(events):
        raise FileError(
            "labels with no --label-time are known up to the last event, and a pipe cannot be "
            "read twice to find it; pass --as-of"
        )
    roles = Roles(label=label, reads_features=False)
    with open_events(events, roles, options, lambda bad: None, join) as reader:
        reader.reader.only = reader.roles.names
        for _ in reader.chunks():
            pass
