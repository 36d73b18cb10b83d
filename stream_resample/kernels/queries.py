"""Exact neighbour queries. They are fast because they stop as soon as the answer is certain.

Of two events at one distance, the earlier is the nearer. An event is left out of its own
neighbours by position. A group is a class code or one of the constants below.
"""

import math

from stream_resample.kernels.compiled import compiled, inlined
from stream_resample.kernels.context import Context, Found, own_point
from stream_resample.kernels.lanes import (
    LANES,
    at_most,
    below,
    first_lane,
    lowest,
    splat,
    subtract,
)
from stream_resample.kernels.structs import Array
from stream_resample.kernels.window import NONE, PagedWindow, distances, read_point, visible

EVERYONE = -1
MINORITY = -2
MAJORITY = -3
RIVALS = -4  # every class but that of the event being judged


@inlined
def in_group(context: Context, code: int, group: int) -> bool:
    if group == EVERYONE:
        return True
    if group >= 0:
        return code == group
    if group == RIVALS:
        return code != context.code
    return context.balance.classes[code].minority == (group == MINORITY)  # type: ignore[no-any-return]


@inlined
def nearest(context: Context, window: PagedWindow, group: int, k: int) -> Found:
    """The judged event's k nearest in a group. The next query overwrites the answer."""
    return search(context, window, group, k, own_point(context), context.position, False)


@inlined
def farthest(context: Context, window: PagedWindow, group: int, k: int) -> Found:
    return search(context, window, group, k, own_point(context), context.position, True)


@inlined
def nearest_to(
    context: Context, home: PagedWindow, slot: int, window: PagedWindow, group: int, k: int
) -> Found:
    """The k nearest in `window` to the event in a slot of `home`."""
    read_point(home, slot, context.scratch)
    return search(context, window, group, k, context.scratch, home.events[slot].position, False)


@compiled
def search(
    context: Context,
    window: PagedWindow,
    group: int,
    k: int,
    point: Array,
    position: int,
    reverse: bool,
) -> Found:
    found = context.found
    found.count = 0
    bound = math.inf
    for code in range(len(window.queues)):
        page = window.queues[code].oldest if in_group(context, code, group) else NONE
        while page != NONE:
            lanes = visible(window, page)
            if lanes:
                squared = distances(window, page, point)
                if reverse:
                    squared = subtract(splat(0.0), squared)
                lanes &= at_most(squared, bound)
                while lanes:
                    least = lowest(squared, lanes)
                    lane = first_lane(lanes & at_most(squared, least))
                    slot = page * LANES + lane
                    if window.events[slot].position != position:
                        if not _insert(found, k, window, slot, least):
                            break
                        if found.count == k:
                            bound = found.squared[k - 1]
                    lanes &= at_most(squared, bound) & ~(1 << lane)
            page = window.pages[page].newer
            if bound == 0 and page != NONE and not reverse:
                last = window.events[found.slots[k - 1]].position
                if window.events[page * LANES].position > last:
                    break  # k duplicates are found, and later ones would lose the tie
    return found


@inlined
def _insert(found: Found, k: int, window: PagedWindow, slot: int, squared: float) -> bool:
    place = found.count
    while place and (
        squared < found.squared[place - 1]
        or (
            squared == found.squared[place - 1]
            and window.events[slot].position < window.events[found.slots[place - 1]].position
        )
    ):
        if place < k:
            found.squared[place] = found.squared[place - 1]
            found.slots[place] = found.slots[place - 1]
        place -= 1
    if place == k:
        return False
    found.squared[place], found.slots[place] = squared, slot
    found.count = min(found.count + 1, k)
    return True


@compiled
def has_closer(
    context: Context, group: int, k: int, point: Array, position: int, squared: float, rival: int
) -> bool:
    """Whether k events in the window are nearer to a point than the one at position `rival`."""
    # Newest first, since those pages are in the processor's cache and likeliest to be close. But
    # only an earlier duplicate can beat a rival at distance zero, so then oldest first.
    window, forwards = context.recent, squared == 0
    for code in range(len(window.queues)):
        page = window.queues[code].oldest if forwards else window.queues[code].newest
        page = page if in_group(context, code, group) else NONE
        while page != NONE and not (forwards and window.events[page * LANES].position >= rival):
            lanes = visible(window, page)
            if lanes:
                gaps = distances(window, page, point)
                lanes &= at_most(gaps, squared)
                nearer = below(gaps, squared)
                if lanes & ~nearer and window.events[page * LANES].position >= rival:
                    lanes &= nearer
                while lanes:
                    lane = first_lane(lanes)
                    lanes &= lanes - 1
                    other = window.events[page * LANES + lane].position
                    if other != position and (nearer >> lane & 1 or other < rival):
                        k -= 1
                        if k == 0:
                            return True
            page = window.pages[page].newer if forwards else window.pages[page].older
    return False
