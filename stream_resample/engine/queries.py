"""Exact neighbour queries. They are fast because they stop as soon as the answer is certain.

Of two events at one distance, the earlier is the nearer. An event is left out of its own
neighbours by position. A group is a class code or one of the constants below.
"""

import math

from stream_resample.engine.compiled import compiled, inlined
from stream_resample.engine.lanes import (
    LANES,
    at_most,
    below,
    first_lane,
    lowest,
    splat,
    subtract,
)
from stream_resample.engine.shelf import NONE, Shelf, distances, read_point, visible
from stream_resample.engine.stream import Found, Stream, own_point
from stream_resample.engine.structs import Array

EVERYONE = -1
MINORITY = -2
MAJORITY = -3
RIVALS = -4  # every class but that of the event being judged


@inlined
def in_group(stream: Stream, code: int, group: int) -> bool:
    if group == EVERYONE:
        return True
    if group >= 0:
        return code == group
    if group == RIVALS:
        return code != stream.code
    return stream.tally.classes[code].minority == (group == MINORITY)  # type: ignore[no-any-return]


@inlined
def nearest(stream: Stream, shelf: Shelf, group: int, k: int) -> Found:
    """The judged event's k nearest in a group. The next query overwrites the answer."""
    return search(stream, shelf, group, k, own_point(stream), stream.position, False)


@inlined
def farthest(stream: Stream, shelf: Shelf, group: int, k: int) -> Found:
    return search(stream, shelf, group, k, own_point(stream), stream.position, True)


@inlined
def nearest_to(stream: Stream, home: Shelf, slot: int, shelf: Shelf, group: int, k: int) -> Found:
    """The k nearest on `shelf` to the event in a slot of `home`."""
    read_point(home, slot, stream.scratch)
    return search(stream, shelf, group, k, stream.scratch, home.events[slot].position, False)


@compiled
def search(
    stream: Stream, shelf: Shelf, group: int, k: int, point: Array, position: int, reverse: bool
) -> Found:
    found = stream.found
    found.count = 0
    bound = math.inf
    for code in range(len(shelf.queues)):
        page = shelf.queues[code].oldest if in_group(stream, code, group) else NONE
        while page != NONE:
            lanes = visible(shelf, page)
            if lanes:
                squared = distances(shelf, page, point)
                if reverse:
                    squared = subtract(splat(0.0), squared)
                lanes &= at_most(squared, bound)
                while lanes:
                    least = lowest(squared, lanes)
                    lane = first_lane(lanes & at_most(squared, least))
                    slot = page * LANES + lane
                    if shelf.events[slot].position != position:
                        if not _insert(found, k, shelf, slot, least):
                            break
                        if found.count == k:
                            bound = found.squared[k - 1]
                    lanes &= at_most(squared, bound) & ~(1 << lane)
            page = shelf.pages[page].newer
            if bound == 0 and page != NONE and not reverse:
                last = shelf.events[found.slots[k - 1]].position
                if shelf.events[page * LANES].position > last:
                    break  # k duplicates are found, and later ones would lose the tie
    return found


@inlined
def _insert(found: Found, k: int, shelf: Shelf, slot: int, squared: float) -> bool:
    place = found.count
    while place and (
        squared < found.squared[place - 1]
        or (
            squared == found.squared[place - 1]
            and shelf.events[slot].position < shelf.events[found.slots[place - 1]].position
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
    stream: Stream, group: int, k: int, point: Array, position: int, squared: float, rival: int
) -> bool:
    """Whether k events in the window are nearer to a point than the one at position `rival`."""
    # Newest first, since those pages are in the processor's cache and likeliest to be close. But
    # only an earlier duplicate can beat a rival at distance zero, so then oldest first.
    shelf, forwards = stream.recent, squared == 0
    for code in range(len(shelf.queues)):
        page = shelf.queues[code].oldest if forwards else shelf.queues[code].newest
        page = page if in_group(stream, code, group) else NONE
        while page != NONE and not (forwards and shelf.events[page * LANES].position >= rival):
            lanes = visible(shelf, page)
            if lanes:
                gaps = distances(shelf, page, point)
                lanes &= at_most(gaps, squared)
                nearer = below(gaps, squared)
                if lanes & ~nearer and shelf.events[page * LANES].position >= rival:
                    lanes &= nearer
                while lanes:
                    lane = first_lane(lanes)
                    lanes &= lanes - 1
                    other = shelf.events[page * LANES + lane].position
                    if other != position and (nearer >> lane & 1 or other < rival):
                        k -= 1
                        if k == 0:
                            return True
            page = shelf.pages[page].newer if forwards else shelf.pages[page].older
    return False


@inlined
def surrounded(stream: Stream, k: int) -> bool:
    """Whether the judged event's k nearest in the window are all of its own class.

    Other classes are few, so find their nearest; then its own class is scanned only until k
    closer events turn up. `stream.found` is left holding that nearest rival.
    """
    rival = nearest(stream, stream.recent, RIVALS, 1)
    if rival.count == 0:
        return True
    position = stream.recent.events[rival.slots[0]].position
    point = own_point(stream)
    return has_closer(stream, stream.code, k, point, stream.position, rival.squared[0], position)


@compiled
def outvoted(stream: Stream, k: int) -> bool:
    """Whether another class is the commonest among the judged event's k nearest in the window."""
    if surrounded(stream, k // 2 + 1):
        return False
    found = nearest(stream, stream.recent, EVERYONE, k)
    return vote(stream, stream.recent, found, k, NONE) != stream.code


@compiled
def count_rivals(stream: Stream, k: int) -> int:
    """How many of the judged event's k nearest in the window are of another class."""
    found = nearest(stream, stream.recent, EVERYONE, k)
    return found.count - _votes(stream.recent, found, found.count, stream.code)


@compiled
def vote(stream: Stream, shelf: Shelf, found: Found, voters: int, extra: int) -> int:
    """The commonest class among the first `voters` found, plus one vote for class `extra`.

    A tie goes to the lowest label, as in imbalanced-learn.
    """
    classes = stream.tally.classes
    voters = min(voters, found.count)
    winner, most = extra, int(extra != NONE)
    for voter in range(voters):
        code = shelf.events[found.slots[voter]].code
        votes = _votes(shelf, found, voters, code) + (code == extra)
        if votes > most or (votes == most and classes[code].rank < classes[winner].rank):
            winner, most = code, votes
    return winner


@inlined
def _votes(shelf: Shelf, found: Found, voters: int, code: int) -> int:
    votes = 0
    for voter in range(voters):
        votes += shelf.events[found.slots[voter]].code == code
    return votes


@inlined
def mean_distance(found: Found) -> float:
    total = 0.0
    for neighbour in range(found.count):
        total += math.sqrt(abs(found.squared[neighbour]))
    return total / found.count if found.count else math.inf
