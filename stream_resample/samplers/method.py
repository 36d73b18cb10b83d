"""The base of the samplers that are a single rule."""

from typing import Annotated

from stream_resample.options import Mix, Share, Size
from stream_resample.pipeline.engine import Engine
from stream_resample.pipeline.offline import Dataset, generator
from stream_resample.pipeline.rule import RuleSpec
from stream_resample.samplers.base import Sampler
from stream_resample.selection.strata import Budget


class Method(Sampler):
    """A subclass declares its options and fills in `_spec`, which serves online and offline."""

    def _spec(self) -> RuleSpec:
        raise NotImplementedError

    @property
    def _budget(self) -> Budget:
        return Budget(getattr(self, "majority_per_minority", 1.0))

    def _engine(self) -> Engine:
        return Engine(self._spec(), self, self._budget)

    def _offline(self, data: Dataset) -> Dataset:
        spec = self._spec()
        scores = data.score(spec, self).scores
        return data.keeping(spec.select.offline(scores, data.strata, self._budget, generator(self)))


class UnderSampler(Method):
    """A method that thins the majority to a budget, which is one of three.

    Parameters
    ----------
    majority_per_minority
        So many events of each majority class for each minority event.
    keep
        This share of the majority, whatever the labels do: 0.02, or "2%".
    size
        At most so many events in all, the whole minority among them. It needs a finished input.
    """

    majority_per_minority: Annotated[Mix | None, "Majority events for each minority one."] = 1.0
    keep: Annotated[Share | None, "Or keep this share of the majority: 0.02 or 2%."] = None
    size: Annotated[Size | None, "Or keep at most this many rows in all. Needs a file."] = None

    @property
    def _budget(self) -> Budget:
        return Budget(self.majority_per_minority or 1.0, self.keep or 0.0, self.size or 0)
