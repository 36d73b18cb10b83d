import math
from typing import Any, Literal

from stream_resample.engine.compiled import inlined
from stream_resample.engine.lanes import copy_row
from stream_resample.engine.plan import Plan
from stream_resample.engine.queries import RIVALS, count_rivals, nearest
from stream_resample.engine.shelf import NONE
from stream_resample.engine.stream import Stream, uniform
from stream_resample.engine.structs import Array
from stream_resample.engine.synthesis import (
    Synthesis,
    blend,
    make_due,
    new_synthesis,
    towards_neighbour,
    weigh,
)
from stream_resample.samplers.options import Neighbours
from stream_resample.samplers.over import OverSampler
from stream_resample.samplers.smote import interpolate

# Notes on a seed in danger. Its rival may leave the window long before it leaves the store.
_RIVAL_SHARE, _RIVAL_INDEX, _RIVAL_ROW = 1, 2, 3


class BorderlineSMOTE(OverSampler):
    """`SMOTE` from the minority events that are in danger.

    An event is in danger if, when it is judged, at least half but not all of its `m_neighbors`
    nearest in the window are of other classes. If no stored event is, all are seeds, and
    `counts.fallbacks` counts the events made so.

    Parameters
    ----------
    kind
        "borderline-1" moves towards minority neighbours. "borderline-2" also moves up to half way
        to the seed's nearest event of another class, as often as those were among its neighbours.

    References
    ----------
    Han, Wang and Mao, "Borderline-SMOTE", 2005.
    """

    k_neighbors: Neighbours = 5
    m_neighbors: Neighbours = 10
    kind: Literal["borderline-1", "borderline-2"] = "borderline-1"

    def _plan(self) -> Plan:
        rule = new_synthesis(self.k_neighbors, self.m_neighbors)
        if self.kind == "borderline-1":
            return self._synthesising(_judge_1, interpolate, rule)
        return self._synthesising(_judge_2, _make_2, rule, notes=lambda width: _RIVAL_ROW + width)


@inlined
def rival_share(stream: Stream, rule: Synthesis) -> float:
    rivals = count_rivals(stream, rule.m)
    return rivals / max(stream.found.count, 1)


@inlined
def _judge_1(stream: Stream, rule: Synthesis) -> bool:
    if stream.protected:
        weigh(stream, 0.5 <= rival_share(stream, rule) < 1)
    return True


@inlined
def _judge_2(stream: Stream, rule: Synthesis) -> bool:
    if stream.protected:
        share = rival_share(stream, rule)
        in_danger = 0.5 <= share < 1
        slot = weigh(stream, in_danger)
        if in_danger and slot != NONE:
            rival, notes = (
                nearest(stream, stream.recent, RIVALS, 1).slots[0],
                stream.stored.notes[slot],
            )
            notes[_RIVAL_SHARE], notes[_RIVAL_INDEX] = share, stream.recent.events[rival].index
            copy_row(stream.recent.rows[rival], notes[_RIVAL_ROW:])
    return True


@inlined
def _make_2(stream: Stream, rule: Synthesis) -> None:
    make_due(stream, rule, _towards_either_class)


@inlined
def _towards_either_class(
    stream: Stream, rule: Synthesis, seed: int, emission: Any, row: Array
) -> None:
    notes = stream.stored.notes[seed]
    if math.isnan(notes[_RIVAL_SHARE]) or uniform(stream) >= notes[_RIVAL_SHARE]:
        towards_neighbour(stream, rule, seed, emission, row, 1.0)
    else:
        emission.partner_index = int(notes[_RIVAL_INDEX])
        blend(stream, stream.stored.rows[seed], notes[_RIVAL_ROW:], uniform(stream) / 2, row)
