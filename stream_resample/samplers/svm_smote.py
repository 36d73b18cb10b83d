import importlib.util
import math
from typing import Any

import numpy as np

from stream_resample.engine.compiled import inlined
from stream_resample.engine.metric import SURVEY_SIZE
from stream_resample.engine.plan import Plan
from stream_resample.engine.shelf import NONE, live_slots, points_of
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Array
from stream_resample.engine.synthesis import (
    WEIGHT,
    Synthesis,
    make_due,
    new_synthesis,
    towards_neighbour,
    weigh,
)
from stream_resample.errors import SettingsError
from stream_resample.samplers.borderline_smote import rival_share
from stream_resample.samplers.options import Amount, Neighbours
from stream_resample.samplers.over import OverSampler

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
    out_step: Amount = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        if importlib.util.find_spec("sklearn") is None:
            raise SettingsError("SVMSMOTE needs scikit-learn; install it, or the svm extra")

    def _plan(self) -> Plan:
        rule = new_synthesis(self.k_neighbors, self.m_neighbors, self.out_step)
        return self._synthesising(_judge, _make, rule, notes=lambda width: 2, revised=_refit)


def _refit(stream: Stream) -> None:
    from sklearn.svm import SVC

    arrived, interval = stream.tally.arrived, max(stream.window, SURVEY_SIZE)
    if not stream.finished and arrived > _REFIT_GAP and arrived % _REFIT_GAP >= interval:
        return
    stored, recent, minority = stream.stored, stream.recent, stream.tally.classes["minority"]
    seeds, others = live_slots(stored), live_slots(recent)
    seeds = seeds[minority[stored.events["code"][seeds]] & (stored.notes[seeds, WEIGHT] >= 0)]
    others = others[~minority[recent.events["code"][others]]]
    if not (len(seeds) and len(others) and len(stream.metric.columns)):
        return
    stored.notes[seeds, WEIGHT] = 0
    seeds, others = (s[:: math.ceil(len(s) / _SVM_EVENTS)] for s in (seeds, others))
    points = np.concatenate([points_of(stored, seeds), points_of(recent, others)])
    numbers, categories = np.hsplit(points, [stream.metric.numbers])
    limit = _CLIP * np.maximum(1, np.quantile(np.abs(numbers), 0.9, axis=0))
    one_hot = [codes[:, None] == np.unique(codes) for codes in categories.T]
    features = np.hstack([numbers.clip(-limit, limit), *one_hot])
    support = SVC().fit(features, np.arange(len(points)) < len(seeds)).support_
    support = seeds[support[support < len(seeds)]]
    stored.notes[support, WEIGHT] = stored.notes[support, _RIVAL_SHARE] < 1
    stored.changes += 1


@inlined
def _judge(stream: Stream, rule: Synthesis) -> bool:
    slot = weigh(stream, 0.0) if stream.protected else NONE
    if slot != NONE:
        stream.stored.notes[slot, _RIVAL_SHARE] = rival_share(stream, rule)
    return True


@inlined
def _make(stream: Stream, rule: Synthesis) -> None:
    make_due(stream, rule, _grow)


@inlined
def _grow(stream: Stream, rule: Synthesis, seed: int, emission: Any, row: Array) -> None:
    stored = stream.stored
    if rule.falling_back or stored.notes[seed, _RIVAL_SHARE] >= 0.5:
        towards_neighbour(stream, rule, seed, emission, row, 1.0)
        return
    towards_neighbour(stream, rule, seed, emission, row, -rule.step)
    partners = min(rule.k, stored.queues[stored.events[seed].code].size - 1)
    for column in range(len(row)):
        low = high = stored.rows[seed, column]
        for partner in rule.partners[seed, :partners]:
            value = stored.rows[partner, column]
            if abs(value) < math.inf:
                low, high = min(low, value), max(high, value)
        if not math.isnan(row[column]):
            row[column] = min(max(row[column], low), high)
