"""Selection by odds: keep probabilities that lean towards high scores, at a fixed mean.

    probability = min(ceiling, rate * (floor + factor * exp(score)))

At fixed stream positions, `factor` is solved so that the window's scores would have met the rate.
`debt` corrects what still goes wrong, such as scores that drift. The ceiling is 1, or the
probability with which the event passed a screen; it then stands for those that did not.
"""

import math
from typing import Annotated, Any

import numpy as np

from stream_resample.kernels.arithmetic import exp
from stream_resample.kernels.compiled import compiled, inlined, kernel
from stream_resample.kernels.context import Context
from stream_resample.kernels.structs import Array, Singles, Struct, struct
from stream_resample.selection.budget import pooled_rate, repayment_period

_MOST_REPAID = 0.7  # of the rate, either way
_SAVED = ("factor", "debt", "next_tuning")
_SCORED = np.dtype([("odds", "f8"), ("ceiling", "f8"), ("weight", "f8")], align=True)


@struct
class Acceptance(Struct):
    floor: float
    factor: float
    debt: float  # events that the probabilities gave out beyond the rate
    next_tuning: int
    ceilings: Singles  # a ring beside `context.scores`
    window: Annotated[Array, _SCORED, 1]  # scratch

    def capture(self) -> dict[str, Any]:
        capped = np.flatnonzero(self.ceilings != 1).astype(np.int32)
        return {name: getattr(self, name) for name in _SAVED} | {
            "capped": capped,
            "ceilings": self.ceilings[capped],
        }

    def restore(self, tree: dict[str, Any]) -> None:
        for name in _SAVED:
            setattr(self, name, tree[name])
        self.ceilings[tree["capped"]] = tree["ceilings"]


def new_acceptance(window: int, floor: float = 0.2) -> Acceptance:
    ceilings, scratch = np.ones(window, np.float32), np.zeros(window, _SCORED)
    return Acceptance(floor=floor, factor=1 - floor, ceilings=ceilings, window=scratch)


@inlined
def keep_probability(context: Context, acceptance: Acceptance, rate: float, score: float) -> float:
    """A NaN score gets the mean."""
    if rate >= 1:
        return 1.0
    repaid = min(max(acceptance.debt / repayment_period(context), -_MOST_REPAID), _MOST_REPAID)
    lean = 1.0 if math.isnan(score) else acceptance.floor + acceptance.factor * _odds(score)
    return min(1.0, rate * (1 - repaid) * lean)


@inlined
def account(
    context: Context,
    acceptance: Acceptance,
    rate: float,
    score: float,
    probability: float,
    ceiling: float,
) -> None:
    """Note the judged majority event's score, and the probability that it got."""
    context.scores[context.balance.cursor] = score
    acceptance.ceilings[context.balance.cursor] = ceiling
    limit = 2 * repayment_period(context)
    acceptance.debt = min(max(acceptance.debt + (probability - rate) / ceiling, -limit), limit)


@inlined
def tune(context: Context, acceptance: Acceptance, times_a_window: int) -> None:
    """Call it first, for each judged event."""
    if context.position >= acceptance.next_tuning and pooled_rate(context) < 1:
        period = max(min(context.position, context.window) // times_a_window, 4)
        acceptance.next_tuning = context.position + period
        _retune(context, acceptance)
    acceptance.ceilings[context.balance.cursor] = 1.0


@compiled
def _retune(context: Context, acceptance: Acceptance) -> None:
    rate, balance = pooled_rate(context), context.balance
    if balance.judged < context.window:
        # The debt is known exactly, and includes what was kept while the roles were unclear.
        acceptance.debt = 0.0
        for code in range(len(balance.classes)):
            counts = balance.classes[code]
            acceptance.debt += (counts.kept - rate * counts.recent) * (not counts.minority)
    scores, window, count = context.scores, acceptance.window, 0
    for slot in range(min(balance.judged, context.window)):
        if not math.isnan(scores[slot]):
            scored, count = window[count], count + 1
            scored.odds, scored.ceiling = _odds(scores[slot]), acceptance.ceilings[slot]
            scored.weight = 1 / scored.ceiling
    acceptance.factor = _factor_for(window[:count], rate, acceptance.floor)


@inlined
def _odds(score: float) -> float:
    return exp(min(max(score, -40.0), 40.0))


@compiled
def _factor_for(events: Array, rate: float, floor: float) -> float:
    """The factor at which the probabilities of these events have a mean of `rate`."""
    if not len(events):
        return 1 - floor
    factor, per_rate = 0.0, 1 / rate
    for _ in range(50):  # each round caps more of them, until none is left to cap
        wanted = free = 0.0
        for event in events:
            room = event.ceiling * per_rate - floor
            over = factor * event.odds >= room
            wanted += event.weight * (1 - floor - (room if over else 0.0))
            free += 0.0 if over else event.weight * event.odds
        solved = wanted / free
        if not factor * 1.001 < solved < math.inf:
            break
        factor = solved
    return factor


def probabilities_for(scores: Array, is_majority: Array, rate: float, floor: float) -> Array:
    """For a finished data set: each row's keep probability, were it of the majority."""
    probabilities = np.empty(len(scores))
    usual = np.ones(np.count_nonzero(is_majority & ~np.isnan(scores)), _SCORED)
    usual["odds"] = scores[is_majority & ~np.isnan(scores)]
    _write_probabilities(scores, usual, rate, floor, probabilities)
    return probabilities


@kernel
def _write_probabilities(
    scores: Array, usual: Array, rate: float, floor: float, probabilities: Array
) -> None:
    for event in usual:
        event.odds = _odds(event.odds)
    factor = _factor_for(usual, rate, floor)
    for row in range(len(scores)):
        lean = 1.0 if math.isnan(scores[row]) else floor + factor * _odds(scores[row])
        probabilities[row] = min(1.0, rate * lean)
