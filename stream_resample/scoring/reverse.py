"""The reverse question: is the judged event one of some minority event's nearest neighbours?

Each minority event caches its reach, an upper bound on the distance to its k-th neighbour. The
bound holds until one of those neighbours leaves the window. Answers never depend on the cache.
"""

import math
from collections.abc import Callable

from stream_resample.kernels.compiled import compiled
from stream_resample.kernels.context import Context, own_point
from stream_resample.kernels.lanes import LANES, at_most, first_lane, in_lane, load, subtract
from stream_resample.kernels.queries import MINORITY, in_group, nearest_to
from stream_resample.kernels.window import NONE, PagedWindow, distances, visible


@compiled
def is_minority_neighbour(
    context: Context,
    home: PagedWindow,
    group: int,
    k: int,
    counts: Callable[[Context, int, int], bool],
) -> bool:
    """Whether the judged event is among the k nearest, in a group, of a minority event in `home`.

    `counts(context, code, k)` can refuse such an event, given its class and its neighbours in
    `context.found`. Most events lie beyond every cached reach, and cost one pass over the minority.
    """
    _forget_stale_reaches(context, home)
    for code in range(len(home.queues)):
        page = home.queues[code].oldest if in_group(context, code, MINORITY) else NONE
        while page != NONE:
            gaps = distances(home, page, own_point(context))
            within = at_most(subtract(gaps, load(home.reach, page * LANES)), 0.0)
            lanes = visible(home, page) & within
            while lanes:
                lane = first_lane(lanes)
                lanes &= lanes - 1
                slot = page * LANES + lane
                if _reaches(context, home, slot, group, k, in_lane(gaps, lane)) and counts(
                    context, code, k
                ):
                    return True
            page = home.pages[page].newer
    return False


@compiled
def _reaches(
    context: Context, home: PagedWindow, slot: int, group: int, k: int, squared: float
) -> bool:
    witness = home.witnesses[slot]
    if squared == home.reach[slot] and witness.newest < context.position:
        return False  # a tie, as among duplicates, and the earlier events win it
    found = nearest_to(context, home, slot, context.recent, group, k)
    witness.position, witness.time, witness.newest = context.position, math.inf, 0
    reached = False
    for neighbour in range(found.count):
        event = context.recent.events[found.slots[neighbour]]
        witness.position = min(witness.position, event.position)
        witness.time = min(witness.time, event.time)
        witness.newest = max(witness.newest, event.position)
        reached |= event.position == context.position
    home.reach[slot] = found.squared[k - 1] if found.count == k else math.inf
    context.oldest_witness = min(context.oldest_witness, witness.position)
    context.earliest_witness = min(context.earliest_witness, witness.time)
    return reached


@compiled
def _forget_stale_reaches(context: Context, home: PagedWindow) -> None:
    first, since = context.position - context.window, context.recent.since
    same_roles = context.witnessed_roles == context.balance.role_changes
    if same_roles and context.oldest_witness >= first and context.earliest_witness >= since:
        return
    context.witnessed_roles = context.balance.role_changes
    context.oldest_witness, context.earliest_witness = context.position, math.inf
    for code in range(len(home.queues)):
        page = home.queues[code].oldest if in_group(context, code, MINORITY) else NONE
        while page != NONE:
            for slot in range(page * LANES, (page + 1) * LANES):
                witness = home.witnesses[slot]
                if not same_roles or witness.position < first or witness.time < since:
                    home.reach[slot] = math.inf
                elif home.reach[slot] < math.inf:
                    context.oldest_witness = min(context.oldest_witness, witness.position)
                    context.earliest_witness = min(context.earliest_witness, witness.time)
            page = home.pages[page].newer
