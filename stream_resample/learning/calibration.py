"""From a classifier's scores on a sampled stream to probabilities on the real one.

The corrected log-probability of class c is, up to a constant,

    slope * log score_c  -  trust * tilt_c(x)  -  log rate_c  +  bias_c

`rate` is how much of the class the classifier learned lately, over how much there was. `tilt` is
how the sampler departs from that rate at x. With a slope and trust of 1 and no bias, this divides
the scores by the sampling rates. Those three are then fitted to an audit of unsampled events,
which corrects for a classifier that lags the rates or is overconfident, and for samplers that have
no rate to give.
"""

import collections
import math
from typing import Any

import numpy as np

from stream_resample.engine.compiled import compiled, kernel
from stream_resample.engine.structs import Array, enlarged

_AUDIT_SIZE = 2048
_AUDITS_PER_MINORITY = 5
_LONGEST_STRIDE = 128
_SHORTEST_STRIDE = 16  # for a class that fills the stream, once the audit is under way
_PRIOR = (10.0, 10.0, 2.0)  # how hard slope, trust and each bias are pulled towards their defaults
_LOWEST_SLOPE = 0.05  # so that calibration never reverses or erases the ranking
_CERTAIN = 10.0  # log-odds past this count for less and less
_SCORE, _TILT, _RATE = range(3)


