"""The reverse question: is the judged event one of some minority event's nearest neighbours?

Each minority event caches its reach, an upper bound on the distance to its k-th neighbour. The
bound holds until one of those neighbours leaves the window. Answers never depend on the cache.
"""

import math
from collections.abc import Callable

from stream_resample.engine.compiled import compiled
from stream_resample.engine.lanes import LANES, at_most, first_lane, in_lane, load, subtract
from stream_resample.engine.queries import MINORITY, in_group, nearest_to
from stream_resample.engine.shelf import NONE, Shelf, distances, visible
from stream_resample.engine.stream import Stream, own_point


@compiled
def is_minority_neighbour(
    stream: Stream, home: Shelf, group: int, k: int, counts: Callable[[Stream, int, int], bool]
) -> bool:
    """Whether the judged event is among the k nearest, in a group, of a minority event on `home`.

    `counts(stream, code, k)` can refuse such an event, given its class and its neighbours in
    `stream.found`. Most events lie beyond every cached reach, and cost one pass over the minority.
    """
    _forget_stale_reaches(stream, home)
    for code in range(len(home.queues)):
        page = home.queues[code].oldest if in_group(stream, code, MINORITY) else NONE
        while page != NONE:
            gaps = distances(home, page, own_point(stream))
            within = at_most(subtract(gaps, load(home.reach, page * LANES)), 0.0)
            lanes = visible(home, page) & within
            while lanes:
                lane = first_lane(lanes)
                lanes &= lanes - 1
                slot = page * LANES + lane
                if _reaches(stream, home, slot, group, k, in_lane(gaps, lane)) and counts(
                    stream, code, k
                ):
                    return True
            page = home.pages[page].newer
    return False


@compiled
def _reaches(stream: Stream, home: Shelf, slot: int, group: int, k: int, squared: float) -> bool:
    witness = home.witnesses[slot]
    if squared == home.reach[slot] and witness.newest < stream.position:
        return False  # a tie, as among duplicates, and the earlier events win it
    found = nearest_to(stream, home, slot, stream.recent, group, k)
    witness.position, witness.time, witness.newest = stream.position, math.inf, 0
    reached = False
    for neighbour in range(found.count):
        event = stream.recent.events[found.slots[neighbour]]
        witness.position = min(witness.position, event.position)
        witness.time = min(witness.time, event.time)
        witness.newest = max(witness.newest, event.position)
        reached |= event.position == stream.position
    home.reach[slot] = found.squared[k - 1] if found.count == k else math.inf
    stream.oldest_witness = min(stream.oldest_witness, witness.position)
    stream.earliest_witness = min(stream.earliest_witness, witness.time)
    return reached


@compiled
def _forget_stale_reaches(stream: Stream, home: Shelf) -> None:
    first, since = stream.position - stream.window, stream.recent.since
    same_roles = stream.witnessed_roles == stream.tally.role_changes
    if same_roles and stream.oldest_witness >= first and stream.earliest_witness >= since:
        return
    stream.witnessed_roles = stream.tally.role_changes
    stream.oldest_witness, stream.earliest_witness = stream.position, math.inf
    for code in range(len(home.queues)):
        page = home.queues[code].oldest if in_group(stream, code, MINORITY) else NONE
        while page != NONE:
            for slot in range(page * LANES, (page + 1) * LANES):
                witness = home.witnesses[slot]
                if not same_roles or witness.position < first or witness.time < since:
                    home.reach[slot] = math.inf
                elif home.reach[slot] < math.inf:
                    stream.oldest_witness = min(stream.oldest_witness, witness.position)
                    stream.earliest_witness = min(stream.earliest_witness, witness.time)
            page = home.pages[page].newer
