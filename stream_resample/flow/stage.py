"""One method at work on a stream: events in, its engine's verdicts out as events."""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from stream_resample.engine.engine import Engine, Output
from stream_resample.engine.structs import Array
from stream_resample.features.reader import Reader
from stream_resample.features.readings import Readings, read_table
from stream_resample.features.tables import blended, detached
from stream_resample.flow.held import Held
from stream_resample.flow.output import materialise, rows_at
from stream_resample.sample import Batch, Sample

_EMISSION = struct.Struct("qdddqqq")  # one record of the outbox, read without NumPy's overhead
_read_emission, _EMISSION_SIZE = _EMISSION.unpack_from, _EMISSION.size
_SPARE_SAMPLES = 64


class Stage:
    def __init__(self, engine: Engine, reader: Reader) -> None:
        self.engine, self.reader = engine, reader
        self.held = Held()
        self.tally = engine.stream.tally
        self.measures = engine.plan.neighbours > 0
        self._hint = engine.plan.hint
        self._reads = self.measures or self._hint is not None
        self._timed = reader.options.time is not None
        self._delays = engine.stream.lookahead > 0
        self._holds = self._delays or engine.plan.synthesises
        self.only_counts = not (self._reads or self._holds)
        self._stored = engine.stream.stored
        self._stored_changes = 0
        self._most_samples = _SPARE_SAMPLES
        self.width = 0

    def reserve(self, classes: int) -> None:
        """Catch up with the classes and fields that have been seen."""
        self.width = self.engine.reserve(classes, self.reader)
        inbox, outbox = self.engine.stream.inbox, self.engine.stream.outbox
        # Memory views, since one item of an array takes NumPy several times as long.
        self.codes: Any = inbox.codes.data
        self._indexes: Any = inbox.indexes.data
        self._times: Any = inbox.times.data
        self._row = inbox.rows[0, : self.width].view(np.uint8).data
        self._emissions = outbox.emissions.view(np.uint8).data
        self._made_rows, self.run = outbox.made_rows, self.engine.run

    def push_one(
        self,
        x: Mapping[Any, Any],
        y: Any,
        code: int,
        index: int,
        weight: float,
        probability: float = 1.0,
        shift: float = 0.0,
        parents: tuple[int, ...] = (),
    ) -> Sequence[Sample]:
        """The arguments after `code` are the event's `Sample` fields so far."""
        if self._reads:
            self._write_row(x, y, index)
        self.codes[0] = code
        count = self.run(1)
        samples: Sequence[Sample] = ()
        if count or self._holds:
            samples = self.emitted(count, Sample(x, y, index, weight, probability, shift, parents))
        if self._reads and self.tally.arrived == self.engine.next_revision:
            self.engine.revise()
        return samples

    def emitted(self, count: int, arrival: Sample) -> list[Sample]:
        """The outbox as samples, after the loop has taken one event."""
        held = self.held.samples if self.held.batch is None else self.held.as_samples()
        if self._holds and (self._delays or self._stored.changes != self._stored_changes):
            self._hold(arrival)
        samples, made = [], 0
        for offset in range(0, count * _EMISSION_SIZE, _EMISSION_SIZE):
            position, kept, raised, factor, synthetic, partner, partner_index = _read_emission(
                self._emissions, offset
            )
            sample = held[position].__copy__() if synthetic or self._delays else arrival  # type: ignore[attr-defined]
            if synthetic and self.measures:
                sample.parents = (sample.index, partner_index)
                sample.x = self._blended(sample.x, held.get(partner, sample).x, made)
                made += 1
            elif synthetic:
                sample.parents, sample.x = (sample.index,), sample.x.copy()
            elif self._delays:
                sample.x = sample.x.copy()  # the held one may yet be a parent
            sample.base_weight *= factor
            sample.keep_probability *= kept
            sample.log_odds_shift += raised
            samples.append(sample)
        return samples

    def push_many(self, batch: Batch, codes: Array, readings: Readings | None = None) -> Batch:
        if not len(batch):
            return batch
        if self._hint is not None:
            readings = hinted(self._hint, batch)
        elif not self.measures:
            readings = None
        elif readings is None:
            readings = read_table(self.reader, batch.features)
        first = self.tally.arrived
        if not self._holds:
            output = self.engine.feed(codes, batch.index, readings)
            return materialise(batch, output, self.reader, first)
        earlier = self.engine.held_positions()
        pool = batch.after(self.held.as_batch(earlier))
        return self._release(pool, earlier, first, self.engine.feed(codes, batch.index, readings))

    def drain(self) -> Batch:
        positions = self.engine.held_positions()
        pool = self.held.as_batch(positions)
        return self._release(pool, positions, self.tally.arrived, self.engine.drain())

    def pending(self) -> Batch:
        return self.held.as_batch(np.arange(self.tally.judged, self.tally.arrived))

    def tilt(self, x: Mapping[Any, Any]) -> float:
        """See `Plan.tilt`. Changes no state."""
        if not self.tally.judged:
            return 0.0
        self._row[:] = self.reader.read_one(x, admit=False)
        return self.engine.tilt()

    def _write_row(self, x: Mapping[Any, Any], y: Any, index: int) -> None:
        if self._hint is not None:
            self._row[:] = struct.pack("d", self._hint(x, y))
            return
        time = self.reader.time_of(x) if self._timed else 0.0
        row = self.reader.read_one(x)
        if len(row) != len(self._row):
            self.reserve(len(self.tally.classes))
        self._row[:] = row
        self._indexes[0] = index
        if self._timed:
            self._times[0] = time

    def _hold(self, arrival: Sample) -> None:
        held, self._stored_changes = self.held.samples, self._stored.changes
        held[self.tally.arrived - 1] = msgspec.structs.replace(arrival, x=detached(arrival.x))
        if len(held) > self._most_samples:
            # What this event lets out is still needed, so the sweep keeps one more than the engine.
            self.held.forget_all_but(self.engine.held_positions(), self.tally.judged - 1)
            self._most_samples = 2 * len(held) + _SPARE_SAMPLES

    def _blended(self, first: dict[Any, Any], partner: dict[Any, Any], made: int) -> Any:
        values = self._made_rows[made].tolist()
        return blended(first, partner, values, self.reader.names, self.reader.unblendable)

    def _release(self, pool: Batch, earlier: Array, first: int, output: Output) -> Batch:
        released = materialise(pool, output, self.reader, first, earlier)
        needed = self.engine.held_positions()
        self.held.keep_rows(pool, rows_at(needed, first, earlier), needed)
        self._stored_changes = self._stored.changes
        return released


def hinted(hint: Any, batch: Batch) -> Readings:
    scores = map(hint, batch.features.rows(), batch.labels.rows())
    return Readings(np.fromiter(scores, np.float64).reshape(-1, 1), None)
