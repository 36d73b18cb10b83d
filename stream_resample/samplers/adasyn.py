from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context
from stream_resample.options import Neighbours
from stream_resample.pipeline.rule import RuleSpec
from stream_resample.samplers.over import OverSampler
from stream_resample.scoring.neighbours import count_rivals
from stream_resample.selection.synthesis import Synthesis


class ADASYN(OverSampler):
    """`SMOTE` that grows more events from the minority events that are harder to learn.

    A minority event's share is the number of other classes' events among its `n_neighbors` nearest
    in the window, when it is judged. If no stored event has any, all share equally, and
    `counts.fallbacks` counts the events made so.

    References
    ----------
    He, Bai, Garcia and Li, "ADASYN: adaptive synthetic sampling approach for imbalanced
    learning", 2008.
    """

    n_neighbors: Neighbours = 5

    def _spec(self) -> RuleSpec:
        return self._synthesising(Synthesis(self.n_neighbors, self.n_neighbors), _difficulty)


@inlined
def _difficulty(context: Context, rule: Synthesis) -> float:
    return count_rivals(context, rule.m)
