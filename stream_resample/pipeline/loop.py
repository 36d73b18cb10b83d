"""The two loops that a method's steps are compiled into: for a stream, and for a data set."""

import functools
import math
from collections.abc import Callable
from typing import Any

from stream_resample.kernels.balance import count_verdict
from stream_resample.kernels.compiled import inlined, kernel
from stream_resample.kernels.context import (
    Context,
    begin_verdict,
    emit,
    own_point,
    own_row,
    pending_slot,
    remember,
    store,
)
from stream_resample.kernels.lanes import copy_row
from stream_resample.kernels.metric import place
from stream_resample.kernels.reservoir import offer
from stream_resample.kernels.structs import Array
from stream_resample.kernels.window import oldest_slot, pop_oldest
from stream_resample.pipeline.rule import Grow, Learn, Score, Side
from stream_resample.selection.roles import count_arrival
from stream_resample.selection.synthesis import make_owed, owe_shortfall


@functools.cache
def online_loop(
    score: Score, select: Callable[..., bool], learn: Learn, scores: Side, grow: Grow | None
) -> Callable[[Context, Any, int], int]:
    """`loop(context, rule, count)` takes `count` events from the inbox, or with a negative count
    judges that many pending ones. It returns the number of events put in the outbox.
    """
    scores_majority, scores_minority = Side.MAJORITY in scores, Side.MINORITY in scores
    synthesises = grow is not None

    def loop(context: Context, rule: Any, count: int) -> int:
        balance = context.balance
        if not context.outbox.gathers:
            context.outbox.count = context.outbox.made_count = 0
        for row in range(abs(count)):
            if count > 0:
                _admit(context, row)
            if count < 0 or balance.arrived - balance.judged > context.lookahead:
                _take_next(context)
                is_scored = scores_minority if context.protected else scores_majority
                value = score(context, rule) if is_scored else math.nan
                kept = select(context, rule, value)
                learn(context, rule, value)
                if kept:
                    emit(context, context.position, context.code)
                count_verdict(balance, context.code, kept)
                if synthesises:
                    owe_shortfall(context, rule)
                    make_owed(context, rule, grow)
        return context.outbox.count

    loop.__name__ = f"loop_{scores.value}"  # cached kernels that differ must differ in name
    return kernel(loop, score, select, learn, *filter(None, [grow]))


@functools.cache
def offline_loop(score: Score, learn: Learn, grow: Grow | None) -> Callable[..., None]:
    """`loop(context, rule, events, rows, scores)` scores events against windows that are full.

    It then makes any synthetic events that are owed.
    """
    synthesises = grow is not None

    def score_rows(context: Context, rule: Any, events: Array, rows: Array, scores: Array) -> None:
        for row in range(len(events)):
            context.pending.events[0] = event = events[row]
            begin_verdict(context, event.position, event.code)
            copy_row(rows[event.position], own_row(context))
            place(context.metric, own_row(context), own_point(context))
            scores[event.position] = value = score(context, rule)
            learn(context, rule, value)
        if synthesises:
            make_owed(context, rule, grow)

    return kernel(score_rows, score, learn, *filter(None, [grow]))


@inlined
def _admit(context: Context, row: int) -> None:
    inbox, pending, balance = context.inbox, context.pending, context.balance
    position = balance.arrived
    slot = pending_slot(context, position)
    event = pending.events[slot]
    event.position, event.code = position, inbox.codes[row]
    if not math.isnan(inbox.times[row]):
        context.clock = inbox.times[row]
    event.index, event.time = inbox.indexes[row], context.clock
    count_arrival(balance, event.code)
    raw, counts = inbox.rows[row], balance.classes[event.code]
    if len(raw):
        is_case = counts.minority and (balance.has_majority or 2 * counts.seen <= balance.arrived)
        offer(context.reservoir, raw, position, event.index, is_case)
    stores = context.fills_stored and counts.minority
    if stores or context.places_majority:
        copy_row(raw, pending.rows[slot])
        place(context.metric, raw, pending.points[slot])
    if context.fills_recent:
        remember(context, position)
    if stores:
        store(context, position)


@inlined
def _take_next(context: Context) -> None:
    """Make the oldest pending event the judged one, and slide the window up to it."""
    event = context.pending.events[pending_slot(context, context.balance.judged)]
    begin_verdict(context, event.position, event.code)
    if len(context.scores):
        context.scores[context.balance.cursor] = math.nan
    recent = context.recent
    if recent.pages_used:
        if context.max_age < math.inf:
            recent.since = event.time - context.max_age
        for code in range(len(recent.queues)):
            if (
                recent.queues[code].size
                and recent.events[oldest_slot(recent, code)].position
                < event.position - context.window
            ):
                pop_oldest(recent, code)
