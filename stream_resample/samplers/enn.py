from typing import Literal

from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import Plan
from stream_resample.engine.queries import outvoted, surrounded
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Struct, struct
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Neighbours


class EditedNearestNeighbours(Method):
    """Drop majority events whose neighbours disagree with their label.

    An event's neighbours are its `n_neighbors` nearest among the `window` events before it and
    the `lookahead` after, dropped ones included.

    Parameters
    ----------
    kind_sel
        "all" keeps an event only if every neighbour is of its class. "mode" keeps it if its class
        is the commonest among them.

    Examples
    --------
    >>> sampler = EditedNearestNeighbours(n_neighbors=1, minority="fraud")
    >>> events = [(10.0, "fine"), (900.0, "fraud"), (12.0, "fine"), (890.0, "fine")]
    >>> [s.x for amount, y in events for s in sampler.resample_one({"amount": amount}, y)]
    [{'amount': 10.0}, {'amount': 900.0}, {'amount': 12.0}]

    References
    ----------
    Wilson, "Asymptotic properties of nearest neighbor rules using edited data", 1972.
    """

    n_neighbors: Neighbours = 3
    kind_sel: Literal["all", "mode"] = "all"

    def _plan(self) -> Plan:
        rule = _Rule(k=self.n_neighbors, unanimous=self.kind_sel == "all")
        return Plan(_judge, rule, neighbours=self.n_neighbors, recent=True)


@struct
class _Rule(Struct):
    k: int
    unanimous: bool


@inlined
def _judge(stream: Stream, rule: _Rule) -> bool:
    if stream.protected:
        return True
    return surrounded(stream, rule.k) if rule.unanimous else not outvoted(stream, rule.k)
