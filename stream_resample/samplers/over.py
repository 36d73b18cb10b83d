"""The base of the methods that add minority events."""

import math
from typing import Any

import numpy as np

from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context
from stream_resample.kernels.structs import Array
from stream_resample.options import Mix
from stream_resample.pipeline.offline import Dataset, generator
from stream_resample.pipeline.rule import Filled, Grow, Learn, RuleSpec, Score, Side, no_score
from stream_resample.pipeline.workspace import check_synthetic
from stream_resample.samplers.method import Method
from stream_resample.selection.roles import STRAYS
from stream_resample.selection.strata import Budget, Choice, Selection, Strata
from stream_resample.selection.synthesis import Synthesis, interpolate, learn_weight


@inlined
def _keep(context: Context, rule: Synthesis, score: float) -> bool:
    return True


def _keep_rows(scores: Array, strata: Strata, budget: Budget, generator: Any) -> Choice:
    return Choice(np.arange(len(scores)))


_KEEP_ALL = Selection(_keep, _keep_rows)


class OverSampler(Method):
    """Keeps every event, and adds minority ones until the window has `majority_per_minority`."""

    majority_per_minority: Mix = 1.0

    def _synthesising(
        self,
        rule: Synthesis,
        score: Score = no_score,
        learn: Learn = learn_weight,
        grow: Grow = interpolate,
        select: Selection = _KEEP_ALL,
    ) -> RuleSpec:
        """The plain window is used only if `rule.m` neighbours decide a seed's weight."""
        return RuleSpec(
            score,
            select,
            learn,
            rule,
            Side.MINORITY,
            grow,
            neighbours=max(rule.k, rule.m),
            recent=Filled.ON_ARRIVAL if rule.m else Filled.NEVER,
            stored=Filled.ON_ARRIVAL,
        )

    def _offline(self, data: Dataset) -> Dataset:
        spec, counts = self._spec(), shortfalls(data.strata, self.majority_per_minority)
        check_synthetic(int(counts.max()), len(data), len(data.encoder.names))
        scored = data.score(spec, self)
        choice = spec.select.offline(scored.scores, data.strata, self._budget, generator(self))
        return data.keeping(choice, scored.synthesise(counts.tolist()))


def shortfalls(strata: Strata, mix: float) -> Array:
    """By class. Each minority class grows, as in imbalanced-learn, but for a few stray labels."""
    sizes = strata.sizes
    stray = sizes < min(STRAYS, sizes[strata.protected].max() / 10)
    target = math.floor(sizes.max() / mix + 1e-9)
    return np.maximum(target - sizes, 0) * (strata.protected & ~stray)  # type: ignore[no-any-return]
