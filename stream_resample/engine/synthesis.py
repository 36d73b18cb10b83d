"""What all over-samplers share: how many events are due, which seed each grows from, and how.

A method gives each minority event a weight when it is judged. Seeds are drawn from the stored
minority by those weights, a few after each majority event, so that none arrive in a burst.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from stream_resample.engine.compiled import compiled, inlined
from stream_resample.engine.lanes import LANES, at_most, first_lane, load, subtract
from stream_resample.engine.loop import emit
from stream_resample.engine.metric import Blend
from stream_resample.engine.queries import nearest_to
from stream_resample.engine.shelf import NONE, distances, find, oldest_slot, read_point
from stream_resample.engine.stream import Stream, uniform
from stream_resample.engine.structs import Array, Floats, Ints, Struct, enlarged, struct
from stream_resample.engine.tally import largest_majority, recent_minority

WEIGHT = 0  # the first note on a stored event; NaN until it is judged
_FIRST_ALLOWANCE = 100  # the n-th minority event pays for n times this many synthetic ones,
_FULL_ALLOWANCE = 2000  # up to this
_WARM_UP = 32  # events, by when an id can be told from a number


@struct
class Synthesis(Struct):
    k: int  # neighbours to interpolate towards; 0 for plain copies
    m: int  # neighbours that decide a seed's weight
    step: float
    only_class: int  # for a finished data set, where each class has a count of its own
    # Derived from the stored minority, and rebuilt when that changes.
    seeds: Ints
    cumulative: Floats
    seed_count: int
    falling_back: bool
    built_for: int
    checked_up_to: int  # the newest position that cached partners allow for
    partners: Annotated[Array, np.int64, 2]  # by slot; valid while `stored.reach` is finite


def new_synthesis(k: int = 0, m: int = 0, step: float = 0.0) -> Synthesis:
    return Synthesis(
        k=k,
        m=m,
        step=step,
        only_class=NONE,
        seeds=np.zeros(0, np.int64),
        cumulative=np.zeros(0),
        built_for=NONE,
        checked_up_to=NONE,
        partners=np.zeros((0, k), np.int64),
    )


def resize(stream: Stream, rule: Synthesis) -> None:
    slots = (len(stream.stored.events),)
    rule.seeds, rule.cumulative = enlarged(rule.seeds, slots), enlarged(rule.cumulative, slots)
    rule.partners = enlarged(rule.partners, (*slots, rule.k))


@inlined
def weigh(stream: Stream, weight: float) -> int:
    """Give the judged event its weight as a seed. Returns its slot, or NONE if it is not stored."""
    slot = find(stream.stored, stream.code, stream.position)
    if slot != NONE:
        stream.stored.notes[slot, WEIGHT] = weight
        stream.stored.changes += 1
    return slot


@inlined
def allowance(stream: Stream) -> float:
    """How many more synthetic events the real ones so far pay for."""
    classes, real, made = stream.tally.classes, 0, 0
    for code in range(len(classes)):
        real += classes[code].kept * classes[code].minority
        made += classes[code].synthetic
    earned = real * min(_FIRST_ALLOWANCE * (real + 1) / 2, _FULL_ALLOWANCE)
    return earned / min(stream.majority_per_minority, 1.0) - made


@inlined
def make_due(stream: Stream, rule: Synthesis, grow: Callable[..., None]) -> None:
    """Emit what is due. `grow(stream, rule, seed, emission, row)` writes each one's changes."""
    tally, stored, outbox = stream.tally, stream.stored, stream.outbox
    if not stream.finished:
        if stream.code != largest_majority(tally) or (rule.k and tally.judged < _WARM_UP):
            return
        share = recent_minority(tally) / tally.classes[stream.code].recent
        stream.owed += max(
            min(1 / stream.majority_per_minority - share, allowance(stream) - stream.owed), 0.0
        )
    while stream.owed >= 1:
        stream.owed -= 1
        if rule.built_for != stored.changes + tally.role_changes:
            _list_seeds(stream, rule)
        if rule.seed_count:
            seed = _draw_seed(stream, rule)
            emission = emit(stream, stored.events[seed].position)
            emission.synthetic = True
            grow(stream, rule, seed, emission, outbox.made_rows[outbox.made_count])
            outbox.made_count += 1
            tally.classes[stored.events[seed].code].synthetic += 1
            stream.fallbacks += rule.falling_back


