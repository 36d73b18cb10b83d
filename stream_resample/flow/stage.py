"""One method at work on a stream: events in, its engine's verdicts out as events."""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stream_resample.engine.engine import Engine, Output
from stream_resample.engine.shelf import NONE
from stream_resample.engine.structs import Array
from stream_resample.features.reader import Reader, Readings
from stream_resample.features.tables import Changes, blended, detached
from stream_resample.flow.held import Held
from stream_resample.sample import Batch, Sample

_EMISSION = struct.Struct("qdddqqq")  # one record of the outbox, read without NumPy's overhead
_read_emission = _EMISSION.unpack_from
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
        self._stored = engine.stream.stored
        self._stored_changes = 0
        self._most_samples = _SPARE_SAMPLES
        self.width = 0

    def reserve(self, classes: int) -> None:
        """Catch up with the classes and fields that have been seen."""
        names = self.reader.names if self.measures else [None] * self._reads
        self.engine.reserve(classes, [name in self.reader.categories for name in names])
        self.width = len(names)
        inbox, outbox = self.engine.stream.inbox, self.engine.stream.outbox
        self._codes, self._indexes, self._times = map(
            memoryview, (inbox.codes, inbox.indexes, inbox.times)
        )
        self._row = memoryview(inbox.rows[0, : len(names)].view(np.uint8))
        self._emissions = memoryview(outbox.emissions.view(np.uint8))
        self._run = self.engine.run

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
        self._codes[0] = code
        count = self._run(1)
        if self._holds:
            arrival = Sample(x, y, index, weight, probability, shift, parents)
            samples: Sequence[Sample] = self._emit_held(arrival, count)
        elif count:
            _, kept, raised, factor, _, _, _ = _read_emission(self._emissions)
            samples = [
                Sample(x, y, index, weight * factor, probability * kept, shift + raised, parents)
            ]
        else:
            samples = ()
        if self._reads and self.tally.arrived == self.engine.next_revision:
            self.engine.revise()
        return samples

    def push_many(self, batch: Batch, codes: Array, readings: Readings | None = None) -> Batch:
        if not len(batch):
            return batch
        if self._hint is not None:
            readings = hinted(self._hint, batch)
        elif not self.measures:
            readings = None
        elif readings is None:
            readings = self.reader.read_many(batch.features)
        first = self.tally.arrived
        if not self._holds:
            output = self.engine.feed(codes, batch.index, readings)
            return materialise(batch, first, output, self.reader)
        earlier = self.engine.held_positions()
        pool = batch.after(self.held.as_batch(earlier))
        positions = np.concatenate([earlier, np.arange(first, first + len(batch))])
        return self._release(pool, positions, self.engine.feed(codes, batch.index, readings))

    def drain(self) -> Batch:
        positions = self.engine.held_positions()
        pool = self.held.as_batch(positions)
        return self._release(pool, positions, self.engine.drain())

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

    def _emit_held(self, arrival: Sample, count: int) -> list[Sample]:
        held = self.held.as_samples()
        if self._delays or self._stored.changes != self._stored_changes:
            self._stored_changes = self._stored.changes
            copy = held[self.tally.arrived - 1] = arrival.__copy__()  # type: ignore[attr-defined]
            copy.x = detached(arrival.x)
        samples, made = [], 0
        for row in range(count):
            position, kept, raised, factor, synthetic, partner, partner_index = _read_emission(
                self._emissions, row * _EMISSION.size
            )
            source = held[position] if synthetic or self._delays else arrival
            x, parents = source.x, source.parents
            if synthetic:
                parents = (
                    (source.index,) if partner_index == NONE else (source.index, partner_index)
                )
                x = self._made_event(x, held.get(partner, source).x, made)
                made += 1
            elif self._delays and self.engine.plan.synthesises:
                x = detached(x)
            samples.append(
                Sample(
                    x,
                    source.y,
                    source.index,
                    source.base_weight * factor,
                    source.keep_probability * kept,
                    source.log_odds_shift + raised,
                    parents,
                )
            )
        if len(held) > self._most_samples:
            self.held.keep_samples(self.engine.held_positions())
            self._most_samples = 2 * len(self.held.samples) + _SPARE_SAMPLES
        return samples

    def _made_event(self, first: dict[Any, Any], partner: dict[Any, Any], made: int) -> Any:
        if not self.measures:
            return first.copy()
        values = self.engine.stream.outbox.made_rows[made].tolist()
        return blended(first, partner, values, self.reader.names, self.reader.unblendable)

    def _release(self, pool: Batch, positions: Array, output: Output) -> Batch:
        released = materialise(pool, positions, output, self.reader)
        self.held.keep_rows(pool, positions, self.engine.held_positions())
        self._stored_changes = self._stored.changes
        return released


def hinted(hint: Any, batch: Batch) -> Readings:
    scores = map(hint, batch.features.rows(), batch.labels.rows())
    return Readings(np.fromiter(scores, np.float64).reshape(-1, 1), None)


def materialise(pool: Batch, positions: Array | int, output: Output, reader: Reader) -> Batch:
    """The events that an engine emitted. `positions` are those of the pool's rows, or its first."""
    emissions = output.emissions
    rows = _rows_at(positions, emissions["position"])
    if not len(output.made_rows):
        batch = pool.take(rows)
    else:
        where = np.flatnonzero(emissions["synthetic"])
        names = reader.names if output.made_rows.shape[1] else []
        partners = emissions["partner_position"][where]
        changes = Changes(
            where, output.made_rows, names, reader.unblendable, _rows_at(positions, partners)
        )
        batch = pool.take(rows, pool.features.synthesised(rows, changes))
        batch.parents[where, 0] = batch.index[where]
        batch.parents[where, 1] = emissions["partner_index"][where]
    return dataclasses.replace(
        batch,
        base_weight=batch.base_weight * emissions["class_weight"],
        keep_probability=batch.keep_probability * emissions["keep_probability"],
        log_odds_shift=batch.log_odds_shift + emissions["shift"],
    )


def _rows_at(positions: Array | int, wanted: Array) -> Array:
    if isinstance(positions, int):
        return np.maximum(wanted - positions, 0)
    return np.searchsorted(positions, wanted)
