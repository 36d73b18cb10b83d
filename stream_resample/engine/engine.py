"""Owns one method's compiled state: makes room, feeds the loop and revises the metric."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_resample.engine import shelf
from stream_resample.engine.chance import first_counter
from stream_resample.engine.compiled import entry_point, kernel
from stream_resample.engine.lanes import LANES
from stream_resample.engine.loop import loop_for
from stream_resample.engine.metric import FARTHEST, SURVEY_SIZE, Blend, Metric, Survey, place
from stream_resample.engine.plan import Plan
from stream_resample.engine.stream import (
    EMISSION,
    Found,
    Inbox,
    Outbox,
    Pending,
    Stream,
    pending_slot,
)
from stream_resample.engine.structs import Array, enlarged
from stream_resample.engine.tally import new_tally
from stream_resample.features.inference import Leave, Use, differ, infer_fields, new_fields

if TYPE_CHECKING:
    from stream_resample.features.reader import Reader
    from stream_resample.features.readings import Readings
    from stream_resample.samplers.options import Options

_CATEGORY_MISMATCH = 2.0  # as for one-hot columns, and for a standardised number on average
_BLOCK_BYTES = 2**18  # of raw rows: a block stays in the processor's cache
_LONGEST_BLOCK = 16_384


class Output(NamedTuple):
    emissions: Array
    made_rows: Array


class Engine:
    def __init__(self, plan: Plan, options: Options, mix: float, finished: int = 0) -> None:
        """`finished` is the length of a whole data set, to be judged with no windows."""
        self.plan, self.options = plan, options
        self.stream = stream = _new_stream(plan, options, mix, finished)
        self.loop = loop_for(plan.judge, plan.make)
        self._revision_interval = min(max(options.window, SURVEY_SIZE), 16_384)
        self.next_revision = 1 if plan.neighbours and not finished else 2**62
        self._made_per_event = math.ceil(1 / mix) * (plan.synthesises and not finished)
        self.recent_room = (finished or stream.window + stream.lookahead + 2) * plan.recent
        self._finished = finished
        self.events_held = (self.recent_room + stream.lookahead) * bool(plan.neighbours)

    @functools.cached_property
    def run(self) -> Callable[[int], int]:
        """The loop, bound to this state."""
        stream, rule = self.stream, self.plan.rule
        return functools.partial(entry_point(self.loop, stream, rule, 1), int(stream), int(rule))

    @functools.cached_property
    def tilt(self) -> Callable[[], float]:
        stream, rule = self.stream, self.plan.rule
        return functools.partial(entry_point(self.plan.tilt, stream, rule), int(stream), int(rule))

    def reserve(self, classes: int, reader: Reader) -> int:
        """Make room for more classes or fields. Returns how many values an event brings."""
        stream, plan = self.stream, self.plan
        names = reader.names if plan.neighbours else [None] * (plan.hint is not None)
        is_category = [name in reader.categories for name in names]
        width = len(stream.fields)
        if len(is_category) > width:
            width = max(len(is_category), width + width // 2)
        stream.tally.classes = enlarged(stream.tally.classes, (classes,))
        stream.fields = enlarged(stream.fields, (width,))
        stream.fields["category"][: len(is_category)] = is_category
        self.stored_room = (self._finished or classes * stream.minority_window) * plan.stored
        shelf.reserve(stream.recent, self.recent_room, classes, width, 0)
        shelf.reserve(stream.stored, self.stored_room, classes, width, plan.notes(width))
        pending = stream.pending
        pending.rows = enlarged(pending.rows, (0, width), math.nan if stream.tally.arrived else 0)
        pending.points = enlarged(pending.points, (0, width))
        stream.survey.rows = enlarged(stream.survey.rows, (0, width), math.nan)
        stream.scratch = enlarged(stream.scratch, (width,))
        if not len(stream.inbox.codes) or stream.inbox.rows.shape[1] != width:
            self._new_boxes(width)
        plan.resize(stream, plan.rule)
        return len(names)

    def feed(self, codes: Array, indexes: Array, readings: Readings | None) -> Output:
        """Run any number of events through the loop. The next call overwrites the output."""
        inbox, start = self.stream.inbox, 0
        with self._gathering(len(codes), len(codes) * self._made_per_event):
            while start < len(codes):
                until_revision = self.next_revision - self.stream.tally.arrived
                count = min(len(inbox.codes), len(codes) - start, until_revision)
                block = slice(start, start + count)
                inbox.codes[:count] = codes[block]
                if readings is not None:
                    inbox.indexes[:count] = indexes[block]
                    inbox.rows[:count, : readings.rows.shape[1]] = readings.rows[block]
                    if readings.times is not None:
                        inbox.times[:count] = readings.times[block]
                self.run(count)
                if count == until_revision:
                    self.revise()
                start += count
        return self._gathered()

    def drain(self) -> Output:
        """Judge every pending event."""
        waiting = self.stream.tally.arrived - self.stream.tally.judged
        with self._gathering(waiting, waiting * self._made_per_event):
            self.run(-waiting)
        return self._gathered()

    def synthesise(self, counts: list[int]) -> Output:
        """Make so many events of each class, for a finished data set."""
        with self._gathering(0, sum(counts)):
            for code, count in enumerate(counts):
                self.plan.rule.only_class, self.stream.owed = code, count
                self.stream.stored.changes += 1
                self.run(0)
        return self._gathered()

    def revise(self) -> None:
        """Fit the metric to the survey. Revisions thin out as the stream goes on."""
        survey, arrived = self.stream.survey, self.stream.tally.arrived
        self.next_revision = arrived + min(max(arrived // 2, 1), self._revision_interval)
        taken, oldest = min(survey.taken, SURVEY_SIZE), survey.taken % SURVEY_SIZE
        self.fit_metric(np.concatenate([survey.rows[oldest:taken], survey.rows[:oldest]]))

    def fit_metric(self, sample: Array, leave: Leave = Leave.ALL) -> None:
        stream, options = self.stream, self.options
        leave = Leave.NONE if options.features else leave
        fields = infer_fields(sample, stream.fields, options.scale, leave)
        if (revised := self.plan.revise(stream, fields)) is not None:
            self.use_fields(revised)
        elif differ(stream.fields, fields):
            self.use_fields(fields)
        self.plan.revised(stream)

    def use_fields(self, fields: Array) -> None:
        stream, metric = self.stream, self.stream.metric
        stream.fields = fields
        # Axes are sorted by the fields' values, so that neither their names nor their order in an
        # event changes how a sum rounds.
        columns = np.argsort(fields["order"], kind="stable")
        use = fields["use"][columns]
        numbers = columns[use == Use.NUMBER]
        categories = columns[(use == Use.CATEGORY) | (use == Use.CONSTANT)]
        metric.columns = np.concatenate([numbers, categories])
        metric.numbers = len(numbers)
        metric.leans = fields["lean"][numbers]
        metric.mismatch = (_CATEGORY_MISMATCH * fields["emphasis"][metric.columns]).astype("f4")
        weights = np.sqrt(fields["emphasis"])
        metric.centres = fields["centre"].copy()
        metric.gains = weights / np.where(fields["use"] == Use.NUMBER, fields["spread"], math.inf)
        metric.limits = min(self.plan.clip, FARTHEST) * weights
        metric.scaled = np.zeros(len(fields), np.float32)
        blends = np.where(fields["whole"], Blend.ROUNDED, Blend.BETWEEN)
        metric.blends = np.zeros(len(fields), np.int64)
        metric.blends[metric.columns] = np.where(fields["category"], Blend.NEARER, blends)[
            metric.columns
        ]
        _place_again(stream)

    def held_positions(self) -> Array:
        """The events that may still be emitted, or be a synthetic event's parent, in order."""
        tally, stored = self.stream.tally, self.stream.stored
        pending = np.arange(tally.judged, tally.arrived)
        if not self.plan.synthesises:
            return pending
        parents = stored.events["position"][shelf.live_slots(stored)]
        return np.concatenate([parents[parents < tally.judged], pending])

    def _new_boxes(self, width: int) -> None:
        block = max(1, min(_LONGEST_BLOCK, _BLOCK_BYTES // (8 * width or 1)))
        self.stream.inbox = Inbox(
            codes=np.zeros(block, np.int32),
            indexes=np.zeros(block, np.int64),
            times=np.full(block, math.nan),
            rows=np.full((block, width), math.nan),
        )
        self.stream.outbox = _new_outbox(1, self._made_per_event, width, gathers=False)
        self._bulk = _new_outbox(0, 0, width, gathers=True)

    @contextlib.contextmanager
    def _gathering(self, real: int, made: int) -> Iterator[None]:
        """Send the loop's output to one large outbox, which is reused while its size suits."""
        stream, single = self.stream, self.stream.outbox
        room, made_room = len(self._bulk.emissions), len(self._bulk.made_rows)
        if not real + made < room <= max(4 * (real + made), _LONGEST_BLOCK) or made >= made_room:
            self._bulk = _new_outbox(real, made, len(stream.fields), gathers=True)
        self._bulk.count = self._bulk.made_count = 0
        stream.outbox = self._bulk
        try:
            yield
        finally:
            stream.outbox = single

    def _gathered(self) -> Output:
        bulk = self._bulk
        return Output(bulk.emissions[: bulk.count], bulk.made_rows[: bulk.made_count])


def _new_outbox(real: int, made: int, width: int, gathers: bool) -> Outbox:
    made += 1  # a fraction of an event may be owed from before
    emissions, made_rows = np.empty(real + made, EMISSION), np.empty((made, width))
    return Outbox(emissions=emissions, made_rows=made_rows, gathers=gathers)


@kernel
def _place_again(stream: Stream) -> None:
    shelf.place_again(stream.recent, stream.scratch)
    shelf.place_again(stream.stored, stream.scratch)
    pending = stream.pending
    for position in range(stream.tally.judged, stream.tally.arrived):
        slot = pending_slot(stream, position)
        place(stream.metric, pending.rows[slot], pending.points[slot])


def _new_stream(plan: Plan, options: Options, mix: float, finished: int) -> Stream:
    window = finished or options.window
    lookahead = finished or options.lookahead
    ring = 1 << lookahead.bit_length()
    metric = Metric(columns=np.zeros(0, np.int64))
    answers = max(plan.neighbours, 1)
    return Stream(
        tally=new_tally(window),
        metric=metric,
        survey=Survey(rows=np.zeros((SURVEY_SIZE, 0)), stride=math.ceil(window / SURVEY_SIZE)),
        inbox=Inbox(codes=np.zeros(0, np.int32)),
        outbox=Outbox(),
        pending=Pending(
            events=np.zeros(ring, shelf.EVENT),
            rows=np.zeros((ring, 0)),
            points=np.zeros((ring, 0), np.float32),
        ),
        recent=shelf.new_shelf(metric),
        stored=shelf.new_shelf(metric),
        found=Found(squared=np.zeros(answers, np.float32), slots=np.zeros(answers, np.int64)),
        scratch=np.zeros(0, np.float32),
        fields=new_fields(0),
        window=window,
        minority_window=finished or options.minority_window,
        lookahead=lookahead,
        max_age=math.inf if finished or options.max_age is None else options.max_age,
        majority_per_minority=mix,
        places_majority=plan.recent
        or (not plan.synthesises and bool(plan.neighbours or plan.hint)),
        fills_recent=plan.recent and plan.fills_recent,
        fills_stored=plan.stored and plan.fills_stored,
        finished=bool(finished),
        scores=np.full((window + LANES) * plan.scores, math.nan, np.float32),
        clock=-math.inf,
        counter=first_counter(options.seed),
    )
