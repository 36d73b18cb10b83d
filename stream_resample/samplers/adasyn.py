from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import Plan
from stream_resample.engine.queries import count_rivals
from stream_resample.engine.stream import Stream
from stream_resample.engine.synthesis import Synthesis, new_synthesis, weigh
from stream_resample.samplers.options import Neighbours
from stream_resample.samplers.over import OverSampler
from stream_resample.samplers.smote import interpolate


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

    def _plan(self) -> Plan:
        rule = new_synthesis(self.n_neighbors, self.n_neighbors)
        return self._synthesising(_judge, interpolate, rule)


@inlined
def _judge(stream: Stream, rule: Synthesis) -> bool:
    if stream.protected:
        weigh(stream, count_rivals(stream, rule.m))
    return True
