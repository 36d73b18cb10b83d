"""A buffer of events with one first-in, first-out queue for each class.

A queue is a linked list of pages. A page holds 32 events of one class, field by field, so one
pass of vector instructions measures the distance to all of them. An event's slot is
`page * LANES + lane`. Raw rows are kept too, so that points can be placed again after a revision.
"""

import math
from typing import Annotated, Any

import numpy as np

from stream_resample.engine.compiled import compiled, inlined, kernel
from stream_resample.engine.lanes import (
    LANES,
    add,
    add_squared_gap,
    copy_row,
    cost_if_different,
    first_lane,
    load,
    splat,
)
from stream_resample.engine.metric import Metric, place
from stream_resample.engine.structs import (
    Array,
    Rows,
    Singles,
    Struct,
    aligned_singles,
    enlarged,
    struct,
)

NONE = -1
# `position` numbers a stage's own arrivals; `index` is the place in the input stream.
EVENT = np.dtype([("position", "i8"), ("index", "i8"), ("time", "f8"), ("code", "i8")], align=True)
_QUEUE = np.dtype([("oldest", "i8"), ("newest", "i8"), ("size", "i8")], align=True)
_PAGE = np.dtype(
    [
        ("alive", "i8"),
        ("filled", "i8"),
        ("older", "i8"),
        ("newer", "i8"),
        ("earliest", "f8"),
        ("latest", "f8"),
    ],
    align=True,
)
_WITNESS = np.dtype([("position", "i8"), ("time", "f8"), ("newest", "i8")], align=True)

Events = Annotated[Array, EVENT, 1]


@struct
class Shelf(Struct):
    metric: Metric
    queues: Annotated[Array, _QUEUE, 1]
    pages: Annotated[Array, _PAGE, 1]
    events: Events
    rows: Rows
    points: Singles
    notes: Rows  # what a method wrote down about each event
    pages_used: int
    free_page: int
    changes: int
    since: float  # queries skip events from before this time
    # A cache for reverse queries: a bound on each event's distance to its k-th neighbour, and the
    # span of the neighbours that vouch for it. Infinity means unknown.
    reach: Singles
    witnesses: Annotated[Array, _WITNESS, 1]


def new_shelf(metric: Metric) -> Shelf:
    return Shelf(
        metric=metric,
        queues=np.zeros(0, _QUEUE),
        pages=np.zeros(0, _PAGE),
        events=np.zeros(0, EVENT),
        rows=np.zeros((0, 0)),
        points=aligned_singles(0),
        notes=np.zeros((0, 0)),
        free_page=NONE,
        since=-math.inf,
        reach=np.zeros(0, np.float32),
        witnesses=np.zeros(0, _WITNESS),
    )


