"""Fit a score to the stored events: what odds go with each kind of evidence.

BLAS and NumPy's own `exp` round differently from one processor to the next, so they are not used.
"""

import math
from typing import NamedTuple

import numpy as np

from stream_resample.events.fields import Use
from stream_resample.kernels.arithmetic import exp
from stream_resample.kernels.compiled import compiled, kernel
from stream_resample.kernels.metric import TEXT
from stream_resample.kernels.structs import Array

_LINEAR_SHARE = 0.5  # beside the neighbours' log-odds
_LINEAR_FIELDS = 64  # the most telling ones
_BOLDNESS = 1.7  # models trained best on samples sharper than the fitted odds
_SLOPES = (0.2, 4.0)  # of log-odds, per standard deviation of the majority's scores
_IMAGINED = np.full(3, 1.5)  # minority scores, which steady the fit while real ones are few
_NEWTON_STEPS = 6


class Score(NamedTuple):
    """`offset + ratio_weight * ratio + evidence_weight * evidence + leans @ point`."""

    offset: float
    ratio_weight: float
    evidence_weight: float
    leans: Array
    """By raw column."""


def fit_score(
    fields: Array, rows: Array, ratios: Array, evidence: Array, minority: Array, clip: float
) -> Score:
    """`ratios` and `evidence` are what the rows got before they were stored or counted."""
    leans, scored = np.zeros(len(fields)), ~np.isnan(ratios)
    rows, ratios, evidence, minority = (a[scored] for a in (rows, ratios, evidence, minority))
    if np.sum(~minority) < 8:
        return Score(0.0, 0.0, 0.0, leans)
    ratio_weight, evidence_weight = _slope(ratios, minority), 0.0
    scores = ratio_weight * ratios
    if minority.sum() >= 2:
        # Unclipped numbers are unscaled too, and a penalty on their weights would mean nothing.
        numbers = np.flatnonzero((fields["use"] == Use.NUMBER.value) & (clip < math.inf))
        # In an order that the fields' names and places do not affect, so neither does rounding.
        numbers = numbers[np.lexsort((fields["order"][numbers], -fields["emphasis"][numbers]))]
        numbers = numbers[:_LINEAR_FIELDS]
        inputs = np.column_stack([evidence, _points(fields[numbers], rows[:, numbers], clip)])
        weights = _LINEAR_SHARE * _logistic(inputs, minority)
        scores += np.cumsum(inputs * weights, axis=1)[:, -1]
        evidence_weight, leans[numbers] = weights[0], weights[1:]
    sharpness = _BOLDNESS * _slope(scores, minority)
    offset = -sharpness * float(np.median(scores[~minority]))
    return Score(offset, sharpness * ratio_weight, sharpness * evidence_weight, sharpness * leans)


def _points(fields: Array, rows: Array, clip: float) -> Array:
    with np.errstate(over="ignore"):
        standard = np.where(np.abs(rows) < TEXT, rows - fields["centre"], 0) / fields["spread"]
    points: Array = standard.clip(-clip, clip) * np.sqrt(fields["emphasis"])
    return points


def _slope(scores: Array, minority: Array) -> float:
    """How fast the minority's log-odds rise with a score."""
    centre, spread = scores[~minority].mean(), scores[~minority].std()
    if spread < 1e-6:
        return 0.0
    standard = np.concatenate([(scores - centre) / spread, _IMAGINED])
    sides = np.concatenate([minority, np.ones(len(_IMAGINED), bool)])
    return float(np.clip(_logistic(standard[:, None], sides)[0], *_SLOPES) / spread)


def _logistic(inputs: Array, minority: Array) -> Array:
    """Ridge logistic regression, with the majority weighted down to the minority's size."""
    size = inputs.shape[1] + 1
    padded, fit = np.ones((len(inputs), size)), np.zeros(size)
    padded[:, :-1] = inputs
    _newton(padded, minority, minority.sum() / np.sum(~minority), fit, np.empty((size, size + 1)))
    return fit[:-1]


@kernel
def _newton(inputs: Array, minority: Array, thinning: float, fit: Array, system: Array) -> None:
    """`system` is the upper half of the curvature, with the gradient as its last column."""
    size = len(fit)
    for _ in range(_NEWTON_STEPS):
        for i in range(size):
            ridge = 1.0 if i < size - 1 else 1e-3
            for j in range(size):
                system[i, j] = ridge * (i == j)
            system[i, size] = -ridge * fit[i]
        for row in range(len(inputs)):
            x, log_odds = inputs[row], 0.0
            for i in range(size):
                log_odds += x[i] * fit[i]
            p = 1 / (1 + exp(-min(max(log_odds, -40.0), 40.0)))
            weight = 1.0 if minority[row] else thinning
            for i in range(size):
                system[i, size] += weight * (minority[row] - p) * x[i]
                _add_multiple(system[i, i:size], weight * p * (1 - p) * x[i], x[i:])
        _add_solution(system, fit)


@compiled
def _add_solution(system: Array, fit: Array) -> None:
    """Gaussian elimination, which needs no pivoting for a positive definite matrix."""
    size = len(fit)
    for i in range(size):
        for j in range(i + 1, size):
            _add_multiple(system[j, j:], -system[i, j] / system[i, i], system[i, j:])
    for i in range(size - 1, -1, -1):
        step = system[i, size] / system[i, i]
        fit[i] += step
        for j in range(i):
            system[j, size] -= system[j, i] * step


@compiled
def _add_multiple(target: Array, factor: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += factor * source[i]
