"""Everything that a method's rule can see: the event being judged and the windows around it."""

import math
from typing import Annotated

import numpy as np

from stream_resample.engine.chance import unit_interval
from stream_resample.engine.compiled import expanded, inlined
from stream_resample.engine.metric import FIELD, Metric, Points, Survey
from stream_resample.engine.shelf import Events, Shelf, pop_oldest, push
from stream_resample.engine.structs import (
    Array,
    Codes,
    Floats,
    Ints,
    Rows,
    Singles,
    Struct,
    struct,
)
from stream_resample.engine.tally import Tally

# One output event. A synthetic one has its first parent's position.
EMISSION = np.dtype(
    [
        ("position", "i8"),
        ("keep_probability", "f8"),
        ("shift", "f8"),
        ("class_weight", "f8"),
        ("synthetic", "i8"),
        ("partner_position", "i8"),
        ("partner_index", "i8"),
    ],
    align=True,
)


@struct
class Inbox(Struct):
    """Events on their way in. A single event and a block of them enter the same way."""

    codes: Codes
    indexes: Ints
    times: Floats
    rows: Rows


@struct
class Outbox(Struct):
    emissions: Annotated[Array, EMISSION, 1]
    count: int
    made_rows: Rows  # a row for each synthetic event; NaN where it copies its first parent
    made_count: int
    gathers: bool  # over several runs of the loop, where otherwise each starts afresh


@struct
class Pending(Struct):
    """A ring of the events that wait for their verdict. Its length is a power of two."""

    events: Events
    rows: Rows
    points: Points


@struct
class Found(Struct):
    """A query's answer, nearest first."""

    squared: Singles
    slots: Ints
    count: int


@struct
class Stream(Struct):
    tally: Tally
    metric: Metric
    survey: Survey
    inbox: Inbox
    outbox: Outbox
    pending: Pending
    recent: Shelf  # the plain window
    stored: Shelf  # the last `minority_window` events of each minority class
    found: Found
    scratch: Singles  # a point
    fields: Annotated[Array, FIELD, 1]

    window: int
    minority_window: int
    lookahead: int
    max_age: float
    majority_per_minority: float
    places_majority: bool  # False if only stored events need a point
    fills_recent: bool
    fills_stored: bool
    finished: bool  # judging a whole data set, where selection waits for all the scores

    # The event being judged, and what its rule says about it.
    code: int
    position: int
    protected: bool
    keep_probability: float
    shift: float
    class_weight: float

    scores: Singles  # a ring beside `tally.recent_codes`
    clock: float  # the last time given, which an event without one takes
    counter: int  # the random generator
    owed: float  # synthetic events that are due
    fallbacks: int
    # The oldest witness of any cached reach, and the roles that the cache was filled under.
    oldest_witness: int
    earliest_witness: float
    witnessed_roles: int


@inlined
def pending_slot(stream: Stream, position: int) -> int:
    return position & (len(stream.pending.events) - 1)


@expanded
def own_point(stream: Stream) -> Array:
    point: Array = stream.pending.points[pending_slot(stream, stream.position)]
    return point


@expanded
def own_row(stream: Stream) -> Array:
    row: Array = stream.pending.rows[pending_slot(stream, stream.position)]
    return row


@inlined
def uniform(stream: Stream) -> float:
    stream.counter += 1
    return unit_interval(stream.counter)


@inlined
def remember(stream: Stream, position: int) -> None:
    """Put a pending event in the plain window."""
    pending, slot = stream.pending, pending_slot(stream, position)
    push(stream.recent, pending.events[slot], pending.rows[slot], pending.points[slot])


@inlined
def store(stream: Stream, position: int) -> int:
    """Put a pending event among the stored, pushing out its class's oldest. Returns its slot."""
    pending, slot, stored = stream.pending, pending_slot(stream, position), stream.stored
    event = pending.events[slot]
    if stored.queues[event.code].size == stream.minority_window:
        pop_oldest(stored, event.code)
    slot = push(stored, event, pending.rows[slot], pending.points[slot])
    for note in range(stored.notes.shape[1]):
        stored.notes[slot, note] = math.nan
    return slot
