"""Selection by odds: keep probabilities that lean towards high scores, at a fixed mean.

    probability = min(1, rate * (floor + factor * exp(score)))

At fixed stream positions, `factor` is solved so that the window's scores would have met the rate.
`debt` corrects what still goes wrong, such as scores that drift.
"""

import math

import numpy as np

from stream_resample.kernels.arithmetic import exp
from stream_resample.kernels.compiled import compiled, inlined, kernel
from stream_resample.kernels.context import Context
from stream_resample.kernels.structs import Array, Floats, Struct, struct
from stream_resample.selection.budget import pooled_rate, repayment_period

_MOST_REPAID = 0.7  # of the rate, either way


@struct
class Acceptance(Struct):
    floor: float
    factor: float
    debt: float  # events that the probabilities gave out beyond the rate
    next_tuning: int
    odds: Floats  # scratch


SAVED = ("acceptance.factor", "acceptance.debt", "acceptance.next_tuning")


def new_acceptance(window: int, floor: float = 0.2) -> Acceptance:
    return Acceptance(floor=floor, factor=1 - floor, odds=np.zeros(window))


@inlined
def keep_probability(context: Context, acceptance: Acceptance, rate: float, score: float) -> float:
    """A NaN score gets the mean."""
    if rate >= 1:
        return 1.0
    repaid = min(max(acceptance.debt / repayment_period(context), -_MOST_REPAID), _MOST_REPAID)
    lean = 1.0 if math.isnan(score) else acceptance.floor + acceptance.factor * _odds(score)
    return min(1.0, rate * (1 - repaid) * lean)


@inlined
def accept(context: Context, acceptance: Acceptance, score: float) -> float:
    """The judged event's probability, which its own label does not affect. Call it once."""
    rate = pooled_rate(context)
    if context.position >= acceptance.next_tuning and rate < 1:
        _retune(context, acceptance)
    probability = keep_probability(context, acceptance, rate, score)
    if not context.protected:
        context.scores[context.balance.cursor] = score
        limit = 2 * repayment_period(context)
        acceptance.debt = min(max(acceptance.debt + (probability - rate), -limit), limit)
    return probability


@compiled
def _retune(context: Context, acceptance: Acceptance) -> None:
    rate, balance = pooled_rate(context), context.balance
    if balance.judged < context.window:
        # The debt is known exactly, and includes what was kept while the roles were unclear.
        acceptance.debt = 0.0
        for code in range(len(balance.classes)):
            counts = balance.classes[code]
            acceptance.debt += (counts.kept - rate * counts.recent) * (not counts.minority)
    acceptance.next_tuning = context.position + max(min(context.position, context.window) // 8, 4)
    count = 0
    for score in context.scores[: min(balance.judged, context.window)]:
        if not math.isnan(score):
            acceptance.odds[count] = _odds(score)
            count += 1
    acceptance.factor = _factor_for(acceptance.odds[:count], rate, acceptance.floor)


@inlined
def _odds(score: float) -> float:
    return exp(min(max(score, -40.0), 40.0))


@compiled
def _factor_for(odds: Floats, rate: float, floor: float) -> float:
    """The factor at which the probabilities for these odds have a mean of `rate`."""
    if not len(odds):
        return 1 - floor
    factor, wanted, ceiling = 0.0, (1 - floor) * len(odds), 1 / rate - floor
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


@kernel
def write_probabilities(
    scores: Array, is_majority: Array, rate: float, floor: float, out: Array
) -> None:
    """For a finished data set: each row's keep probability, were it of the majority."""
    count = 0
    for row in range(len(scores)):
        if is_majority[row] and not math.isnan(scores[row]):
            out[count], count = _odds(scores[row]), count + 1
    factor = _factor_for(out[:count], rate, floor)
    for row in range(len(scores)):
        lean = 1.0 if math.isnan(scores[row]) else floor + factor * _odds(scores[row])
        out[row] = min(1.0, rate * lean)
