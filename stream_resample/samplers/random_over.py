from typing import Any

import numpy as np

from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context, shift_for
from stream_resample.kernels.structs import Array
from stream_resample.pipeline.rule import RuleSpec
from stream_resample.samplers.over import OverSampler, shortfalls
from stream_resample.selection.budget import largest_rate
from stream_resample.selection.chance import shift_of
from stream_resample.selection.strata import Budget, Choice, Selection, Strata
from stream_resample.selection.synthesis import Synthesis, allowance


class RandomOverSampler(OverSampler):
    """Repeat minority events at random.

    After each event of the largest class come, on average, as many copies as the last `window`
    events fell short of `majority_per_minority`. Each is drawn evenly from the stored minority.
    The first minority event pays for 100 copies, the second for 200, and so on up to 2,000 each.
    No feature is read.
    """

    def _spec(self) -> RuleSpec:
        return self._synthesising(Synthesis(), grow=_copy, select=Selection(_keep, _keep_rows))


@inlined
def _keep(context: Context, rule: Synthesis, score: float) -> bool:
    context.shift = shift_for(context, largest_rate(context)) if allowance(context) >= 1 else 0.0
    return True


def _keep_rows(scores: Array, strata: Strata, budget: Budget, generator: Any) -> Choice:
    main = np.argmax(strata.sizes * strata.protected)
    growth = shortfalls(strata, budget.mix)[main] / strata.sizes[main]
    return Choice(np.arange(len(scores)), shift=shift_of(1 + growth))


@inlined
def _copy(context: Context, rule: Synthesis, seed: int, emission: Any, row: Array) -> None:
    """A copy differs from its seed in nothing."""
