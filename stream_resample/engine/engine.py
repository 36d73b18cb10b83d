"""Owns one method's compiled state: makes room, feeds the loop and revises the metric."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stream_resample.engine import shelf
from stream_resample.engine.chance import first_counter
from stream_resample.engine.compiled import entry_point, kernel
from stream_resample.engine.lanes import LANES
from stream_resample.engine.loop import loop_for
from stream_resample.engine.metric import FARTHEST, SURVEY_SIZE, Metric, Survey, place
from stream_resample.engine.plan import Plan
from stream_resample.engine.stream import EMISSION, Found, Inbox, Outbox, Pending, Stream
from stream_resample.engine.structs import Array, enlarged
from stream_resample.engine.tally import new_tally
from stream_resample.features.inference import Use, differ, infer_fields, new_fields

if TYPE_CHECKING:
    from stream_resample.features.reader import Readings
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
        self.block = 1
        self._revision_interval = min(max(options.window, SURVEY_SIZE), 16_384)
        self.next_revision = 1 if plan.neighbours and not finished else 2**62
        self._made_per_event = math.ceil(1 / mix) if plan.synthesises else 0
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

    def reserve(self, classes: int, is_category: list[bool]) -> None:
        """Make room for more classes or fields."""
        stream, plan = self.stream, self.plan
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

    def feed(self, codes: Array, indexes: Array, readings: Readings | None) -> Output:
        """Run any number of events through the loop."""
        inbox, outputs = self.stream.inbox, []
        start = 0
        while start < len(codes):
            until_revision = self.next_revision - self.stream.tally.arrived
            count = min(self.block, len(codes) - start, until_revision)
            block = slice(start, start + count)
            inbox.codes[:count] = codes[block]
            if readings is not None:
                inbox.indexes[:count] = indexes[block]
                inbox.rows[:count, : readings.rows.shape[1]] = readings.rows[block]
                if readings.times is not None:
                    inbox.times[:count] = readings.times[block]
            outputs.append(self.collect(count))
            if count == until_revision:
                self.revise()
            start += count
        return joined(outputs, len(self.stream.fields))

    def drain(self) -> Output:
        """Judge every pending event."""
        tally, outputs = self.stream.tally, []
        while waiting := tally.arrived - tally.judged:
            outputs.append(self.collect(-min(waiting, self.block)))
        return joined(outputs, len(self.stream.fields))

    def collect(self, count: int) -> Output:
        """Run the loop once, and copy out what it emits."""
        outbox = self.stream.outbox
        emitted = self.run(count)
        # Copied as bytes, since NumPy would copy records one member at a time.
        emissions = outbox.emissions[:emitted].view(np.uint8).copy().view(EMISSION)
        return Output(emissions, outbox.made_rows[: outbox.made_count].copy())

    def revise(self) -> None:
        """Fit the metric to the survey. Revisions thin out as the stream goes on."""
        survey, arrived = self.stream.survey, self.stream.tally.arrived
        self.next_revision = arrived + min(max(arrived // 2, 1), self._revision_interval)
        taken, oldest = min(survey.taken, SURVEY_SIZE), survey.taken % SURVEY_SIZE
        self.fit_metric(np.concatenate([survey.rows[oldest:taken], survey.rows[:oldest]]))

    def fit_metric(self, sample: Array, keep_numbers: bool = False) -> None:
        stream, options = self.stream, self.options
        chosen = options.features is not None
        fields = infer_fields(
            sample, stream.fields, scale=options.scale, chosen=chosen, keep_numbers=keep_numbers
        )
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
        emphasis = fields["emphasis"][metric.columns]
        metric.centres = fields["centre"][numbers]
        metric.gains = np.sqrt(emphasis[: len(numbers)]) / fields["spread"][numbers]
        metric.limits = np.minimum(self.plan.clip * np.sqrt(emphasis), FARTHEST)
        metric.mismatch = (_CATEGORY_MISMATCH * emphasis).astype(np.float32)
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
        inbox, outbox = self.stream.inbox, self.stream.outbox
        rows = min(_LONGEST_BLOCK, _BLOCK_BYTES // (8 * width or 1))
        self.block = max(1, rows // max(self._made_per_event, 1))
        inbox.codes = np.zeros(self.block, np.int32)
        inbox.indexes = np.zeros(self.block, np.int64)
        inbox.times = np.full(self.block, math.nan)
        inbox.rows = np.full((self.block, width), math.nan)
        made = self.block * self._made_per_event + self.plan.synthesises
        outbox.emissions = np.zeros(self.block + made, EMISSION)
        outbox.made_rows = np.zeros((made, width))


def joined(outputs: list[Output], width: int) -> Output:
    if len(outputs) == 1:
        return outputs[0]
    emissions = [np.zeros(0, np.uint8), *(output.emissions.view(np.uint8) for output in outputs)]
    made_rows = [np.zeros((0, width)), *(output.made_rows for output in outputs)]
    return Output(np.concatenate(emissions).view(EMISSION), np.concatenate(made_rows))


@kernel
def _place_again(stream: Stream) -> None:
    shelf.place_again(stream.recent, stream.scratch)
    shelf.place_again(stream.stored, stream.scratch)
    pending = stream.pending
    for position in range(stream.tally.judged, stream.tally.arrived):
        slot = position & (len(pending.events) - 1)
        place(stream.metric, pending.rows[slot], pending.points[slot])


def _new_stream(plan: Plan, options: Options, mix: float, finished: int) -> Stream:
    window = finished or options.window
    lookahead = finished or options.lookahead
    ring = 1 << lookahead.bit_length()
    metric = Metric(
        columns=np.zeros(0, np.int64),
        centres=np.zeros(0),
        gains=np.zeros(0),
        limits=np.zeros(0),
        mismatch=np.zeros(0, np.float32),
    )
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
        fills_recent=plan.recent and plan.fills_recent,
        fills_stored=plan.stored and plan.fills_stored,
        finished=bool(finished),
        scores=np.full((window + LANES) * plan.scores, math.nan, np.float32),
        clock=-math.inf,
        counter=first_counter(options.seed),
    )
