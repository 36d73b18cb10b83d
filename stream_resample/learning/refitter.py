"""The state of `RefitClassifier` behind its encoder: the pool, the model and when to refit it."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from stream_resample.kernels.compiled import entry_point
from stream_resample.kernels.structs import Array
from stream_resample.learning import tracking
from stream_resample.learning.drawn import DrawnSample
from stream_resample.learning.row_models import RowModel, TreeModel, fit_row_model
from stream_resample.scoring import pool
from stream_resample.scoring.inputs import ModelInputs
from stream_resample.scoring.trees import members_of, trees_from

_FEWEST_EVENTS = 4  # on each side, for a first fit
# After drift, the rows from before it are cut to span so many minority events, and weigh as fewer.
_OLD_KEPT, _OLD_WEIGHT = 300, 30


class Refitter:
    """Tells the minority classes from the rest. Within a side, classes share by their counts."""

    def __init__(self, estimator: Any, size: int, growth: float) -> None:
        self.estimator, self.growth = estimator, growth
        self.pool = pool.new_pool(size)
        self.tracker = tracking.Tracker(until_refit=1)
        self.model: RowModel | None = None
        self.sides: list[int] = []  # by class
        self.seen: list[float] = []  # by class, weighted
        self.faded_until = 0  # the rows taken before this one are from before the last drift
        loop = entry_point(tracking.track_one, self.tracker, 0.0, 0, 0.0)
        self.track_one = functools.partial(loop, int(self.tracker))

    def add_classes(self, count: int) -> None:
        """A new class counts as rare until the next refit."""
        for _ in range(count):
            self.sides.append(tracking.MINORITY if self.sides else tracking.MAJORITY)
            self.seen.append(0.0)

    def probabilities(self, scores: Any) -> list[Any]:
        """For each class, given the model's log-odds as a number or an array."""
        exp = math.exp if type(scores) is float else np.exp
        minority = 1 / (1 + exp(-_clipped(scores + self.tracker.bias)))
        by_side = (1 - minority, minority)
        if len(self.sides) == 2:
            return [by_side[side] for side in self.sides]
        totals = self._totals()
        return [
            by_side[s] * seen / totals[s] for s, seen in zip(self.sides, self.seen, strict=True)
        ]

    def refit(self, minority: Collection[int], declared: Array) -> None:
        """Given the sampler's protected classes, and a `FIELD` for each column."""
        self._choose_sides(minority)
        if tracking.has_drifted(self.tracker):
            self._fade_the_past()
        pool.reserve(self.pool, 0, len(declared))
        rows, members = pool.rows_of(self.pool), pool.members_of(self.pool)
        truth = np.array(self.sides)[members["code"]]
        is_old = np.arange(self.pool.taken - len(rows), self.pool.taken) < self.faded_until
        fading = _OLD_WEIGHT / max(truth[is_old].sum(), _OLD_WEIGHT)
        importance = np.where(is_old, fading, 1.0)
        self.tracker.until_refit = max(int(self.growth * (truth * importance).sum()), 1)
        weight = members["weight"] * importance
        if np.bincount(truth[weight > 0], minlength=2).min() < _FEWEST_EVENTS:
            return
        shift = members["shift"]
        if np.isnan(shift).any():  # all that is known is how the sampler changed the mix
            kept, seen = np.bincount(truth, members["weight"]), self._totals()
            shift = np.full(len(rows), math.log(kept[1] / kept[0] * seen[0] / seen[1]))
        sample = DrawnSample.around(rows, truth, np.arange(len(rows)), weight, shift, majority=0)
        inputs = ModelInputs.choose(rows, truth, declared)._replace(dated=True)
        if len(inputs.columns):
            self.model = fit_row_model(self.estimator, inputs, sample)
            real = np.bincount(truth, sample.real_weight)
            self.tracker.prior = math.log(real[1] / real[0])

    def capture(self) -> dict[str, Any]:
        return {
            "pool": pool.capture(self.pool),
            "tracker": {name: getattr(self.tracker, name) for name in tracking.TRACKER_MEMBERS},
            "model": members_of(self.model.trees)
            if isinstance(self.model, TreeModel)
            else self.model,
            "sides": list(self.sides),
            "seen": list(self.seen),
            "faded_until": self.faded_until,
        }

    def restore(self, saved: dict[str, Any], width: int) -> None:
        pool.restore(self.pool, saved["pool"])
        for name in tracking.TRACKER_MEMBERS:
            setattr(self.tracker, name, saved["tracker"][name])
        model = saved["model"]
        self.model = TreeModel(trees_from(model, width)) if isinstance(model, dict) else model
        self.sides, self.seen = list(saved["sides"]), list(saved["seen"])
        self.faded_until = saved["faded_until"]

    def _totals(self) -> list[float]:
        totals = [1e-300, 1e-300]
        for side, seen in zip(self.sides, self.seen, strict=True):
            totals[side] += seen
        return totals

    def _choose_sides(self, minority: Collection[int]) -> None:
        codes = range(len(self.sides))
        majority = [code for code in codes if self.seen[code] and code not in minority]
        if not (minority and majority):  # the sampler sees no imbalance
            usual = self.sides.index(tracking.MAJORITY)
            largest = max(codes, key=self.seen.__getitem__)
            majority = [largest if self.seen[largest] > 1.5 * self.seen[usual] else usual]
        sides = [int(code not in majority) for code in codes]
        if sides != self.sides:
            self.sides, self.model = sides, None
            tracking.restart(self.tracker)

    def _fade_the_past(self) -> None:
        rows, members = pool.rows_of(self.pool), pool.members_of(self.pool)
        # Where the rows after each minority event begin, from the latest back.
        after = np.flatnonzero(np.array(self.sides)[members["code"]])[::-1] + 1
        suspects = self.tracker.suspects
        change, first = (
            int(after[n]) if n < len(after) else 0 for n in (suspects, suspects + _OLD_KEPT)
        )
        self.pool.taken, self.faded_until, members = 0, change - first, members[first:]
        pool.extend(self.pool, rows[first:], members["code"], members["shift"], members["weight"])
        tracking.restart(self.tracker)


def _clipped(log_odds: Any) -> Any:
    return min(max(log_odds, -700), 700) if type(log_odds) is float else log_odds.clip(-700, 700)
