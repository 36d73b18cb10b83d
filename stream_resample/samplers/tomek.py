from typing import Literal

from stream_resample.engine.compiled import inlined
from stream_resample.engine.plan import Plan
from stream_resample.engine.queries import EVERYONE, has_closer, surrounded
from stream_resample.engine.shelf import read_point
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Struct, struct
from stream_resample.samplers.base import Method


class TomekLinks(Method):
    """Drop events that form a Tomek link: two of different classes, each the other's nearest.

    An event is judged once, among the `window` events before it and the `lookahead` after. So
    with no lookahead only the later end of a link can go.

    Parameters
    ----------
    remove
        "majority" drops the majority end. "both" drops minority ends too.

    Examples
    --------
    >>> X, y = [[0.0], [0.1], [5.0], [6.0], [7.0]], [1, 0, 0, 0, 0]
    >>> TomekLinks().fit_resample(X, y)[0].ravel().tolist()
    [0.0, 5.0, 6.0, 7.0]

    References
    ----------
    Tomek, "Two modifications of CNN", 1976.
    """

    remove: Literal["majority", "both"] = "majority"

    def _plan(self) -> Plan:
        return Plan(_judge, _Rule(both=self.remove == "both"), neighbours=1, recent=True)


@struct
class _Rule(Struct):
    both: bool


@inlined
def _judge(stream: Stream, rule: _Rule) -> bool:
    if (stream.protected and not rule.both) or surrounded(stream, 1):
        return True
    slot, squared = stream.found.slots[0], stream.found.squared[0]
    read_point(stream.recent, slot, stream.scratch)
    rival = stream.recent.events[slot].position
    return has_closer(stream, EVERYONE, 1, stream.scratch, rival, squared, stream.position)
