import numpy as np

from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import NoOptions, Plan
from stream_resample.engine.selection import class_rate, coin, largest_rate
from stream_resample.engine.stream import Stream, uniform
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Mix


class RandomUnderSampler(Method):
    """Keep majority events at random.

    Each majority event is kept with the probability that would have left `majority_per_minority`
    of its class for each minority event among the last `window`. No feature is read.

    Examples
    --------
    >>> sampler = RandomUnderSampler(majority_per_minority=2, minority="fraud", seed=1)
    >>> labels = (["legitimate"] * 99 + ["fraud"]) * 100
    >>> batch = sampler.resample_many([{}] * len(labels), labels)
    >>> sampler.counts["fraud"].kept, round(sampler.counts["legitimate"].kept, -2)
    (100, 200)
    """

    majority_per_minority: Mix = 1.0

    def _plan(self) -> Plan:
        return Plan(_judge)

    def _finish(self, data: DataSet) -> DataSet:
        return data.keeping_by_chance(np.ones(len(data.codes)), self)


@inlined
def _judge(stream: Stream, rule: NoOptions) -> bool:
    rate = largest_rate(stream) if stream.protected else class_rate(stream, stream.code)
    return coin(stream, rate, uniform(stream))
