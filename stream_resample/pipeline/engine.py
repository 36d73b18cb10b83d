"""One method on a stream of encoded events: feeds the loop, and revises the metric in between."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from datetime import timedelta

import numpy as np

from stream_resample.durations import duration_seconds
from stream_resample.events.encoder import FeatureEncoder
from stream_resample.events.fields import FieldSample, Leave, differ, infer_fields
from stream_resample.events.matrix import FeatureMatrix
from stream_resample.kernels.compiled import entry_point
from stream_resample.kernels.context import Inbox
from stream_resample.kernels.lanes import LANES
from stream_resample.kernels.reservoir import RESERVOIR_SIZE, new_reservoir, oldest_first, widen
from stream_resample.kernels.structs import Array
from stream_resample.kernels.window import live_slots
from stream_resample.options import Options
from stream_resample.pipeline.loop import online_loop
from stream_resample.pipeline.rule import RuleSpec
from stream_resample.pipeline.workspace import Decisions, Workspace, decisions_in, new_outbox
from stream_resample.selection.strata import Budget

_BLOCK_BYTES = 2**19  # of raw rows that must be copied: they stay in the processor's cache
_LONGEST_BLOCK = 16_384
_NO_TIMES = np.zeros(0)


class Engine(Workspace):
    def __init__(self, spec: RuleSpec, options: Options, budget: Budget) -> None:
        super().__init__(
            spec, options.window, options.minority_window, options.lookahead, options.seed
        )
        self.options, self.budget, context = options, budget, self.context
        context.reservoir = new_reservoir(options.window)
        context.inbox = Inbox(codes=np.zeros(0, np.int32))
        self._bulk_inbox = Inbox()  # points into the arrays of the call in progress
        context.majority_per_minority, context.keep = budget.mix, budget.keep
        context.max_age = duration_seconds(options.max_age) if options.max_age else math.inf
        context.is_in_seconds, context.clock = isinstance(options.max_age, timedelta), -math.inf
        reads = spec.encodes or spec.reads_one_number
        remembered = (options.window + LANES) * spec.select.remembers_scores
        context.scores = np.full(remembered, math.nan, np.float32)
        self.only_counts = not (reads or options.lookahead)
        self.next_revision = 1 if spec.encodes or spec.score_field is not None else 2**62
        self._revision_interval = min(max(options.window, RESERVOIR_SIZE), 16_384)
        self.made_per_event = math.ceil(1 / budget.mix) * (spec.grow is not None)

    @functools.cached_property
    def run(self) -> Callable[[int], int]:
        """The loop, bound to this state."""
        spec = self.spec
        bound = entry_point(online_loop(spec), self.context, spec.rule, 1)
        return functools.partial(bound, int(self.context), int(spec.rule))

    @functools.cached_property
    def log_rate_ratio(self) -> Callable[[], float]:
        bound = entry_point(self.spec.log_rate_ratio, self.context, self.spec.rule)
        return functools.partial(bound, int(self.context), int(self.spec.rule))

    def events_held(self, classes: int) -> int:
        """How many raw rows it has room for."""
        stored = classes * self.options.minority_window * bool(self.spec.stored)
        return (self.recent_room + self.options.lookahead + stored) * self.spec.encodes

    def make_room(self, classes: int, encoder: FeatureEncoder) -> None:
        context = self.context
        self.reserve(classes, classes * context.minority_window, encoder)
        width = len(context.fields)
        widen(context.reservoir, width)
        if len(context.inbox.codes) and context.inbox.rows.shape[1] == width:
            return
        context.outbox = new_outbox(1, self.made_per_event, width, gathers=False)
        self._bulk = new_outbox(0, 0, width, gathers=True)
        context.inbox = Inbox(
            codes=np.zeros(1, np.int32),
            indexes=np.zeros(1, np.int64),
            times=np.full(1, math.nan),
            rows=np.full((1, width), math.nan),
        )

    def feed(self, codes: Array, indexes: Array, matrix: FeatureMatrix | None) -> Decisions:
        """Run any number of events through the loop. The next call overwrites the decisions."""
        context, inbox, start = self.context, self._bulk_inbox, 0
        width = len(context.fields)
        rows, times = matrix or (np.zeros((len(codes), 0)), None)
        is_usable = rows.dtype == np.float64 and rows.flags.c_contiguous and rows.shape[1] == width
        longest = _LONGEST_BLOCK if is_usable else _BLOCK_BYTES // (8 * width + 32) + 1
        with self._gathering(len(codes)):
            while start < len(codes):
                until_revision = self.next_revision - context.balance.arrived
                count = min(longest, len(codes) - start, until_revision)
                block = slice(start, start + count)
                inbox.codes = np.ascontiguousarray(codes[block], np.int32)
                inbox.indexes = np.ascontiguousarray(indexes[block], np.int64)
                inbox.rows = rows[block] if is_usable else _widened(rows[block], width)
                inbox.times = _NO_TIMES if times is None else times[block].astype(np.float64)
                self.run(count)
                if count == until_revision:
                    self.revise()
                start += count
        return decisions_in(self._bulk)

    def drain(self) -> Decisions:
        """Judge every pending event."""
        waiting = self.context.balance.arrived - self.context.balance.judged
        with self._gathering(waiting):
            self.run(-waiting)
        return decisions_in(self._bulk)

    def revise(self) -> None:
        """Fit the metric to the reservoir. Revisions thin out, the more so if nothing changes."""
        context, rule, is_settled = self.context, self.spec.rule, False
        if not rule.is_current(context):
            fields = self.inferred_fields()
            if (revised := rule.revise(context, fields)) is not None:
                self.use_fields(revised)
            elif differ(context.fields, fields):
                self.use_fields(fields)
            else:
                is_settled = not rule.is_refitted
            rule.revised(context)
        arrived, longest = context.balance.arrived, self._revision_interval * (1 + 2 * is_settled)
        self.next_revision = arrived + min(max(arrived // self.spec.revision_pace, 1), longest)

    def inferred_fields(self) -> Array:
        reservoir = self.context.reservoir
        events, cases, controls = reservoir.events, reservoir.cases, reservoir.controls
        sample = FieldSample(
            oldest_first(events.rows, events.taken),
            oldest_first(reservoir.is_case, events.taken),
            cases.rows[: cases.taken],
            controls.rows[: controls.taken],
        )
        synthesises = self.spec.grow is not None
        return infer_fields(sample, self.context.fields, self.options.scale, Leave.ALL, synthesises)

    def held_positions(self) -> Array:
        """The events that may still be emitted, or be a synthetic event's parent, in order."""
        balance, stored = self.context.balance, self.context.stored
        pending = np.arange(balance.judged, balance.arrived)
        if self.spec.grow is None:
            return pending
        parents = stored.events["position"][live_slots(stored)]
        return np.concatenate([parents[parents < balance.judged], pending])

    @contextlib.contextmanager
    def _gathering(self, real: int) -> Iterator[None]:
        """Send the loop's output to one large outbox, which is reused while its size suits."""
        context, made = self.context, real * self.made_per_event
        single = context.inbox, context.outbox
        room, made_room = len(self._bulk.emissions), len(self._bulk.made_rows)
        if not real + made < room <= max(4 * (real + made), _LONGEST_BLOCK) or made >= made_room:
            self._bulk = new_outbox(real, made, len(context.fields), gathers=True)
        self._bulk.count = self._bulk.made_count = 0
        try:
            context.inbox, context.outbox = self._bulk_inbox, self._bulk
            yield
        finally:
            context.inbox, context.outbox, self._bulk_inbox = *single, Inbox()


def _widened(rows: Array, width: int) -> Array:
    wide = np.empty((len(rows), width))
    wide[:, : rows.shape[1]], wide[:, rows.shape[1] :] = rows, math.nan
    return wide
