import copy
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from river import base

from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import Plan
from stream_resample.engine.queries import count_rivals, surrounded
from stream_resample.engine.selection import ranks_within_quota, turn
from stream_resample.engine.stream import Stream, own_row
from stream_resample.engine.structs import Struct, struct
from stream_resample.errors import SettingsError
from stream_resample.features.values import kind_of
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Mix, Neighbours


class InstanceHardnessThreshold(Method):
    """Keep the majority events that are easiest to classify.

    An event's hardness is how many of its `n_neighbors` nearest in the window are of another
    class. It is kept if that ranks, among its class's last `window` events, within the number that
    `majority_per_minority` allows. Equally easy events are thinned evenly.

    Parameters
    ----------
    estimator
        A river classifier to use instead of neighbours. Hardness is then one minus the probability
        that it gives an event's label, before it learns the event. It sees neither ignored fields
        nor missing values. If it raises, it keeps what it had learned of that chunk. Such a sampler
        can be pickled, but not saved.

    References
    ----------
    Smith, Martinez and Giraud-Carrier, "An instance level analysis of data complexity", 2014.
    """

    estimator: base.Estimator | None = None
    n_neighbors: Neighbours = 5
    majority_per_minority: Mix = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.estimator is not None and not hasattr(self.estimator, "predict_proba_one"):
            raise SettingsError(f"estimator must be a river classifier, not {self.estimator}")

    def _plan(self) -> Plan:
        rule = _Rule(k=self.n_neighbors)
        if self.estimator is None:
            return Plan(_judge, rule, neighbours=rule.k, recent=True, scores=True)
        hint = functools.partial(_hardness_then_learn, self)
        return Plan(_judge_by_hint, rule, scores=True, hint=hint)

    def _finish(self, data: DataSet) -> DataSet:
        # A copy, so that the live stream's estimator learns nothing here.
        method = dataclasses.replace(self, estimator=copy.deepcopy(self.estimator))
        return data.keeping_lowest(data.judge(method).scores, self.majority_per_minority)


def _hardness_then_learn(sampler: Any, event: Mapping[Any, Any], y: Any) -> float:
    x = {n: v for n, v in event.items() if sampler.reads(n) and kind_of(v) is not None}
    hardness: float = 1 - sampler.estimator.predict_proba_one(x).get(y, 0.0)
    sampler.estimator.learn_one(x, y)
    return hardness


@struct
class _Rule(Struct):
    k: int


@inlined
def _judge(stream: Stream, rule: _Rule) -> bool:
    if stream.protected:
        return True
    rivals = 0 if surrounded(stream, rule.k) else count_rivals(stream, rule.k)
    return ranks_within_quota(stream, rivals + turn(stream) / 2)


@inlined
def _judge_by_hint(stream: Stream, rule: _Rule) -> bool:
    return stream.protected or ranks_within_quota(stream, own_row(stream)[0])
