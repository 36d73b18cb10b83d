from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import Plan
from stream_resample.engine.queries import EVERYONE, outvoted, vote
from stream_resample.engine.reverse import is_minority_neighbour
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Struct, struct
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Amount, Neighbours


class NeighbourhoodCleaningRule(Method):
    """Drop majority events that are misclassified, or that make a minority event so.

    An event goes if another class is the commonest among its `n_neighbors` nearest in the window.
    It also goes if it is among the `n_neighbors` nearest of a minority event in the window that
    is outvoted there. As in imbalanced-learn, that minority event has a vote of its own.

    Parameters
    ----------
    threshold_cleaning
        The second rule applies only to classes with more than this many events for each minority
        event, by long-run counts.

    References
    ----------
    Laurikkala, "Improving identification of difficult small classes by balancing class
    distribution", 2001.
    """

    n_neighbors: Neighbours = 3
    threshold_cleaning: Amount = 0.5

    def _plan(self) -> Plan:
        rule = _Rule(k=self.n_neighbors, threshold=self.threshold_cleaning)
        return Plan(_judge, rule, neighbours=self.n_neighbors, recent=True)


@struct
class _Rule(Struct):
    k: int
    threshold: float


@inlined
def _judge(stream: Stream, rule: _Rule) -> bool:
    if stream.protected:
        return True
    if outvoted(stream, rule.k):
        return False
    classes, minority = stream.tally.classes, 0
    for code in range(len(classes)):
        minority += classes[code].seen * classes[code].minority
    if classes[stream.code].seen <= rule.threshold * minority:
        return True
    return not is_minority_neighbour(stream, stream.recent, EVERYONE, rule.k, _misclassified)


@inlined
def _misclassified(stream: Stream, code: int, k: int) -> bool:
    return vote(stream, stream.recent, stream.found, k - 1, code) != code
