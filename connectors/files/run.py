"""Events through a sampler, and what it emits to an output."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_resample.errors import BadEventError
from stream_resample.spelling import canonical_label

from ..bad_events import around_bad_events
from .chunk import FileError
from .events import EventReader
from .output import Edits, Output
from .rows import Events, Rows
from .tables import as_table, column_of, common_type

if TYPE_CHECKING:
    from stream_resample.sample import Batch
    from stream_resample.samplers.base import Sampler

ADDED_COLUMNS = ("index", "weight", "log_odds_shift", "synthetic")


class Run:
    def __init__(self, sampler: Sampler, reader: EventReader, output: Output, prefix: str) -> None:
        self._sampler = sampler
        self._reader = reader
        self._output = output
        self._added = [prefix + name for name in ADDED_COLUMNS]
        self.rows_written = 0

    def feed(self, events: Events) -> None:
        if clashes := set(self._added) & set(events.rows.cells.column_names):
            raise FileError(
                f"the input already has a column {min(clashes)!r}; name the new columns with "
                "--prefix, and --ignore any that an earlier run added"
            )

        def resample(span: range) -> None:
            part = events if len(span) == len(events) else events.take(np.array(span, np.int64))
            features = self._with_named_columns(part.features)
            rows = part.rows.with_features(features) if self._sampler.synthesises else part.rows
            self._write(
                self._sampler.resample_many(features, part.labels, part.weights, originals=rows)
            )

        def reject(row: int, error: BadEventError) -> None:
            self._reader.reject(events.rows.bad_row(row, f"field {error.field!r}: {error.cause}"))

        around_bad_events(len(events), resample, reject)

    def finish(self) -> None:
        if len(batch := self._sampler.flush()):
            self._write(batch)

    def _with_named_columns(self, features: pa.Table) -> pa.Table:
        """The sampler refuses a name that it does not find, and the reader has checked them."""
        for name in self._sampler.field_choice.absent(features.column_names):
            features = features.append_column(str(name), pa.nulls(len(features)))
        return features

    def _write(self, batch: Batch) -> None:
        assert batch.originals is not None
        rows = Rows(batch.originals.native)
        shifts = pa.array(batch.log_odds_shift, mask=np.isnan(batch.log_odds_shift))
        added = pa.table([rows["position"], batch.weight, shifts, batch.synthetic], self._added)
        edits = self._default_labels(rows) | self._changes(batch, rows)
        if joiner := self._reader.joiner:
            name, labels = self._reader.roles.label, joiner.as_column(batch.y)
            column = self._reader.column_named.get(name)
            if column or ("." in name and self._reader.reader.format == "jsonl"):
                edits[column or name] = labels
            else:
                added = added.add_column(0, name, labels)
        self._output.write(rows, edits, added)
        self.rows_written += len(batch)

    def _default_labels(self, rows: Rows) -> Edits:
        if not rows["defaulted"].true_count:
            return {}
        reader, label = self._reader, canonical_label(self._reader.roles.default_label)
        column = reader.column_named.get(reader.roles.label, reader.roles.label)
        return {column: pc.if_else(rows["defaulted"], label, None)}

    def _changes(self, batch: Batch, parents: Rows) -> Edits:
        """Only values that differ are rewritten, so ids and the rest keep their spelling."""
        if not batch.synthetic.any():
            return {}
        made, given, edits = as_table(batch.X), parents.features, {}
        for name in set(made.column_names) & set(given.column_names):
            new, old = column_of(made, name), column_of(given, name)
            if new.equals(old) or pa.types.is_nested(new.type):
                continue
            kind = common_type(new.type, old.type)
            differs = pc.not_equal(new.cast(kind, safe=False), old.cast(kind, safe=False))
            changed = pc.and_(differs.fill_null(True), pa.array(batch.synthetic))
            edits[self._reader.column_named.get(name, name)] = pc.if_else(changed, new, None)
        return edits
