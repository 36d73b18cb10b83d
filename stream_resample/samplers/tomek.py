from typing import Annotated, Literal

from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context
from stream_resample.kernels.queries import EVERYONE, has_closer
from stream_resample.kernels.rule import NoOptions
from stream_resample.kernels.window import read_point
from stream_resample.pipeline.rule import Filled, RuleSpec, Side
from stream_resample.samplers.method import Method
from stream_resample.scoring.neighbours import surrounded
from stream_resample.selection.threshold import UNFLAGGED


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

    remove: Annotated[Literal["majority", "both"], "Which ends of a link go."] = "majority"

    def _spec(self) -> RuleSpec:
        ends = Side.BOTH if self.remove == "both" else Side.MAJORITY
        return RuleSpec(_is_linked, UNFLAGGED, scores=ends, neighbours=1, recent=Filled.ON_ARRIVAL)


@inlined
def _is_linked(context: Context, rule: NoOptions) -> float:
    if surrounded(context, 1):
        return False
    slot, squared = context.found.slots[0], context.found.squared[0]
    read_point(context.recent, slot, context.scratch)
    rival = context.recent.events[slot].position
    return not has_closer(context, EVERYONE, 1, context.scratch, rival, squared, context.position)