def reserve(shelf: Shelf, events: int, classes: int, width: int, notes: int) -> None:
    """Make room, keeping what is there. Each queue can have a part-filled page at both ends."""
    pages = max(len(shelf.pages), events // LANES + 2 * classes + 1 if events else 0)
    slots = pages * LANES
    known = len(shelf.queues)
    shelf.queues = enlarged(shelf.queues, (classes,))
    shelf.queues[known:] = (NONE, NONE, 0)
    shelf.pages = enlarged(shelf.pages, (pages,))
    shelf.events = enlarged(shelf.events, (slots,))
    shelf.rows = enlarged(shelf.rows, (slots, width), math.nan)
    shelf.notes = enlarged(shelf.notes, (slots, notes), math.nan)
    shelf.reach = enlarged(shelf.reach, (slots,))
    shelf.witnesses = enlarged(shelf.witnesses, (slots,))
    if shelf.rows.size > len(shelf.points):
        points = aligned_singles(shelf.rows.size)
        points[: len(shelf.points)] = shelf.points
        shelf.points = points


def live_slots(shelf: Shelf) -> Array:
    """The slots in use, oldest event first."""
    alive = shelf.pages["alive"][: shelf.pages_used, None] >> np.arange(LANES) & 1
    slots = np.flatnonzero(alive)
    return slots[np.argsort(shelf.events["position"][slots], kind="stable")]


def points_of(shelf: Shelf, slots: Array) -> Array:
    axes = len(shelf.metric.columns)
    pages = shelf.points[: shelf.pages_used * axes * LANES].reshape(shelf.pages_used, axes, LANES)
    return pages[slots // LANES, :, slots % LANES]


@compiled
def push(shelf: Shelf, event: Any, row: Array, point: Array) -> int:
    queue = shelf.queues[event.code]
    if queue.newest == NONE or shelf.pages[queue.newest].filled == LANES:
        _open_page(shelf, queue)
    page = shelf.pages[queue.newest]
    slot: int = queue.newest * LANES + page.filled
    page.alive |= 1 << page.filled
    page.filled += 1
    page.earliest = min(page.earliest, event.time)
    page.latest = max(page.latest, event.time)
    queue.size += 1
    shelf.changes += 1
    shelf.events[slot] = event
    shelf.reach[slot] = math.inf
    copy_row(row, shelf.rows[slot])
    _write_point(shelf, slot, point)
    return slot


@inlined
def oldest_slot(shelf: Shelf, code: int) -> int:
    page: int = shelf.queues[code].oldest
    return page * LANES + first_lane(shelf.pages[page].alive)  # type: ignore[no-any-return]


@inlined
def pop_oldest(shelf: Shelf, code: int) -> None:
    queue = shelf.queues[code]
    page = shelf.pages[queue.oldest]
    page.alive &= page.alive - 1
    queue.size -= 1
    shelf.changes += 1
    if page.alive == 0:
        emptied, queue.oldest = queue.oldest, page.newer
        if queue.oldest == NONE:
            queue.newest = NONE
        else:
            shelf.pages[queue.oldest].older = NONE
        page.newer, shelf.free_page = shelf.free_page, emptied


@compiled
def find(shelf: Shelf, code: int, position: int) -> int:
    """The slot of an event, or NONE if it has left."""
    page: int = shelf.queues[code].newest
    while page != NONE and shelf.events[page * LANES].position > position:
        page = shelf.pages[page].older
    if page != NONE:
        for lane in range(shelf.pages[page].filled):
            slot = page * LANES + lane
            if shelf.events[slot].position == position and shelf.pages[page].alive >> lane & 1:
                return slot
    return NONE


@inlined
def visible(shelf: Shelf, page: int) -> int:
    """The lanes of a page that a query may see."""
    header = shelf.pages[page]
    lanes: int = header.alive
    if header.earliest < shelf.since:
        if header.latest < shelf.since:
            return 0
        for lane in range(LANES):
            if shelf.events[page * LANES + lane].time < shelf.since:
                lanes &= ~(1 << lane)
    return lanes


@inlined
def distances(shelf: Shelf, page: int, point: Array) -> Any:
    """Squared distances from a point to every lane of a page."""
    metric, points = shelf.metric, shelf.points
    axes = len(metric.columns)
    start = page * axes * LANES
    # Four running sums, so that one addition need not wait for the last.
    a = b = c = d = splat(0.0)
    for group in range(metric.numbers // 4):
        axis, at = 4 * group, start + 4 * group * LANES
        a = add_squared_gap(a, load(points, at), point[np.uint64(axis)])
        b = add_squared_gap(b, load(points, at + LANES), point[np.uint64(axis + 1)])
        c = add_squared_gap(c, load(points, at + 2 * LANES), point[np.uint64(axis + 2)])
        d = add_squared_gap(d, load(points, at + 3 * LANES), point[np.uint64(axis + 3)])
    for axis in range(metric.numbers & ~3, metric.numbers):
        a = add_squared_gap(a, load(points, start + axis * LANES), point[np.uint64(axis)])
    total = add(add(a, b), add(c, d))
    for axis in range(metric.numbers, axes):
        codes = load(points, start + axis * LANES)
        total = add(total, cost_if_different(codes, point[axis], metric.mismatch[axis]))
    return total


@compiled
def read_point(shelf: Shelf, slot: int, point: Array) -> None:
    axes, start = len(shelf.metric.columns), _first_coordinate(shelf, slot)
    for axis in range(axes):
        point[axis] = shelf.points[start + axis * LANES]


@compiled
def place_again(shelf: Shelf, scratch: Array) -> None:
    """Bring every point up to date with the metric."""
    shelf.changes += 1
    for slot in range(shelf.pages_used * LANES):
        place(shelf.metric, shelf.rows[slot], scratch)
        _write_point(shelf, slot, scratch)
        shelf.reach[slot] = math.inf


@kernel
def refill(shelf: Shelf, events: Array, rows: Array, notes: Array, scratch: Array) -> None:
    for row in range(len(events)):
        place(shelf.metric, rows[row], scratch)
        copy_row(notes[row], shelf.notes[push(shelf, events[row], rows[row], scratch)])


@inlined
def _first_coordinate(shelf: Shelf, slot: int) -> int:
    return slot // LANES * len(shelf.metric.columns) * LANES + slot % LANES


@inlined
def _write_point(shelf: Shelf, slot: int, point: Array) -> None:
    points, start = shelf.points, _first_coordinate(shelf, slot)
    for axis in range(len(shelf.metric.columns)):
        points[np.uint64(start + axis * LANES)] = point[axis]


@compiled
def _open_page(shelf: Shelf, queue: Any) -> None:
    if shelf.free_page == NONE:
        opened = shelf.pages_used
        shelf.pages_used += 1
    else:
        opened = shelf.free_page
        shelf.free_page = shelf.pages[opened].newer
    page = shelf.pages[opened]
    page.alive, page.filled, page.older, page.newer = 0, 0, queue.newest, NONE
    page.earliest, page.latest = math.inf, -math.inf
    if queue.newest == NONE:
        queue.oldest = opened
    else:
        shelf.pages[queue.newest].newer = opened
    queue.newest = opened
