"""Class counts, long-run and recent, and the roles that follow from them.

A class is protected, and counts as minority, until it is clearly a majority.
"""

import math
from typing import Annotated

import numpy as np

from stream_resample.engine.compiled import compiled, inlined, kernel
from stream_resample.engine.structs import Array, Codes, Struct, struct

CLASS = np.dtype(
    [
        ("seen", "i8"),
        ("kept", "i8"),
        ("dropped", "i8"),
        ("synthetic", "i8"),
        ("recent", "i8"),  # among the last `window` judged
        ("contested", "i8"),  # seen since a second class appeared
        ("rank", "i8"),  # of its label in sorted order, which breaks tied votes
        ("minority", "?"),
        ("settled", "?"),  # stays minority through a burst, or when a rarer label appears
    ],
    align=True,
)

MINORITY_RATIO = 5
_CLEAR_LEAD = 3.5  # standard deviations
_STRAY = 3  # a label seen fewer times may be a typo, so it is nobody's yardstick
_SETTLING = 1024  # events, after which the rarest class stays minority
_EARLY_SETTLING = 96  # the same, while there are only two classes
_SLIGHT = 256  # roles that rested on a majority no larger than this can still be overturned


@struct
class Tally(Struct):
    classes: Annotated[Array, CLASS, 1]
    recent_codes: Codes  # a ring of the last `window` judged
    cursor: int  # the ring's oldest entry
    arrived: int
    judged: int
    classes_seen: int
    infers_roles: bool
    role_changes: int


def new_tally(window: int) -> Tally:
    return Tally(classes=np.zeros(0, CLASS), recent_codes=np.zeros(window, np.int32))


@inlined
def count_arrival(tally: Tally, code: int) -> None:
    counts = tally.classes[code]
    tally.classes_seen += counts.seen == 0
    counts.seen += 1
    counts.contested += tally.classes_seen > 1
    tally.arrived += 1


@inlined
def count_verdict(tally: Tally, code: int, kept: bool) -> None:
    classes, ring = tally.classes, tally.recent_codes
    classes[code].kept += kept
    classes[code].dropped += not kept
    classes[code].recent += 1
    if tally.judged >= len(ring):
        classes[ring[tally.cursor]].recent -= 1
    ring[tally.cursor] = code
    tally.cursor = tally.cursor + 1 if tally.cursor + 1 < len(ring) else 0
    tally.judged += 1


@inlined
def recent_minority(tally: Tally) -> int:
    total = 0
    for code in range(len(tally.classes)):
        total += tally.classes[code].recent * tally.classes[code].minority
    return total


@inlined
def largest_majority(tally: Tally) -> int:
    """The majority class with the most recent events, or -1 if there is none."""
    largest, most = -1, -1
    for code in range(len(tally.classes)):
        counts = tally.classes[code]
        if not counts.minority and counts.seen and counts.recent > most:
            largest, most = code, counts.recent
    return largest


@inlined
def review_roles(tally: Tally) -> None:
    """Revise the roles if the stream has reached one of the fixed positions for it."""
    interval = 4 if tally.arrived < _SETTLING else 32
    if tally.infers_roles and tally.classes_seen > 1 and tally.arrived & (interval - 1) == 0:
        _revise_roles(tally)


@kernel
def count_until_roles_change(tally: Tally, codes: Array) -> int:
    """Count events for a chain, whose stages all take their roles from here. Returns how many."""
    changes = tally.role_changes
    for row in range(len(codes)):
        count_arrival(tally, codes[row])
        review_roles(tally)
        if tally.role_changes != changes:
            return row + 1
    return len(codes)


@compiled
def _revise_roles(tally: Tally) -> None:
    classes = tally.classes
    largest, runner_up, rarest = _standings(classes)
    top, bottom = classes[largest], classes[rarest]
    if classes[runner_up].seen < min(top.seen / MINORITY_RATIO, _SLIGHT):
        top.settled = False
    has_majority = False
    for code in range(len(classes)):
        counts = classes[code]
        majority = (
            not counts.settled and code != rarest and counts.seen * MINORITY_RATIO >= top.seen
        )
        if majority and counts.minority:
            # The contested counts keep a burst at the very start from passing for the majority.
            majority = (
                _clearly_over(counts.seen, bottom.seen, 1)
                and _clearly_over(counts.contested, bottom.contested, 1)
                and (code == largest or _clearly_over(counts.seen, top.seen, 1 / MINORITY_RATIO))
            )
        tally.role_changes += majority == counts.minority
        counts.minority = not majority
        has_majority |= majority
    for code in range(len(classes)):
        counts = classes[code]
        if (
            not top.minority
            and counts.seen
            and _clearly_over(top.seen, counts.seen, MINORITY_RATIO)
        ):
            counts.settled = True
    settling = _EARLY_SETTLING if has_majority and tally.classes_seen == 2 else _SETTLING
    if tally.arrived >= settling and bottom.contested < top.contested and not top.settled:
        bottom.settled = True


@compiled
def _standings(classes: Array) -> tuple[int, int, int]:
    """The largest class, the next largest, and the rarest that is no stray."""
    largest, runner_up = 0, -1
    for code in range(1, len(classes)):
        if classes[code].seen > classes[largest].seen:
            largest, runner_up = code, largest
        elif runner_up < 0 or classes[code].seen > classes[runner_up].seen:
            runner_up = code
    rarest = runner_up
    for code in range(len(classes)):
        if _STRAY <= classes[code].seen < classes[rarest].seen:
            rarest = code
    return largest, runner_up, rarest


@inlined
def _clearly_over(count: int, other: int, times: float) -> bool:
    """Whether `count` exceeds `times * other` by more than the noise of the two counts."""
    return count - times * other > _CLEAR_LEAD * math.sqrt(count + times * times * other)
