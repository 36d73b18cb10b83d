"""Owns the memory that a method's compiled steps work in, and the metric that they measure by."""

import math
from typing import NamedTuple

import numpy as np

from stream_resample.errors import LimitError
from stream_resample.events.encoder import MAX_BYTES, FeatureEncoder
from stream_resample.events.fields import Use, declared_fields, new_fields
from stream_resample.kernels import window as windows
from stream_resample.kernels.balance import new_balance
from stream_resample.kernels.chance import first_counter
from stream_resample.kernels.compiled import kernel
from stream_resample.kernels.context import (
    EMISSION,
    Context,
    Outbox,
    Pending,
    new_found,
    pending_slot,
)
from stream_resample.kernels.metric import FARTHEST, Blend, Metric, place
from stream_resample.kernels.structs import Array, enlarged
from stream_resample.pipeline.rule import RuleSpec

_CATEGORY_MISMATCH = 2.0  # as for one-hot columns, and for a standardised number on average


class Decisions(NamedTuple):
    """What to put out, by position. See `Outbox`."""

    emissions: Array
    made_rows: Array

    def split(self) -> tuple["Decisions", "Decisions"]:
        """The kept and the dropped. An event that no coin dropped never had a chance."""
        is_dropped = self.emissions["dropped"] != 0
        dropped = self.emissions[is_dropped]
        dropped["keep_probability"][dropped["keep_probability"] == 1] = 0
        dropped["shift"] = math.nan
        kept = Decisions(self.emissions[~is_dropped], self.made_rows)
        return kept, Decisions(dropped, self.made_rows[:0])


class Workspace:
    def __init__(
        self, spec: RuleSpec, window: int, minority_window: int, lookahead: int, seed: int | None
    ) -> None:
        self.spec = spec
        ring, answers = 1 << lookahead.bit_length(), max(spec.neighbours, 1)
        metric = Metric(columns=np.zeros(0, np.int64))
        self.context = Context(
            balance=new_balance(window),
            metric=metric,
            pending=Pending(
                events=np.zeros(ring, windows.EVENT),
                rows=np.zeros((ring, 0)),
                points=np.zeros((ring, 0), np.float32),
            ),
            recent=windows.new_window(metric),
            stored=windows.new_window(metric),
            found=new_found(answers),
            scratch=np.zeros(0, np.float32),
            fields=new_fields(0),
            window=window,
            minority_window=minority_window,
            lookahead=lookahead,
            counter=first_counter(seed),
        )
        self.recent_room = (window + lookahead + 2) * bool(spec.recent)
        self.stored_room = self.width = 0

    def reserve(self, classes: int, stored: int, encoder: FeatureEncoder) -> None:
        """Make room for more classes, stored events or fields."""
        context, spec = self.context, self.spec
        known = declared_fields(encoder) if spec.encodes else new_fields(0)
        self.width = len(known) + spec.reads_one_number
        width = len(context.fields)
        if self.width > width:
            width = max(self.width, width + width // 2)
        context.balance.classes = enlarged(context.balance.classes, (classes,))
        context.fields = enlarged(context.fields, (width,))
        for member in ("named", "declared_category", "time"):
            context.fields[member][: len(known)] = known[member]
        self.stored_room = stored * bool(spec.stored)
        windows.reserve(context.recent, self.recent_room, classes, width, 0)
        windows.reserve(context.stored, self.stored_room, classes, width, spec.rule.notes(width))
        pending = context.pending
        pending.rows = enlarged(
            pending.rows, (0, width), math.nan if context.balance.arrived else 0
        )
        pending.points = enlarged(pending.points, (0, width))
        context.scratch = enlarged(context.scratch, (width,))
        spec.rule.resize(context)

    def use_fields(self, fields: Array) -> None:
        context, metric = self.context, self.context.metric
        # Axes are sorted by the fields' values, so that neither their names nor their order in an
        # event changes how a sum rounds.
        columns = np.argsort(fields["order"], kind="stable")
        use = fields["use"][columns]
        numbers = columns[use == Use.NUMBER.value]
        categories = columns[(use == Use.CATEGORY.value) | (use == Use.CONSTANT.value)]
        metric.columns = np.concatenate([numbers, categories])
        metric.numbers = len(numbers)
        metric.leans = fields["lean"][numbers]
        metric.mismatch = (_CATEGORY_MISMATCH * fields["emphasis"][metric.columns]).astype("f4")
        weights = np.sqrt(fields["emphasis"])
        metric.centres = fields["centre"].copy()
        metric.gains = weights / np.where(
            fields["use"] == Use.NUMBER.value, fields["spread"], math.inf
        )
        metric.limits = min(self.spec.clip, FARTHEST) * weights
        metric.scaled = np.zeros(len(fields), np.float32)
        blends = np.where(fields["whole"], Blend.ROUNDED, Blend.BETWEEN)
        blends[fields["category"] | fields["time"]] = Blend.NEARER
        metric.blends = np.zeros(len(fields), np.int64)
        metric.blends[metric.columns] = blends[metric.columns]
        metric.jumps = np.where(fields["jump"], fields["jump"], math.inf)
        _place_again(context)
        context.fields = fields  # last, so that a revision that was interrupted is done again


def check_synthetic(made: int, real: int, width: int) -> None:
    """Refuse a call that could make far more events than it was given, and than fit."""
    needed = made * (2 * EMISSION.itemsize + 16 * width)  # the decisions, and then the batch
    if made > real and needed > MAX_BYTES:
        raise LimitError(
            f"{made:,} synthetic events from {real:,} real ones need {needed / 2**30:.0f} GiB, and "
            f"the limit is {MAX_BYTES // 2**30}; raise `majority_per_minority`, or pass fewer "
            "events at a time"
        )


def new_outbox(real: int, made: int, width: int, gathers: bool) -> Outbox:
    made += 1  # a fraction of an event may be owed from before
    emissions, made_rows = np.empty(real + made, EMISSION), np.empty((made, width))
    return Outbox(emissions=emissions, made_rows=made_rows, gathers=gathers)


def decisions_in(outbox: Outbox) -> Decisions:
    return Decisions(outbox.emissions[: outbox.count], outbox.made_rows[: outbox.made_count])


@kernel
def _place_again(context: Context) -> None:
    windows.place_again(context.recent, context.scratch)
    windows.place_again(context.stored, context.scratch)
    pending = context.pending
    for position in range(context.balance.judged, context.balance.arrived):
        slot = pending_slot(context, position)
        place(context.metric, pending.rows[slot], pending.points[slot])
