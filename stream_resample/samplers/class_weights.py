import math

import numpy as np

from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import NoOptions, Plan
from stream_resample.engine.selection import largest_rate
from stream_resample.engine.stream import Stream
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Mix


class ClassWeights(Method):
    """Drop nothing, and weight the minority up instead.

    A minority event's `base_weight` is multiplied by what it takes for the last `window` events to
    have `majority_per_minority` of the largest class's weight for each unit of the minority's.
    Majority events keep their weight. No feature is read.
    """

    majority_per_minority: Mix = 1.0

    def _plan(self) -> Plan:
        return Plan(_judge, weighs=True)

    def _finish(self, data: DataSet) -> DataSet:
        sizes = data.sizes
        weight = max(1, sizes.max() / (self.majority_per_minority * sizes[data.protected].min()))
        weights = np.where(data.protected[data.codes], weight, 1.0)
        return data.keeping(np.arange(len(weights)), class_weight=weights, shift=math.log(weight))


@inlined
def _judge(stream: Stream, rule: NoOptions) -> bool:
    weight = 1 / largest_rate(stream)
    stream.shift = math.log(weight)
    if stream.protected:
        stream.class_weight = weight
    return True
