import importlib.util
import math
from typing import Annotated, Any

import numpy as np

from stream_resample.errors import SettingsError
from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context
from stream_resample.kernels.metric import TEXT
from stream_resample.kernels.reservoir import RESERVOIR_SIZE
from stream_resample.kernels.structs import Array
from stream_resample.kernels.window import NONE, live_slots, points_of
from stream_resample.options import Amount, Neighbours
from stream_resample.pipeline.rule import RuleSpec
from stream_resample.samplers.over import OverSampler
from stream_resample.scoring.neighbours import rival_share
from stream_resample.selection.synthesis import WEIGHT, Synthesis, towards_neighbour, weigh

_RIVAL_SHARE = 1  # a note
_SVM_EVENTS = 1000  # of each side, at most
_REFIT_GAP = 4096  # events, at least: a small window is revised more often than an SVM is worth
_CLIP = 10.0  # spreads: one outlier would otherwise set the kernel's width


class SVMSMOTE(OverSampler):
    """`SMOTE` from the minority's support vectors. Needs scikit-learn, the `svm` extra.

    About once a window, an RBF SVM is fitted to the stored minority and to up to 1,000
    majority events spread over the window. Seeds are its minority support vectors, except those
    whose `m_neighbors` nearest were all of other classes. If there are none, all stored events are
    seeds, and `counts.fallbacks` counts the events made so.

    Parameters
    ----------
    out_step
        A seed with mostly minority neighbours moves away from a neighbour, by up to this share of
        the gap, but never out of the range that it and its neighbours span. Others move towards.

    References
    ----------
    Nguyen, Cooper and Kamei, "Borderline over-sampling for imbalanced data classification", 2011.
    """

    k_neighbors: Neighbours = 5
    m_neighbors: Neighbours = 10
    out_step: Annotated[Amount, "How far to extrapolate."] = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if importlib.util.find_spec("sklearn") is None:
            raise SettingsError("SVMSMOTE needs scikit-learn; install it, or the svm extra")

    def _spec(self) -> RuleSpec:
        rule = _SupportVectors(self.k_neighbors, self.m_neighbors, self.out_step)
        return self._synthesising(rule, _rival_share, _note_share, _grow)


class _SupportVectors(Synthesis):
    def notes(self, width: int) -> int:
        return 2

    is_refitted = True

    def revised(self, context: Context) -> None:
        arrived = context.balance.arrived
        if arrived <= _REFIT_GAP or arrived % _REFIT_GAP < max(context.window, RESERVOIR_SIZE):
            self.fit(context)

    def fit(self, context: Context) -> None:
        from sklearn.svm import SVC

        stored, recent, minority = (
            context.stored,
            context.recent,
            context.balance.classes["minority"],
        )
        seeds, others = live_slots(stored), live_slots(recent)
        seeds = seeds[minority[stored.events["code"][seeds]] & (stored.notes[seeds, WEIGHT] >= 0)]
        others = others[~minority[recent.events["code"][others]]]
        if not (len(seeds) and len(others) and len(context.metric.columns)):
            return
        stored.notes[seeds, WEIGHT] = 0
        seeds, others = (s[:: math.ceil(len(s) / _SVM_EVENTS)] for s in (seeds, others))
        points = np.concatenate([points_of(stored, seeds), points_of(recent, others)])
        numbers, categories = np.hsplit(points, [context.metric.numbers])
        limit = _CLIP * np.maximum(1, np.quantile(np.abs(numbers), 0.9, axis=0))
        one_hot = [codes[:, None] == np.unique(codes) for codes in categories.T]
        features = np.hstack([numbers.clip(-limit, limit), *one_hot])
        support = SVC().fit(features, np.arange(len(points)) < len(seeds)).support_
        support = seeds[support[support < len(seeds)]]
        stored.notes[support, WEIGHT] = stored.notes[support, _RIVAL_SHARE] < 1
        stored.changes += 1


@inlined
def _rival_share(context: Context, rule: Synthesis) -> float:
    return rival_share(context, rule.m)


@inlined
def _note_share(context: Context, rule: Synthesis, share: float) -> None:
    """It is no seed until an SVM has made it one."""
    slot = weigh(context, 0.0)
    if slot != NONE:
        context.stored.notes[slot, _RIVAL_SHARE] = share


@inlined
def _grow(context: Context, rule: Synthesis, seed: int, emission: Any, row: Array) -> None:
    stored = context.stored
    if rule.falling_back or stored.notes[seed, _RIVAL_SHARE] >= 0.5:
        towards_neighbour(context, rule, seed, emission, row, 1.0)
        return
    towards_neighbour(context, rule, seed, emission, row, -rule.step)
    partners = min(rule.k, stored.queues[stored.events[seed].code].size - 1)
    for column in range(len(row)):
        low = high = stored.rows[seed, column]
        for partner in rule.partners[seed, :partners]:
            value = stored.rows[partner, column]
            if abs(value) < TEXT:
                low, high = min(low, value), max(high, value)
        if row[column] < math.inf:
            row[column] = min(max(row[column], low), high)