@compiled
def towards_neighbour(
    stream: Stream, rule: Synthesis, seed: int, emission: Any, row: Array, step: float
) -> None:
    """Move up to `step` of the way to one of the seed's k nearest of its own class."""
    stored = stream.stored
    partner = rule.partners[seed, int(uniform(stream) * _find_partners(stream, rule, seed))]
    emission.partner_position = stored.events[partner].position
    emission.partner_index = stored.events[partner].index
    blend(stream, stored.rows[seed], stored.rows[partner], step * uniform(stream), row)


@compiled
def blend(stream: Stream, first: Array, second: Array, gap: float, row: Array) -> None:
    """The values that differ from `first`, `gap` of the way to `second`, and NaN elsewhere."""
    blends = stream.metric.blends
    for column in range(len(blends), len(row)):  # fields newer than the last revision
        row[column] = math.nan
    for column in range(len(blends)):
        how, start, end = blends[column], first[column], second[column]
        value = start + gap * (end - start)
        rounds = (how == Blend.ROUNDED) & (start == np.rint(start)) & (end == np.rint(end))
        value = np.rint(value) if rounds else value
        value = end if how == Blend.NEARER else value
        stays = (how == Blend.FIRST) | ((how == Blend.NEARER) & (gap <= 0.5)) | (start == end)
        row[column] = value if (abs(end - start) < math.inf) & (not stays) else math.nan


@inlined
def _draw_seed(stream: Stream, rule: Synthesis) -> int:
    cumulative, chance = rule.cumulative[: rule.seed_count], uniform(stream)
    target, seed = chance * cumulative[-1], int(chance * rule.seed_count)
    # That first guess is right whenever the seeds weigh the same.
    if cumulative[seed] <= target or (seed and cumulative[seed - 1] > target):
        seed = int(np.searchsorted(cumulative, target, side="right"))
    return rule.seeds[seed]  # type: ignore[no-any-return]


@compiled
def _list_seeds(stream: Stream, rule: Synthesis) -> None:
    rule.built_for = stream.stored.changes + stream.tally.role_changes
    _add_seeds(stream, rule, False)
    if rule.seed_count == 0:
        _add_seeds(stream, rule, True)
    rule.checked_up_to = stream.tally.arrived - 1


@compiled
def _add_seeds(stream: Stream, rule: Synthesis, falling_back: bool) -> None:
    stored, count, total = stream.stored, 0, 0.0
    for code in range(len(stored.queues)):
        wanted = (
            stream.tally.classes[code].minority
            if rule.only_class == NONE
            else code == rule.only_class
        )
        page = stored.queues[code].oldest
        while page != NONE:
            for slot in range(page * LANES, page * LANES + stored.pages[page].filled):
                if not stored.pages[page].alive >> (slot - page * LANES) & 1:
                    continue
                if rule.k and NONE < rule.checked_up_to < stored.events[slot].position:
                    _forget_partners_near(stream, slot)
                weight = stored.notes[slot, WEIGHT]
                has_partner = stored.queues[code].size > 1 or not rule.k
                if wanted and has_partner and (weight > 0 or (falling_back and weight == 0)):
                    total += 1.0 if falling_back else weight
                    rule.seeds[count], rule.cumulative[count] = slot, total
                    count += 1
            page = stored.pages[page].newer
    rule.seed_count, rule.falling_back = count, falling_back


@compiled
def _forget_partners_near(stream: Stream, newcomer: int) -> None:
    stored = stream.stored
    read_point(stored, newcomer, stream.scratch)
    page = stored.queues[stored.events[newcomer].code].oldest
    while page != NONE:
        gaps = subtract(distances(stored, page, stream.scratch), load(stored.reach, page * LANES))
        lanes = at_most(gaps, 0.0)
        while lanes:
            stored.reach[page * LANES + first_lane(lanes)] = math.inf
            lanes &= lanes - 1
        page = stored.pages[page].newer


@inlined
def _find_partners(stream: Stream, rule: Synthesis, seed: int) -> int:
    """Bring `rule.partners[seed]` up to date, and return how many there are."""
    stored = stream.stored
    code, witness = stored.events[seed].code, stored.witnesses[seed]
    oldest = stored.events[oldest_slot(stored, code)].position
    if stored.reach[seed] < math.inf and witness.position >= oldest:
        return rule.k
    found = nearest_to(stream, stored, seed, stored, code, rule.k)
    witness.position = stream.tally.arrived
    for neighbour in range(found.count):
        rule.partners[seed, neighbour] = found.slots[neighbour]
        witness.position = min(witness.position, stored.events[found.slots[neighbour]].position)
    stored.reach[seed] = found.squared[rule.k - 1] if found.count == rule.k else math.inf
    return found.count
