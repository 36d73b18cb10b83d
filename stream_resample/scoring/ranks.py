"""Log-odds from a score on any scale, of which only the order is used.

A score is replaced by the logit of its rank among the majority's, and a slope on that is fitted to
the labels. So a score that has gone stale flattens out, and one that runs backwards turns round.
"""

import math

import numpy as np

from stream_resample.kernels.arithmetic import count_below
from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.structs import Array, Floats, Struct, struct

_STEPS_PER_LOGIT = 8
# For the constant, the slope, and a missing score. The slope starts at 1, as a good model's is.
_PRIOR, _PULL = np.array([0.0, 1.0, 0.0]), np.array([0.01, 2.0, 0.5])


@struct
class Steps(Struct):
    edges: Floats  # the highest score of each step but the last
    values: Floats
    missing: float


STEP_MEMBERS = ("edges", "values", "missing")


def no_steps() -> Steps:
    return Steps(edges=np.zeros(0), values=np.array([math.nan]), missing=math.nan)


@inlined
def step_score(steps: Steps, score: float) -> float:
    if not math.isfinite(score):
        return steps.missing
    return steps.values[count_below(steps.edges, score)]  # type: ignore[no-any-return]


def fit_steps(scores: Array, truth: Array, shift: Array) -> Steps:
    """From sampled events. The result is the log of the minority's density over the majority's."""
    has_score, stands_for = np.isfinite(scores), np.exp(shift) * ~truth
    distinct, places = np.unique(scores[has_score & ~truth], return_inverse=True)
    if not len(distinct):
        return no_steps()
    mass = np.bincount(places, stands_for[has_score & ~truth])
    cells = np.floor(_STEPS_PER_LOGIT * _rank_logits(mass).round(9))
    starts = np.flatnonzero(np.diff(cells, prepend=-math.inf))
    edges, logits = distinct[starts[1:] - 1], _rank_logits(np.add.reduceat(mass, starts))
    # A row for each step, and then one for a missing score.
    terms = np.column_stack([np.ones(len(logits) + 1), [*logits, 0], [*0 * logits, 1]])
    step = np.where(has_score, np.searchsorted(edges, scores), len(logits))
    fit = _PRIOR
    if truth.any():
        fit = _logistic(terms, step, truth, shift + math.log(truth.sum() / stands_for.sum()))
    values = terms @ fit
    values -= math.log(np.exp(values)[step] @ stands_for / stands_for.sum())
    values = values.round(3)  # so that a processor's last bits change no verdict
    return Steps(edges=edges, values=values[:-1].copy(), missing=values[-1])


def _rank_logits(mass: Array) -> Array:
    below = np.cumsum(mass) - mass / 2
    return np.log(below / (mass.sum() - below))  # type: ignore[no-any-return]


def _logistic(terms: Array, step: Array, truth: Array, offset: Array) -> Array:
    """Events on one step share their terms, so they are summed by step first."""
    fit, pull, steps = np.zeros(len(_PRIOR)), np.diag(_PULL), len(terms)
    positives, odds_against = np.bincount(step, truth, steps), np.exp(-offset)
    used = terms[np.bincount(step, minlength=steps) > 0]
    for _ in range(30):
        p = 1 / (1 + np.exp(-(terms @ fit).clip(-40, 40))[step] * odds_against)
        gradient = terms.T @ (np.bincount(step, p, steps) - positives) + _PULL * (fit - _PRIOR)
        curvature = (terms.T * np.bincount(step, p * (1 - p), steps)) @ terms + pull
        change = np.linalg.solve(curvature, gradient)
        fit -= change / max(np.abs(used @ change).max() / 3, 1)  # a full one can overshoot
        if np.abs(change).max() < 1e-4:
            break
    return fit
