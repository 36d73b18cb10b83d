"""The base of the samplers that are a single rule."""

from stream_resample.pipeline.engine import Engine
from stream_resample.pipeline.offline import Dataset, generator
from stream_resample.pipeline.rule import RuleSpec
from stream_resample.samplers.base import Sampler


class Method(Sampler):
    """A subclass declares its options and fills in `_spec`, which serves online and offline."""

    def _spec(self) -> RuleSpec:
        raise NotImplementedError

    @property
    def _mix(self) -> float:
        return getattr(self, "majority_per_minority", 1.0)

    def _engine(self) -> Engine:
        return Engine(self._spec(), self, self._mix)

    def _offline(self, data: Dataset) -> Dataset:
        spec = self._spec()
        scores = data.score(spec, self).scores
        return data.keeping(spec.select.offline(scores, data.strata, self._mix, generator(self)))
