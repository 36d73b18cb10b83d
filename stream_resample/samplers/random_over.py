import math
from typing import Any

import numpy as np

from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import Plan
from stream_resample.engine.selection import largest_rate
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Array
from stream_resample.engine.synthesis import Synthesis, allowance, make_due, new_synthesis, weigh
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.over import OverSampler


class RandomOverSampler(OverSampler):
    """Repeat minority events at random.

    After each event of the largest class come, on average, as many copies as the last `window`
    events fell short of `majority_per_minority`. Each is drawn evenly from the stored minority.
    The first minority event pays for 100 copies, the second for 200, and so on up to 2,000 each.
    No feature is read.
    """

    def _plan(self) -> Plan:
        return self._synthesising(_judge, _make, new_synthesis())

    def _finish(self, data: DataSet) -> DataSet:
        growth = (self._shortfalls(data) / np.maximum(data.sizes, 1)).max()
        made = self._make_up_shortfalls(data)
        return data.keeping(np.arange(len(data.codes)), made, shift=math.log1p(growth))


@inlined
def _judge(stream: Stream, rule: Synthesis) -> bool:
    if stream.protected:
        weigh(stream, 1.0)
    stream.shift = abs(math.log(largest_rate(stream))) if allowance(stream) >= 1 else 0.0
    return True


@inlined
def _make(stream: Stream, rule: Synthesis) -> None:
    make_due(stream, rule, _copy)


@inlined
def _copy(stream: Stream, rule: Synthesis, seed: int, emission: Any, row: Array) -> None:
    """A copy differs from its seed in nothing."""
