"""Methods that apply `EditedNearestNeighbours` again and again."""

from typing import Annotated, Literal

from pydantic import Field

from stream_resample.options import Count, Neighbours
from stream_resample.pipeline.offline import Dataset
from stream_resample.samplers.base import Sampler
from stream_resample.samplers.chain import Composite
from stream_resample.samplers.enn import EditedNearestNeighbours

STREAM_ROUNDS = 5


class _Rounds(Composite):
    kind_sel: Literal["all", "mode"] = "all"

    def _round(self, n_neighbors: int) -> Sampler:
        return EditedNearestNeighbours(
            n_neighbors=n_neighbors, kind_sel=self.kind_sel, **self._shared()
        )


class RepeatedEditedNearestNeighbours(_Rounds):
    """ENN stages in a row, each seeing the survivors of the one before.

    A stream never stops changing, so it gets `max_iter` stages, or five if that is fewer. Each
    stage has the whole `lookahead`. `fit_resample` repeats until nothing changes, a majority class
    falls below the minority's size, or `max_iter` is reached.

    References
    ----------
    Tomek, "An experiment with the edited nearest-neighbor rule", 1976.
    """

    n_neighbors: Neighbours = 3
    max_iter: Annotated[Count, "The most rounds."] = 100

    def _methods(self) -> list[Sampler]:
        return [self._round(self.n_neighbors)] * min(self.max_iter, STREAM_ROUNDS)

    def _offline(self, data: Dataset) -> Dataset:
        for _ in range(self.max_iter):
            before, data = data, self._round(self.n_neighbors)._offline(data)
            if len(data) == len(before) or _smallest_majority(data) < data.strata.minority_size:
                break
        return data


class AllKNN(_Rounds):
    """ENN stages in a row with 1, 2, up to `n_neighbors` neighbours.

    Parameters
    ----------
    allow_minority
        Whether `fit_resample` goes on after a majority class falls below the minority's size.

    References
    ----------
    Tomek, "An experiment with the edited nearest-neighbor rule", 1976.
    """

    n_neighbors: Annotated[Neighbours, Field(le=50)] = 3  # each has a window of its own
    allow_minority: Annotated[bool, "Let a class fall below the minority's size."] = False

    def _methods(self) -> list[Sampler]:
        return [self._round(k) for k in range(1, self.n_neighbors + 1)]

    def _offline(self, data: Dataset) -> Dataset:
        for method in self._methods():
            data = method._offline(data)
            if _smallest_majority(data) < (1 if self.allow_minority else data.strata.minority_size):
                break
        return data


def _smallest_majority(data: Dataset) -> int:
    return int(data.strata.sizes[~data.strata.protected].min())