class Calibrator:
    def __init__(self, window: int) -> None:
        self.waits: dict[Any, int] = {}  # by label: events to pass before the next audit
        self.learned: dict[Any, float] = collections.defaultdict(float)
        self._horizon = max(window, 2000)
        self._strides: dict[Any, int] = {}
        self._seen: dict[Any, float] = collections.defaultdict(float)
        self._codes: dict[Any, int] = {}
        self._fresh: list[tuple[dict[Any, float], dict[Any, float], int, float]] = []
        self._unfitted_events = 0
        self._events = 0
        self._audits = 0
        self._terms = np.zeros((0, 3, 0))
        self._outcomes = np.zeros(0, np.int64)
        self._weights = np.zeros(0)
        self._rates = np.zeros(0)
        self._fit = np.ones(2)  # slope, trust, then a bias for each class
        self._slope = self._trust = 1.0
        self._offsets: dict[Any, float] = {}
        self._next_strides: dict[Any, int] = {}

    def corrected(self, scores: dict[Any, float], tilts: dict[Any, float]) -> dict[Any, float]:
        logs = {
            label: self._slope * _softened_log(score)
            - self._trust * tilts.get(label, 0.0)
            + self._offsets.get(label, 0.0)
            for label, score in scores.items()
        }
        highest = max(logs.values(), default=0.0)
        odds = {label: math.exp(log - highest) for label, log in logs.items()}
        total = math.fsum(odds.values())
        return {label: value / total for label, value in odds.items()}

    def audit(self, scores: dict[Any, float], tilts: dict[Any, float], y: Any, w: float) -> None:
        """Note how an event was scored. It stands for those of its class since the last one."""
        code = self._codes.setdefault(y, len(self._codes))
        stride = self._strides.get(y, 1)
        self._strides[y] = following = self._next_strides.get(y, 1)
        self.waits[y] = following - 1
        self._seen[y] += stride * w
        self._unfitted_events += stride
        if y in scores:
            self._fresh.append((dict(scores), tilts, code, stride * w))
        if self._unfitted_events >= min(max(self._events // 8, 16), self._horizon // 4):
            self._refit()

    def _refit(self) -> None:
        labels = list(self._codes)
        self._store_fresh(labels)
        seen = np.array([self._seen[label] for label in labels])
        # One event's worth on both sides keeps the rate of a barely seen class near 1.
        self._rates = np.log((np.array([self.learned[label] for label in labels]) + 1) / (seen + 1))
        self._fit = _fitted(self._fit, self._terms, self._outcomes, self._weights)
        self._slope, self._trust = self._fit[:2].tolist()
        self._offsets = dict(zip(labels, (self._fit[2:] - self._rates).tolist(), strict=True))

        self._events += self._unfitted_events
        fading = math.exp(-self._unfitted_events / self._horizon)
        # A young model changes quickly, so its old scores say little about it.
        self._weights *= math.exp(-self._unfitted_events / min(self._events / 4, 4 * self._horizon))
        self._unfitted_events = 0
        for label in labels:
            self._seen[label] *= fading
            self.learned[label] *= fading
        shares = seen / max(seen.sum(), 1e-300)
        longest = 1 / (_AUDITS_PER_MINORITY * max(1 - shares.max(), 1e-9))
        longest = min(max(longest, _SHORTEST_STRIDE), _LONGEST_STRIDE, self._events / 100)
        self._next_strides = dict(
            zip(labels, (1 + shares * longest).astype(int).tolist(), strict=True)
        )

    def _store_fresh(self, labels: list[Any]) -> None:
        fresh, self._fresh = self._fresh[-_AUDIT_SIZE:], []
        size, classes = min(self._audits + len(fresh), _AUDIT_SIZE), len(labels)
        known = self._terms.shape[2]
        self._terms = enlarged(self._terms, (size, 3, classes))
        self._terms[:, _SCORE, known:] = _softened_log(0.0)
        self._outcomes = enlarged(self._outcomes, (size,))
        self._weights = enlarged(self._weights, (size,))
        self._rates, self._fit = (
            enlarged(self._rates, (classes,)),
            enlarged(self._fit, (2 + classes,)),
        )
        if fresh:
            rows = np.arange(self._audits, self._audits + len(fresh)) % _AUDIT_SIZE
            self._audits += len(fresh)
            scores, tilts, self._outcomes[rows], self._weights[rows] = zip(*fresh, strict=True)
            for code, label in enumerate(labels):
                self._terms[rows, _SCORE, code] = [_softened_log(s.get(label, 0.0)) for s in scores]
                self._terms[rows, _TILT, code] = [tilt.get(label, 0.0) for tilt in tilts]
            self._terms[rows, _RATE] = self._rates


def _softened_log(score: float) -> float:
    """Keeps the order of extreme scores, without letting a few of them decide the fit."""
    log = math.log(score) if score > 0 else -750.0
    return log if log > -_CERTAIN else -_CERTAIN - math.log1p(-_CERTAIN - log)


def _fitted(start: Array, terms: Array, outcomes: Array, weights: Array) -> Array:
    """Newton steps on the audit's penalised log loss, shortened until they lower it."""
    size = len(start)

    def measured(fit: Array) -> tuple[float, Array, Array]:
        gradient, curvature = np.zeros(size), np.zeros((size, size))
        loss = _measure(fit, terms, outcomes, weights, gradient, curvature, np.empty((3, size)))
        return loss, gradient, curvature

    fit, (loss, gradient, curvature) = start, measured(start)
    for _ in range(8):
        step = np.linalg.solve(curvature, gradient)
        if step @ gradient < 0.05:
            return _bounded(fit - step)
        for _ in range(12):
            trial = _bounded(fit - step)
            if (measures := measured(trial))[0] < loss:
                fit, (loss, gradient, curvature) = trial, measures
                break
            step /= 2
    return fit


def _bounded(fit: Array) -> Array:
    fit[0] = max(fit[0], _LOWEST_SLOPE)
    return fit


@kernel
def _measure(
    fit: Array,
    terms: Array,
    outcomes: Array,
    weights: Array,
    gradient: Array,
    curvature: Array,
    scratch: Array,
) -> float:
    loss = 0.0
    for i in range(len(fit)):
        pull, gap = _PRIOR[min(i, 2)], fit[i] - (i < 2)
        loss += pull * gap * gap / 2
        gradient[i] += pull * gap
        curvature[i, i] += pull
    for row in range(len(weights)):
        loss += _add_event(
            fit, terms[row], outcomes[row], weights[row], gradient, curvature, scratch
        )
    return loss


@compiled
def _add_event(
    fit: Array,
    terms: Array,
    y: int,
    weight: float,
    gradient: Array,
    curvature: Array,
    scratch: Array,
) -> float:
    classes, odds, mean = terms.shape[1], scratch[0], scratch[1]
    highest = -math.inf
    for c in range(classes):
        odds[c] = (
            fit[0] * terms[_SCORE, c] - fit[1] * terms[_TILT, c] - terms[_RATE, c] + fit[2 + c]
        )
        highest = max(highest, odds[c])
    loss, total = highest - odds[y], 0.0
    for c in range(classes):
        odds[c] = math.exp(odds[c] - highest) if odds[c] < highest else 1.0
        total += odds[c]
    mean[0] = mean[1] = 0.0
    for c in range(classes):
        p, score, tilt = odds[c] / total, terms[_SCORE, c], -terms[_TILT, c]
        mean[0] += p * score
        mean[1] += p * tilt
        mean[2 + c] = p
        for i, term in ((0, score), (1, tilt), (2 + c, 1.0)):
            gradient[i] += weight * (p - (c == y)) * term
            curvature[i, 0] += weight * p * term * score
            curvature[i, 1] += weight * p * term * tilt
            curvature[i, 2 + c] += weight * p * term
    for i in range(len(fit)):
        for j in range(len(fit)):
            curvature[i, j] -= weight * mean[i] * mean[j]
    return weight * (loss + math.log(total))  # type: ignore[no-any-return]
