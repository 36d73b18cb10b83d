"""A file of late labels, read whole into a `LabelJoin`."""

import dataclasses
import difflib
import re
from collections.abc import Iterator

import pyarrow as pa

from stream_resample.errors import BadEventError, SettingsError
from stream_resample.events.records import keys_to
from stream_resample.late_labels.join import LabelJoin
from stream_resample.selection.roles import USUAL_LABELS
from stream_resample.spelling import label_identity

from .chunk import Chunk, FileError, Reader, ReadOptions, find_column, no_such_column
from .csv_file import CsvReader
from .jsonl_file import decode_record
from .opening import STANDARD_STREAM, Location, is_special
from .reading import open_events, open_reader
from .roles import Roles
from .time_cells import in_microseconds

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
                blanks = sum(self._add(join, reader, chunk) for chunk in reader.chunks())
        except FileError as error:
            raise FileError(f"{self.source}: {error}") from None
        self._check_verdicts(join, blanks)
        join.caught_up()
        if join.has_no_times:
            _find_last_event(join, label, events, options or ReadOptions())
        return join

    def _check_verdicts(self, join: LabelJoin, blanks: int) -> None:
        words = [label for label in join.classes if isinstance(label, str)]
        usual = [word for word in words if label_identity(word) in USUAL_LABELS]
        if words and {0, 1} <= set(join.classes):
            cause = (
                f"has {words[0][:60]!r} beside 0 and 1; correct it, or pass it to --missing if it "
                "means no verdict"
            )
        elif usual and join.default == 0:
            cause = (
                f"has {usual[0]!r}, but events with no verdict would be 0, a class of their own; "
                f"pass --default-label {usual[0]}"
            )
        elif blanks and len(join.classes) == 1 and join.settings["max_unmatched"] < 1:
            cause = (
                f"is empty in {blanks:,} rows and marks no fraud; fill it in, or remove it if each "
                "row means 1. If this is as it should be, pass --max-unmatched 1"
            )
        else:
            return
        raise FileError(f"{self.source}: column {join.label!r} {cause}")

    def _add(self, join: LabelJoin, reader: Reader, chunk: Chunk) -> int:
        """Gives the rows with a key and no verdict. A bad row may be a fraud, so it raises."""
        unit, label, blanks = "row" if reader.format == "parquet" else "line", str(join.label), 0
        for bad in chunk.bad:
            raise FileError(f"{unit} {bad.line}: {bad.cause}")
        non_labels = reader.non_events(chunk) if isinstance(reader, CsvReader) else {}
        fields = chunk.cells if chunk.fields is None else chunk.fields
        table, column = _named(join, fields), find_column(label, fields.column_names)
        lines = chunk.texts if reader.format == "jsonl" and column else None
        if join.label_time is not None:
            for part in table.select([join.label_time]).to_batches(ROWS_AT_A_TIME):
                join.label_times.study(part[0].to_pylist())
        for row, record in enumerate(_records(table)):
            if row in non_labels:
                continue
            if record.get(label) in self.options.missing:
                record[label] = None
            elif lines and not keys_to(decode_record(lines[row].as_py()), column):
                del record[label]  # absent means 1, and a table cannot tell that from null
            try:
                key, time, verdict = join.read_label(record)
            except BadEventError as error:
                place = f"{unit} {chunk.lines[row]}: column {error.field!r}"
                raise FileError(f"{place}: {error.cause}") from None
            join.add_verdict(key, time, verdict)
            blanks += key is not None and verdict is None
        return blanks


def _named(join: LabelJoin, fields: pa.Table) -> pa.Table:
    """The columns that the join reads, by the names that it has for them."""
    columns, names = {}, fields.column_names
    wanted = [str(name) for name in (join.label_key, join.label_time, join.label) if name]
    for name in wanted:
        if (column := find_column(name, names)) is not None:
            columns[name] = in_microseconds(fields[column])
        elif not names:  # JSON Lines with no rows
            columns[name] = pa.nulls(0)
        elif name != join.label or any(_resembles(name, n) for n in set(names) - {*wanted}):
            raise no_such_column(name, names)
    return pa.table(columns)


def _resembles(label: str, column: str) -> bool:
    """As `is_fraud`, `case.fraud` and `fruad` do `fraud`. `fraud_type` does not."""
    last_word = re.split(r"[._ ]", column.casefold())[-1]
    return any(
        difflib.get_close_matches(label.casefold(), [text], 1, 0.8)
        for text in (column.casefold(), last_word)
    )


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
