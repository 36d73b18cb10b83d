import numpy as np

from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import Plan
from stream_resample.engine.queries import MINORITY, has_closer, nearest
from stream_resample.engine.stream import Stream, own_point, remember
from stream_resample.engine.structs import Array, Struct, struct
from stream_resample.engine.tally import recent_minority
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Count, Neighbours


class CondensedNearestNeighbour(Method):
    """Keep the majority events that the ones kept so far would misclassify.

    The store holds the events kept from among the last `window`, so it forgets. An event is kept
    unless most of its `n_neighbors` nearest, among the stored minority and its class's store, are
    of its class. It is also kept while that store is smaller than `n_seeds_S` or the window's
    minority (up to `minority_window`), so well-separated classes still leave a usable majority.

    Parameters
    ----------
    n_neighbors
        None means 1.

    References
    ----------
    Hart, "The condensed nearest neighbor rule", 1968.
    """

    n_neighbors: Neighbours | None = None
    n_seeds_S: Count = 1

    def _plan(self) -> Plan:
        rule = _Rule(k=self.n_neighbors or 1, seeds=self.n_seeds_S)
        return Plan(_judge, rule, neighbours=rule.k, recent=True, fills_recent=False, stored=True)

    def _finish(self, data: DataSet) -> DataSet:
        generator = data.generator(self.seed)
        stores = [self._condense(data, generator.permutation(r)) for r in data.majority_classes()]
        return data.keeping(np.concatenate([data.minority_rows, *stores]))

    def _condense(self, data: DataSet, rows: Array) -> Array:
        """Pass over a class until its store classifies all of it rightly."""
        store, rest = rows[: self.n_seeds_S], rows[self.n_seeds_S :]
        while True:
            order = np.concatenate([store, rest, data.minority_rows])
            added = np.isin(rest, data.judge(self, order, seeds=len(store)).kept)
            if not added.any():
                return np.concatenate([store, rest[: max(data.quota(1) - len(store), 0)]])
            store, rest = np.concatenate([store, rest[added]]), rest[~added]


@struct
class _Rule(Struct):
    k: int
    seeds: int


@inlined
def _judge(stream: Stream, rule: _Rule) -> bool:
    if stream.protected:
        return True
    balance = 0 if stream.finished else min(recent_minority(stream.tally), stream.minority_window)
    full = stream.recent.queues[stream.code].size >= max(rule.seeds, balance)
    if full and _classified_rightly(stream, rule.k):
        return False
    remember(stream, stream.position)
    return True


@inlined
def _classified_rightly(stream: Stream, k: int) -> bool:
    winning = k // 2 + 1
    blocking = k - winning + 1
    rivals = nearest(stream, stream.stored, MINORITY, blocking)
    if rivals.count < blocking:
        return True
    squared = rivals.squared[blocking - 1]
    rival = stream.stored.events[rivals.slots[blocking - 1]].position
    point = own_point(stream)
    return has_closer(stream, stream.code, winning, point, stream.position, squared, rival)
