"""The one loop that every method runs in, for one event or a block of them."""

import functools
import math
from collections.abc import Callable
from typing import Any

from stream_resample.engine.compiled import inlined, kernel
from stream_resample.engine.lanes import copy_row
from stream_resample.engine.metric import offer, place
from stream_resample.engine.shelf import NONE, oldest_slot, pop_oldest
from stream_resample.engine.stream import Stream, pending_slot, remember, store
from stream_resample.engine.tally import count_arrival, count_verdict, review_roles

Judge = Callable[[Stream, Any], bool]
Make = Callable[[Stream, Any], None]
Loop = Callable[[Stream, Any, int], int]


@inlined
def make_nothing(stream: Stream, rule: Any) -> None:
    """What an under-sampler adds."""


@functools.cache
def loop_for(judge: Judge, make: Make) -> Loop:
    """Compile the loop around a method's rule.

    `loop(stream, rule, count)` takes `count` events from the inbox, or with a negative count
    judges that many pending ones. It returns the number of events put in the outbox.
    """

    def loop(stream: Stream, rule: Any, count: int) -> int:
        tally = stream.tally
        if not stream.outbox.gathers:
            stream.outbox.count = stream.outbox.made_count = 0
        for row in range(abs(count)):
            if count > 0:
                _admit(stream, row)
            if count < 0 or tally.arrived - tally.judged > stream.lookahead:
                _take_next(stream)
                kept = judge(stream, rule)
                if kept:
                    emit(stream, stream.position)
                count_verdict(tally, stream.code, kept)
                make(stream, rule)
            if count > 0:
                review_roles(tally)
        if count == 0:
            make(stream, rule)
        return stream.outbox.count

    loop.__name__ = f"{judge.__module__}.{judge.__name__}"
    return kernel(loop)


@inlined
def emit(stream: Stream, position: int) -> Any:
    emission = stream.outbox.emissions[stream.outbox.count]
    stream.outbox.count += 1
    emission.position = position
    emission.keep_probability = stream.keep_probability
    emission.shift = stream.shift
    emission.class_weight = stream.class_weight
    emission.synthetic = False
    emission.partner_position = emission.partner_index = NONE
    return emission


@inlined
def _admit(stream: Stream, row: int) -> None:
    inbox, pending, position = stream.inbox, stream.pending, stream.tally.arrived
    slot = pending_slot(stream, position)
    event = pending.events[slot]
    event.position, event.code = position, inbox.codes[row]
    if not math.isnan(inbox.times[row]):
        stream.clock = inbox.times[row]
    event.index, event.time = inbox.indexes[row], stream.clock
    count_arrival(stream.tally, event.code)
    raw = inbox.rows[row]
    if len(raw) and not stream.finished:
        offer(stream.survey, raw, position)
    stores = stream.fills_stored and stream.tally.classes[event.code].minority
    if stores or stream.places_majority:
        copy_row(raw, pending.rows[slot])
        place(stream.metric, raw, pending.points[slot])
    if stream.fills_recent:
        remember(stream, position)
    if stores:
        store(stream, position)


@inlined
def _take_next(stream: Stream) -> None:
    """Make the oldest pending event the judged one, and slide the window up to it."""
    event = stream.pending.events[pending_slot(stream, stream.tally.judged)]
    stream.position, stream.code = event.position, event.code
    stream.protected = stream.tally.classes[event.code].minority
    stream.keep_probability, stream.shift, stream.class_weight = 1.0, math.nan, 1.0
    if len(stream.scores):
        stream.scores[stream.tally.cursor] = math.nan
    recent = stream.recent
    if recent.pages_used:
        if stream.max_age < math.inf:
            recent.since = event.time - stream.max_age
        for code in range(len(recent.queues)):
            if (
                recent.queues[code].size
                and recent.events[oldest_slot(recent, code)].position
                < event.position - stream.window
            ):
                pop_oldest(recent, code)
