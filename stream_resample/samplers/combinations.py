"""Published methods that are two others in a row."""

from stream_resample.options import Count, Mix, Neighbours
from stream_resample.samplers.base import Sampler
from stream_resample.samplers.chain import Composite
from stream_resample.samplers.condensed import CondensedNearestNeighbour
from stream_resample.samplers.enn import EditedNearestNeighbours
from stream_resample.samplers.smote import SMOTE
from stream_resample.samplers.tomek import TomekLinks


class OneSidedSelection(Composite):
    """`CondensedNearestNeighbour | TomekLinks`: drop the redundant, then the borderline.

    References
    ----------
    Kubat and Matwin, "Addressing the curse of imbalanced training sets", 1997.
    """

    n_neighbors: Neighbours | None = None
    n_seeds_S: Count = 1

    def _methods(self) -> list[Sampler]:
        condense = CondensedNearestNeighbour(
            n_neighbors=self.n_neighbors, n_seeds_S=self.n_seeds_S, **self._shared()
        )
        return [condense, TomekLinks(**self._shared())]


class _CleanedSMOTE(Composite):
    k_neighbors: Neighbours = 5
    majority_per_minority: Mix = 1.0

    def _smote(self) -> SMOTE:
        mix = self.majority_per_minority
        return SMOTE(k_neighbors=self.k_neighbors, majority_per_minority=mix, **self._shared())


class SMOTEENN(_CleanedSMOTE):
    """`SMOTE | EditedNearestNeighbours`. The cleaning drops majority events only.

    References
    ----------
    Batista, Prati and Monard, "A study of the behavior of several methods for balancing machine
    learning training data", 2004.
    """

    n_neighbors: Neighbours = 3

    def _methods(self) -> list[Sampler]:
        enn = EditedNearestNeighbours(n_neighbors=self.n_neighbors, **self._shared())
        return [self._smote(), enn]


class SMOTETomek(_CleanedSMOTE):
    """`SMOTE | TomekLinks`. The cleaning drops majority events only.

    References
    ----------
    Batista, Bazzan and Monard, "Balancing training data for automated annotation of
    keywords", 2003.
    """

    def _methods(self) -> list[Sampler]:
        return [self._smote(), TomekLinks(**self._shared())]
