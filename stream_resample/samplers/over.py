"""The base of the methods that add minority events."""

import math
from typing import Any

import numpy as np

from stream_resample.engine import synthesis
from stream_resample.engine.engine import Output
from stream_resample.engine.loop import Judge, Make
from stream_resample.engine.plan import Plan
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Mix


class OverSampler(Method):
    """Keeps every event, and adds minority ones until the window has `majority_per_minority`."""

    majority_per_minority: Mix = 1.0

    def _synthesising(self, judge: Judge, make: Make, rule: Any, **more: Any) -> Plan:
        """A plan that uses the plain window only if `rule.m` neighbours decide a seed's weight."""
        more.setdefault("notes", lambda width: 1)
        return Plan(
            judge,
            rule,
            make=make,
            neighbours=max(rule.k, rule.m),
            recent=rule.m > 0,
            stored=True,
            resize=synthesis.resize,
            **more,
        )

    def _finish(self, data: DataSet) -> DataSet:
        return data.keeping(np.arange(len(data.codes)), self._make_up_shortfalls(data))

    def _shortfalls(self, data: DataSet) -> Any:
        """By class. All smaller classes grow, as in imbalanced-learn, or the named ones."""
        sizes = data.sizes
        grows = sizes < sizes.max() if self.minority is None else data.protected
        target = math.floor(sizes.max() / self.majority_per_minority + 1e-9)
        return np.maximum(target - sizes, 0) * grows

    def _make_up_shortfalls(self, data: DataSet) -> Output:
        shortfalls = self._shortfalls(data)
        engine = data.protecting(shortfalls > 0).judge(self).engine
        engine.plan.revised(engine.stream)
        return engine.synthesise(shortfalls.tolist())
