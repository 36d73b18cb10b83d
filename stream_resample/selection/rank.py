"""Selection by rank: keep the majority events with the lowest scores. NaN is never kept."""

import math
from typing import Any

import numpy as np

from stream_resample.kernels.balance import recent_minority
from stream_resample.kernels.compiled import compiled, inlined
from stream_resample.kernels.context import Context
from stream_resample.kernels.lanes import ALL_LANES, LANES, at_most, below, count_lanes, load
from stream_resample.kernels.structs import Array
from stream_resample.selection.budget import class_rate, is_full, quota, repayment_period
from stream_resample.selection.strata import Budget, Choice, Selection, Strata

_GOLDEN = (math.sqrt(5) - 1) / 2
_MOST_DEBT = 4  # repayment periods, either way


@compiled
def _within_quota(context: Context, rule: Any, score: float) -> bool:
    """Whether a score is among the lowest `quota` of its class's recent ones.

    Scores move when the stored minority does, and then too many or too few rank low. So the quota
    shrinks while the class has kept more than the minority has paid for, and grows while it has
    kept less.
    """
    classes, mix = context.balance.classes, context.majority_per_minority
    if context.keep or context.majority_total:  # the minority pays for nothing
        mix = 0.0
    if context.protected:
        for code in range(len(classes)):
            classes[code].debt -= mix * (not classes[code].minority)
        return True
    context.scores[context.balance.cursor] = score
    counts, rate = classes[context.code], class_rate(context, context.code)
    period = repayment_period(context)
    leeway = max(1 - counts.debt / period, 0.0)
    allowed = quota(context) * leeway * leeway
    kept = not math.isnan(score) and (rate == 1 or _ranks_below(context, score, allowed))
    kept &= not is_full(context)
    in_drought = quota(context) > mix * recent_minority(context.balance)  # then the rate is free
    debt = counts.debt + kept - rate * in_drought
    counts.debt = min(max(debt, -_MOST_DEBT * period), _MOST_DEBT * period)
    return kept


@inlined
def turn(context: Context) -> float:
    """A number from 0 to 1 that successive events spread evenly. It breaks ties with no coin."""
    return context.position * _GOLDEN % 1.0


@inlined
def _ranks_below(context: Context, score: float, allowed: float) -> bool:
    balance, scores = context.balance, context.scores
    # Equal scores take their ranks in turn, evenly spread, so duplicates keep the mix too.
    share = turn(context)
    rank = 0.0
    filled = min(balance.judged, context.window)
    # The first scores were measured against a few stored events, and would set the mark for all
    # the rest. So in the first window only the last quarter count, and later ones are added to it.
    first = min(balance.judged, context.window) * 3 // 4
    stale = max(first - max(balance.judged - context.window, 0), 0)
    limit = allowed * (1 - stale / max(filled, 1))
    one_majority = balance.classes[context.code].recent + recent_minority(balance) == filled
    blocks, origin = (filled + LANES - 1) // LANES, first // LANES
    for step in range(origin, origin + blocks):  # from scores that count, to stop early
        start = (step if step < blocks else step - blocks) * LANES
        block = load(scores, start)
        lanes = ALL_LANES
        if not one_majority:
            for lane in range(min(LANES, filled - start)):
                lanes ^= (balance.recent_codes[start + lane] != context.code) << lane
        if stale and start < first:  # the ring has not yet been written over up to `first`
            lanes &= ~(_lanes_before(first - start) & ~_lanes_before(first - stale - start))
        if start <= balance.cursor < start + LANES:
            lanes &= ~(1 << balance.cursor - start)
        lower = count_lanes(lanes & below(block, score))
        rank += lower + share * (count_lanes(lanes & at_most(block, score)) - lower)
        if rank + share >= limit:
            return False
    return True


@inlined
def _lanes_before(lane: int) -> int:
    return (1 << min(max(lane, 0), LANES)) - 1


def lowest_scores(scores: Array, count: int) -> Array:
    """Where the `count` lowest scores are. Ties go to the earlier event; NaN is never chosen."""
    if count < len(scores):
        cut = np.partition(scores, count)[count]
        candidates = np.flatnonzero(scores <= (math.inf if np.isnan(cut) else cut))
        return candidates[np.argsort(scores[candidates], kind="stable")[:count]]
    return np.flatnonzero(~np.isnan(scores))


def _lowest_rows(scores: Array, strata: Strata, budget: Budget, generator: Any) -> Choice:
    classes = strata.majority_classes()
    chosen = [
        rows[lowest_scores(scores[rows], budget.quota(strata, len(rows)))] for rows in classes
    ]
    return Choice(np.concatenate([strata.minority_rows, *chosen]))


LOWEST_SCORES = Selection(_within_quota, _lowest_rows, remembers_scores=True)
