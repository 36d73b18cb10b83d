from typing import Any

import numpy as np

from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context, shift_for
from stream_resample.kernels.rule import NoOptions
from stream_resample.kernels.structs import Array
from stream_resample.options import Mix
from stream_resample.pipeline.rule import RuleSpec, no_score
from stream_resample.samplers.method import Method
from stream_resample.selection.budget import largest_rate
from stream_resample.selection.chance import shift_of
from stream_resample.selection.strata import Budget, Choice, Selection, Strata


class ClassWeights(Method):
    """Drop nothing, and weight the minority up instead.

    A minority event's `base_weight` is multiplied by what it takes for the last `window` events to
    have `majority_per_minority` of the largest class's weight for each unit of the minority's.
    Majority events keep their weight. No feature is read.
    """

    majority_per_minority: Mix = 1.0

    @property
    def weighs_classes(self) -> bool:
        return True

    def _spec(self) -> RuleSpec:
        return RuleSpec(no_score, Selection(_weigh, _weigh_rows))


@inlined
def _weigh(context: Context, rule: NoOptions, score: float) -> bool:
    rate = largest_rate(context)
    context.shift = shift_for(context, rate)
    if context.protected:
        context.class_weight = 1 / rate
    return True


def _weigh_rows(scores: Array, strata: Strata, budget: Budget, generator: Any) -> Choice:
    sizes, protected = strata.sizes, strata.protected
    weight = max(1, sizes[~protected].max() / (budget.mix * sizes[protected].sum()))
    weights = np.where(protected[strata.codes], weight, 1.0)
    return Choice(np.arange(len(weights)), shift=shift_of(weight), class_weight=weights)
