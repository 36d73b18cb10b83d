"""A cheap first stage, which lets only some events through to be scored in full.

An event passes with a known probability that rises with the linear part of its score, and that
probability is also a ceiling on its keep probability. The screen is opened until the ceiling
hardly touches the minority's neighbourhood, so it stays wide open where a line tells little.
"""

import math
from typing import Annotated, Any

import numpy as np

from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.metric import TEXT, Metric
from stream_resample.kernels.structs import Array, Struct, struct
from stream_resample.selection.chance import inclusion_factor

_TERM = np.dtype([("column", "i8"), ("centre", "f8"), ("gain", "f8"), ("limit", "f8")], align=True)
_MOST_TERMS = 12
_STEEPNESS = 2 / math.log(2)  # the neighbours' part of a score rises about as the linear part does
_LEAST_SHARE, _MOST_SHARE = 0.03, 0.5  # outside these, passing fewer saves little time
_SLACK = 1.8  # at least so many pass for each that is kept
_FLOOR = 0.35  # of the share that passes
_TOLERANCE = 0.01  # the mean part of their keep probability that minority events may lose
_MOST_CUT = 0.08  # the same for new ones, beyond which it is fitted again


@struct
class Screen(Struct):
    terms: Annotated[Array, _TERM, 1]
    evidence_weight: float
    floor: float  # 1 while the screen is wide open
    factor: float
    rate: float  # the budget that it was fitted to, and how far that has risen since
    widening: float
    # Minority events since the last fit, and the parts of their keep probabilities that were cut.
    cases: int
    cut: float

    @property
    def is_failing(self) -> bool:
        return self.cut > _MOST_CUT * self.cases + 2

    def follow(self, metric: Metric, evidence_weight: float) -> None:
        """Take the most telling terms of a linear score, and open wide."""
        columns = metric.columns[: metric.numbers]
        weights = _STEEPNESS * metric.leans
        limits = np.abs(weights) * metric.limits[columns]
        axes = np.argsort(-limits, kind="stable")[: min(_MOST_TERMS, np.count_nonzero(limits))]
        terms = np.zeros(len(axes), _TERM)
        terms["column"], terms["centre"] = columns[axes], metric.centres[columns[axes]]
        terms["gain"], terms["limit"] = weights[axes] * metric.gains[columns[axes]], limits[axes]
        self.terms, self.evidence_weight = terms, _STEEPNESS * evidence_weight
        self.floor, self.factor, self.cases, self.cut = 1.0, 0.0, 0, 0.0

    def narrow(self, rate: float, usual: Array, at_cases: Array, wanted: Array) -> None:
        """Given `screen_odds` of some majority and minority events, and the latter's wishes."""
        share = max(_SLACK * rate, _LEAST_SHARE)
        while share < _MOST_SHARE:
            floor = _FLOOR * share
            factor = inclusion_factor(usual, (share - floor) * len(usual))
            kept = np.minimum((floor + factor * at_cases) / wanted, 1)
            if math.fsum(kept) >= (1 - _TOLERANCE) * len(kept):
                self.floor, self.factor, self.rate, self.widening = floor, factor, share / _SLACK, 1
                return
            share *= 1.25

    def capture(self) -> dict[str, Any]:
        terms = {name: self.terms[name].copy() for name in _TERM.names or ()}
        return {"terms": terms} | {name: getattr(self, name) for name in _SCALARS}

    def restore(self, tree: dict[str, Any], width: int) -> None:
        terms = np.zeros(len(tree["terms"]["column"]), _TERM)
        for name in _TERM.names or ():
            terms[name] = tree["terms"][name]
        terms["column"] = np.arange(width)[terms["column"]]  # compiled code checks no bounds
        self.terms = terms
        for name in _SCALARS:
            setattr(self, name, tree[name])


_SCALARS = ("evidence_weight", "floor", "factor", "rate", "widening", "cases", "cut")


def open_screen() -> Screen:
    return Screen(terms=np.zeros(0, _TERM), floor=1.0, rate=1.0)


@inlined
def pass_probability(screen: Screen, row: Array, evidence: float) -> float:
    if screen.floor == 1:
        return 1.0
    leaning = screen.factor * screen_odds(screen, row, evidence)
    return min(1.0, screen.widening * (screen.floor + leaning))


@inlined
def keep_up(screen: Screen, rate: float) -> None:
    """A burst of the minority raises the budget at once."""
    screen.widening = max(rate / screen.rate, 1.0)


@inlined
def screen_odds(screen: Screen, row: Array, evidence: float) -> float:
    power = screen.evidence_weight * evidence
    for place in range(len(screen.terms)):
        term = screen.terms[place]
        value = row[np.uint64(term.column)]
        part = min(max((value - term.centre) * term.gain, -term.limit), term.limit)
        power += part if abs(value) < TEXT else 0.0
    # Two to that power, within 6%, by writing it into a float's exponent.
    return np.int64((min(max(power, -60.0), 60.0) + 1023) * 2.0**52).view(np.float64)
