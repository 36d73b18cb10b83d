"""Keep probabilities that lean towards high scores, while their mean stays at the target rate.

    probability = min(1, rate * (FLOOR + factor * exp(score)))

At fixed stream positions, `factor` is solved so that the window's scores would have met the rate.
`debt` corrects what still goes wrong, such as scores that drift.
"""

import math

import numpy as np

from stream_resample.engine.compiled import compiled, inlined
from stream_resample.engine.selection import quota
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Floats, Struct, struct

FLOOR = 0.2
_MOST_REPAID = 0.7  # of the rate, either way


@struct
class Tilting(Struct):
    factor: float
    debt: float  # events that the probabilities gave out beyond the rate
    next_tuning: int
    odds: Floats  # scratch


def new_tilting(window: int) -> Tilting:
    return Tilting(factor=1 - FLOOR, odds=np.zeros(window))


@inlined
def pooled_rate(stream: Stream) -> float:
    """One rate for all majority classes, since the event's own label must not matter."""
    classes, allowed, wanted, seen = stream.tally.classes, quota(stream), 0.0, 0
    for code in range(len(classes)):
        if not classes[code].minority:
            wanted += min(classes[code].recent, allowed)
            seen += classes[code].recent
    return wanted / seen if seen else 1.0


@inlined
def keep_probability(stream: Stream, tilting: Tilting, rate: float, score: float) -> float:
    """A NaN score gets the mean."""
    if rate >= 1:
        return 1.0
    repaid = min(max(tilting.debt / _repayment_period(stream), -_MOST_REPAID), _MOST_REPAID)
    lean = 1.0 if math.isnan(score) else FLOOR + tilting.factor * _odds(score)
    return min(1.0, rate * (1 - repaid) * lean)


@inlined
def record(stream: Stream, tilting: Tilting, score: float, excess: float) -> None:
    """Take note of a judged majority event, once its probability is fixed."""
    stream.scores[stream.tally.cursor] = score
    limit = 2 * _repayment_period(stream)
    tilting.debt = min(max(tilting.debt + excess, -limit), limit)


@inlined
def retune_if_due(stream: Stream, tilting: Tilting) -> None:
    if stream.position >= tilting.next_tuning and pooled_rate(stream) < 1:
        _retune(stream, tilting)


@compiled
def _retune(stream: Stream, tilting: Tilting) -> None:
    rate, tally = pooled_rate(stream), stream.tally
    if tally.judged < stream.window:
        # The debt is known exactly, and includes what was kept while the roles were unclear.
        tilting.debt = 0.0
        for code in range(len(tally.classes)):
            counts = tally.classes[code]
            tilting.debt += (counts.kept - rate * counts.recent) * (not counts.minority)
    tilting.next_tuning = stream.position + max(min(stream.position, stream.window) // 8, 4)
    count = 0
    for score in stream.scores[: min(tally.judged, stream.window)]:
        if not math.isnan(score):
            tilting.odds[count] = _odds(score)
            count += 1
    tilting.factor = _factor_for(tilting.odds[:count], 1 / rate - FLOOR) if count else 1 - FLOOR


@inlined
def _repayment_period(stream: Stream) -> float:
    """In kept events."""
    return max(quota(stream) / 4, 10.0)


@inlined
def _odds(score: float) -> float:
    return math.exp(min(max(score, -40.0), 40.0))


@compiled
def _factor_for(odds: Floats, ceiling: float) -> float:
    """The factor at which `min(ceiling, factor * odds)` has a mean of `1 - FLOOR`."""
    factor, wanted = 0.0, (1 - FLOOR) * len(odds)
    for _ in range(50):  # each round caps more of them, until none is left to cap
        capped, free = 0, 0.0
        for value in odds:
            over = factor * value >= ceiling
            capped, free = capped + over, free + (0.0 if over else value)
        solved = (wanted - capped * ceiling) / free
        if not factor * 1.001 < solved < math.inf:
            break
        factor = solved
    return factor
