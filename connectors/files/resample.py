"""Stream a file through a sampler."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_resample.errors import BadEventError
from stream_resample.methods import suggestion

from .chunk import FileError, Format, ReadOptions
from .events import EventReader, Events, OnBadRow, open_events
from .held import Rows
from .opening import Location, check_distinct, format_of, open_output
from .output import Converted, Edits, Output, open_writer
from .roles import Roles
from .summary import Summary
from .tables import column_of, common_type, to_json

if TYPE_CHECKING:
    from stream_resample.sample import Batch
    from stream_resample.samplers.base import Sampler

ADDED_COLUMNS = ("index", "weight", "log_odds_shift", "synthetic")


def resample_file(
    sampler: Sampler,
    source: Location,
    destination: Location,
    *,
    label: str,
    weight: str | None = None,
    options: ReadOptions | None = None,
    output_format: Format | None = None,
    rejects: Location | None = None,
    prefix: str = "_",
    on_progress: Callable[[int, float | None], None] | None = None,
) -> Summary:
    """Write what `sampler` keeps or makes of `source`, and flush it. `-` is stdin or stdout.

    A bad row raises `FileError`, or goes to `rejects`. Files appear only if the whole run
    succeeds. `on_progress` gets the rows read so far, and the share of the file if that is known.
    """
    check_distinct(source, destination, rejects)
    if sampler.held_indexes:
        raise FileError("the sampler holds events from before this file; use its clone()")
    named_format = output_format or format_of(destination)
    roles = Roles.of(sampler, label, weight)
    with ExitStack() as stack:
        on_bad_row = stack.enter_context(open_rejects(rejects))
        reader = stack.enter_context(
            open_events(source, roles, options or ReadOptions(), on_bad_row)
        )
        chosen_format = named_format or reader.reader.format
        output = stack.enter_context(open_writer(destination, chosen_format, reader))
        if not sampler.reads_features and not isinstance(output, Converted):
            reader.reader.only = roles.names
        run = _Run(sampler, reader, output, [prefix + name for name in ADDED_COLUMNS])
        for events in reader:
            run.feed(events)
            if on_progress:
                on_progress(reader.rows_read, reader.reader.share_read())
        run.finish()
        _check_meaningful(sampler, reader)
    return Summary.of(sampler, reader, run.rows_written)


def _check_meaningful(sampler: Sampler, reader: EventReader) -> None:
    """Refuse a result that only looks like what was asked for."""
    labels = list(map(str, sampler.counts))
    if len(labels) < 2:
        return
    if sampler.minority and not any(str(label) in labels for label in sampler.minority):
        name = str(sampler.minority[0])
        raise FileError(f"no row has the minority label {name!r}; {suggestion(name, labels)}")
    if sampler.reads_features and not reader.has_features:
        raise FileError(
            "no column can enter a distance, as dates and nested values do not; "
            "flatten them, or use --method random"
        )


@contextmanager
def open_rejects(destination: Location | None) -> Iterator[OnBadRow | None]:
    """Something to call with each bad row, which writes it as a line of JSON."""
    if destination is None:
        yield None
        return
    with open_output(destination) as stream:
        yield lambda bad: stream.writelines([to_json(dataclasses.asdict(bad)).encode(), b"\n"])


class _Run:
    """The sampler sees only typed features. The rows themselves wait here for its verdicts."""

    def __init__(self, sampler: Sampler, reader: EventReader, output: Output, added: list[str]):
        self._sampler = sampler
        self._reader = reader
        self._output = output
        self._added = added
        counts = sampler.counts
        self._next_index = counts.unlabelled + sum(count.seen for count in counts.values())
        self._held: Rows | None = None
        self.rows_written = 0

    def feed(self, events: Events) -> None:
        if clashes := set(self._added) & set(events.rows.cells.column_names):
            raise FileError(
                f"the input already has a column {min(clashes)!r}; name the new columns with "
                "--prefix, and --ignore any that an earlier run added"
            )
        spans = [(0, len(events.labels))]
        while spans:
            start, stop = spans.pop()
            try:
                self._feed_span(events, start, stop)
            except BadEventError as error:
                if error.row is None:
                    raise
                bad = start + error.row
                self._reader.reject(events.bad_row(bad, f"field {error.field!r}: {error.cause}"))
                # In halves, so that many bad rows do not each cost a pass over the whole chunk.
                middle = (bad + 1 + stop) // 2
                spans += [(middle, stop), (bad + 1, middle), (start, bad)]

    def finish(self) -> None:
        if self._held is not None and len(batch := self._sampler.flush()):
            self._write(batch, self._held)

    def _feed_span(self, events: Events, start: int, stop: int) -> None:
        count = stop - start
        if not count and self._held is not None:
            return
        features = events.features.slice(start, count)
        batch = self._sampler.resample_many(
            features,
            events.labels[start:stop],
            None if events.weights is None else events.weights[start:stop],
        )
        rows = Rows(
            np.arange(count) + self._next_index,
            events.positions[start:stop],
            events.rows.cells.slice(start, count),
            features,
            None if events.rows.texts is None else events.rows.texts[start:stop],
        )
        self._next_index += count
        rows = self._held.then(rows) if self._held else rows
        self._write(batch, rows)
        self._held = rows.at(np.array(sorted(self._sampler.held_indexes), np.int64))

    def _write(self, batch: Batch, available: Rows) -> None:
        rows = available.at(batch.index)
        shifts = pa.array(batch.log_odds_shift, mask=np.isnan(batch.log_odds_shift))
        added = pa.table([rows.positions, batch.weight, shifts, batch.synthetic], self._added)
        self._output.write(rows, self._edits(batch, rows), added)
        self.rows_written += len(batch)

    def _edits(self, batch: Batch, parents: Rows) -> Edits:
        """Only values that differ are rewritten, so ids and the rest keep their spelling."""
        if not batch.synthetic.any():
            return {}
        made = batch.X if isinstance(batch.X, pa.Table) else pa.Table.from_pylist(batch.X)
        edits = {}
        for name in set(made.column_names) & set(parents.features.column_names):
            new, old = column_of(made, name), column_of(parents.features, name)
            if new.equals(old) or pa.types.is_nested(new.type):
                continue
            kind = common_type(new.type, old.type)
            differs = pc.not_equal(new.cast(kind, safe=False), old.cast(kind, safe=False))
            changed = pc.and_(differs.fill_null(True), pa.array(batch.synthetic))
            edits[self._reader.column_named.get(name, name)] = pc.if_else(changed, new, None)
        return edits
