from typing import Annotated

from stream_resample.options import Neighbours
from stream_resample.pipeline.rule import RuleSpec
from stream_resample.samplers.over import OverSampler
from stream_resample.selection.synthesis import Synthesis


class SMOTE(OverSampler):
    """Add minority events between stored ones.

    Events are due as for `RandomOverSampler`. Each lies at a random point between a stored
    minority event and one of its `k_neighbors` nearest of the same class; k shrinks while there
    are fewer, and a class with one event waits. Whole numbers are rounded. Categories and codes
    come from the nearer parent, and ids, times and other fields outside the distance from the
    first.

    Examples
    --------
    >>> X = [{"amount": a, "country": "DE"} for a in (900, 940, 25, 10, 30, 20)]
    >>> X2, y2 = SMOTE(seed=1).fit_resample(X, [1, 1, 0, 0, 0, 0])
    >>> y2[6:], all(900 <= x["amount"] <= 940 and x["country"] == "DE" for x in X2[6:])
    ([1, 1], True)

    References
    ----------
    Chawla, Bowyer, Hall and Kegelmeyer, "SMOTE: synthetic minority over-sampling technique", 2002.
    """

    k_neighbors: Annotated[Neighbours, "Minority neighbours to interpolate towards."] = 5

    def _spec(self) -> RuleSpec:
        return self._synthesising(Synthesis(self.k_neighbors))
