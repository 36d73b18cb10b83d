"""Selection by a known probability, which gives each kept event its weight and its shift."""

import math
from typing import Any

import numpy as np

from stream_resample.kernels.arithmetic import log
from stream_resample.kernels.compiled import inlined, kernel
from stream_resample.kernels.context import Context, uniform
from stream_resample.kernels.structs import Array
from stream_resample.selection.budget import class_rate, is_full, largest_rate
from stream_resample.selection.rank import lowest_scores
from stream_resample.selection.strata import Budget, Choice, Selection, Strata


@inlined
def coin(context: Context, probability: float, chance: float) -> bool:
    """Keep a minority event, and a majority one if a uniform `chance` falls under its probability.

    Both get that probability's shift.
    """
    if not context.protected:
        context.keep_probability = probability
        if chance >= probability or is_full(context):
            return False
    context.shift = abs(log(probability))
    return True


@inlined
def _at_random(context: Context, rule: Any, score: float) -> bool:
    rate = largest_rate(context) if context.protected else class_rate(context, context.code)
    return coin(context, rate, uniform(context))


def draw_by_odds(
    odds: Array, strata: Strata, budget: Budget, generator: np.random.Generator
) -> Choice:
    """An exact quota of each majority class, drawn in proportion to each row's odds."""
    minority = strata.minority_rows
    probability, chosen = np.ones(len(odds)), [minority]
    for rows in sorted(strata.majority_classes(), key=len):
        quota = budget.quota(strata, len(rows))
        # A minority event gets the shift of the largest class, which comes last.
        factor = inclusion_factor(odds[rows], max(quota, 1))
        for group in (rows, minority):
            probability[group] = np.minimum(1, factor * odds[group])
        chosen.append(rows[draw_exactly(probability[rows], quota, generator)])
    kept, shift = np.concatenate(chosen), np.zeros(len(odds))
    _write_shifts(probability, kept, shift)
    probability[minority] = 1.0
    return Choice(kept, probability, shift)


@kernel
def _write_shifts(probability: Array, rows: Array, shift: Array) -> None:
    for row in rows:
        shift[row] = abs(log(probability[row]))


def shift_of(factor: float) -> float:
    """The log of a factor of 1 or more, the same on every processor."""
    shift = np.zeros(1)
    _write_shifts(np.array([float(factor)]), np.zeros(1, np.int64), shift)
    return float(shift[0])


def inclusion_factor(weights: Array, count: float) -> float:
    """The factor at which `min(1, factor * weights)` sums to `count`."""
    descending = np.sort(weights)[::-1]
    rest = np.cumsum(descending[::-1])[::-1]
    factors = (count - np.arange(len(weights))) / rest
    unsaturated = np.flatnonzero(factors * descending <= 1)
    return float(factors[unsaturated[0]]) if len(unsaturated) else math.inf


def draw_exactly(probabilities: Array, count: int, generator: np.random.Generator) -> Array:
    """Draw `count` events, each with very nearly its probability (Rosén's Pareto sampling)."""
    chance = generator.random(len(probabilities))
    return lowest_scores(chance * (1 - probabilities) / ((1 - chance) * probabilities), count)


AT_RANDOM = Selection(_at_random, draw_by_odds)
