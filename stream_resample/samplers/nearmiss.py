from typing import Literal

import numpy as np

from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import Plan
from stream_resample.engine.queries import MAJORITY, MINORITY, farthest, mean_distance, nearest
from stream_resample.engine.reverse import is_minority_neighbour
from stream_resample.engine.selection import ranks_within_quota
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Struct, struct
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Mix, Neighbours


class NearMiss(Method):
    """Keep the majority events that lie nearest to the minority.

    An event's score is a mean distance to `n_neighbors` of the stored minority events. It is kept
    if the score ranks, among its class's scores in the last `window` events, within the number
    that `majority_per_minority` allows. Until a minority event is stored, all scores tie.
    During the first window, only the last quarter of the scores so far count.

    This hard rule often hurts a model; `SoftNearMiss` is the one to train on.

    Parameters
    ----------
    version
        1 keeps the lowest mean distance to the nearest, and 2 to the farthest. 3 considers only
        events among the `n_neighbors_ver3` nearest majority events of a stored minority event, and
        of those keeps the highest mean distance to the nearest. It may fall short of the mix.

    References
    ----------
    Mani and Zhang, "kNN approach to unbalanced data distributions", 2003.
    """

    version: Literal[1, 2, 3] = 1
    n_neighbors: Neighbours = 3
    n_neighbors_ver3: Neighbours = 3
    majority_per_minority: Mix = 1.0

    def _plan(self) -> Plan:
        rule = _Rule(k=self.n_neighbors, shortlist=self.n_neighbors_ver3)
        return Plan(
            (_judge_1, _judge_2, _judge_3)[self.version - 1],
            rule,
            neighbours=max(rule.k, rule.shortlist),
            recent=self.version == 3,
            stored=True,
            scores=True,
        )

    def _finish(self, data: DataSet) -> DataSet:
        scores = np.empty(len(data.codes))
        for majority in data.majority_classes():
            rows = np.union1d(majority, data.minority_rows)
            scores[rows] = data.judge(self, rows).scores
        return data.keeping_lowest(scores, self.majority_per_minority)


@struct
class _Rule(Struct):
    k: int
    shortlist: int


@inlined
def _judge_1(stream: Stream, rule: _Rule) -> bool:
    return stream.protected or ranks_within_quota(
        stream, mean_distance(nearest(stream, stream.stored, MINORITY, rule.k))
    )


@inlined
def _judge_2(stream: Stream, rule: _Rule) -> bool:
    return stream.protected or ranks_within_quota(
        stream, mean_distance(farthest(stream, stream.stored, MINORITY, rule.k))
    )


@inlined
def _judge_3(stream: Stream, rule: _Rule) -> bool:
    if stream.protected:
        return True
    if not is_minority_neighbour(stream, stream.stored, MAJORITY, rule.shortlist, _any):
        return False
    return ranks_within_quota(
        stream, -mean_distance(nearest(stream, stream.stored, MINORITY, rule.k))
    )


@inlined
def _any(stream: Stream, code: int, k: int) -> bool:
    return True
