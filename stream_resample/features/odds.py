"""Fit SoftNearMiss's score to the stored events: what odds go with its two kinds of evidence."""

from typing import NamedTuple

import numpy as np

from stream_resample.engine.structs import Array
from stream_resample.features.inference import Use

_LINEAR_SHARE = 0.5  # beside the neighbours' log-odds
_LINEAR_FIELDS = 64  # the most telling ones
_BOLDNESS = 1.7  # models trained best on samples sharper than the fitted odds
_SLOPES = (0.2, 4.0)  # of log-odds, per standard deviation of the majority's scores
_IMAGINED = np.full(3, 1.5)  # minority scores, which steady the fit while real ones are few


class Score(NamedTuple):
    """`offset + ratio_weight * ratio + leans @ point`, with the leans by raw column."""

    offset: float
    ratio_weight: float
    leans: Array


def fit_score(fields: Array, rows: Array, ratios: Array, minority: Array, clip: float) -> Score:
    """`ratios` are the neighbour scores that the rows got before they were stored."""
    leans, scored = np.zeros(len(fields)), ~np.isnan(ratios)
    rows, ratios, minority = rows[scored], ratios[scored], minority[scored]
    if np.sum(~minority) < 8:
        return Score(0.0, 0.0, leans)
    ratio_weight = _slope(ratios, minority)
    scores = ratio_weight * ratios
    numbers = np.flatnonzero(fields["use"] == Use.NUMBER)
    # Unclipped numbers are unscaled too, and a penalty on their weights would mean nothing.
    if minority.sum() >= 2 and len(numbers) and clip < np.inf:
        # In an order that the fields' names and places do not affect, so neither does rounding.
        numbers = numbers[np.lexsort((fields["order"][numbers], -fields["emphasis"][numbers]))]
        numbers = numbers[:_LINEAR_FIELDS]
        points = _points(fields[numbers], rows[:, numbers], clip)
        weights = _LINEAR_SHARE * _logistic(points, minority)
        scores, leans[numbers] = scores + points @ weights, weights
    sharpness = _BOLDNESS * _slope(scores, minority)
    offset = -sharpness * float(np.median(scores[~minority]))
    return Score(offset, sharpness * ratio_weight, sharpness * leans)


def _points(fields: Array, rows: Array, clip: float) -> Array:
    with np.errstate(over="ignore"):
        standard = np.where(np.isfinite(rows), rows - fields["centre"], 0) / fields["spread"]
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
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    weights = np.where(minority, 1, minority.sum() / np.sum(~minority))
    ridge = np.diag([1.0] * (inputs.shape[1] - 1) + [1e-3])
    fit = np.zeros(inputs.shape[1])
    for _ in range(6):
        p = (1 + np.tanh(inputs @ fit / 2)) / 2
        curvature = (inputs.T * (weights * p * (1 - p))) @ inputs + ridge
        fit += np.linalg.solve(curvature, inputs.T @ (weights * (minority - p)) - ridge @ fit)
    return fit[:-1]
