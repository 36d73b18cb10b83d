import math

import numpy as np

from stream_resample.engine.chance import unit_interval
from stream_resample.engine.compiled import compiled, inlined, kernel
from stream_resample.engine.metric import place
from stream_resample.engine.plan import Plan
from stream_resample.engine.queries import MAJORITY, MINORITY, mean_distance, search
from stream_resample.engine.selection import coin
from stream_resample.engine.shelf import NONE, live_slots, oldest_slot
from stream_resample.engine.stream import Stream, own_point, store, uniform
from stream_resample.engine.structs import Array
from stream_resample.engine.tilting import (
    SCORE,
    Tilting,
    keep_probability,
    new_tilting,
    pooled_rate,
    record,
    retune_if_due,
)
from stream_resample.features.relevance import emphasised
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Mix, Neighbours

_CLIP = 8.0  # spreads
_NEXT_CHANCE = 1  # a note on stored minority events


class SoftNearMiss(Method):
    """Keep majority events with a known probability that rises near the minority.

    An event's score is log(b / a), where a and b are its mean distances to the `n_neighbors`
    nearest of the last `minority_window` minority events, and of as many majority events drawn
    from the same period. Fields count in proportion
    to how well they tell those two apart. The keep probability grows exponentially with the score,
    as fast as the minority's odds did lately, from a floor of a fifth of the mean rate; the mean
    is held at `majority_per_minority`. It rests on earlier events only, never on the event's own
    label, so taking `log_odds_shift` off a model's log-odds undoes the sampling.

    Examples
    --------
    >>> from stream_resample.simulator import simulate_transactions
    >>> sampler = SoftNearMiss(seed=1)
    >>> kept = [s for x, y in simulate_transactions(50_000) for s in sampler.resample_one(x, y)]
    >>> round(sum(not s.y for s in kept) / sum(s.y for s in kept))
    5

    References
    ----------
    Fithian and Hastie, "Local case-control sampling", 2014.
    Wang, Zhang and Wang, "Nonuniform negative sampling and log odds correction with rare events
    data", 2021.
    """

    n_neighbors: Neighbours = 5
    majority_per_minority: Mix = 5.0

    def _plan(self) -> Plan:
        return Plan(
            _judge,
            new_tilting(self.n_neighbors, self.window),
            remembers=("sharpness", "centre", "factor", "debt", "usual_distance", "next_tuning"),
            neighbours=self.n_neighbors,
            stored=True,
            fills_stored=False,
            scores=True,
            notes=lambda width: 2,
            clip=_CLIP if self.scale else math.inf,
            revise=_emphasise,
            tilt=_tilt,
        )

    def _finish(self, data: DataSet) -> DataSet:
        # Learn the scores from the rows as a shuffled stream, then score every row against the
        # state that it ends in, leaving the row itself out.
        order = data.generator(self.seed).permutation(len(data.codes))
        engine = self.clone({"window": 10_000, "lookahead": 0, "max_age": None})._engine()
        readings = data.prepare(engine, self)
        assert readings is not None
        shuffled = readings.take(order)
        engine.feed(data.codes[order], order, shuffled)
        odds = np.empty(len(order))
        rows = np.ascontiguousarray(shuffled.rows, np.float64)
        _probabilities(engine.stream, engine.plan.rule, rows, odds)
        return data.keeping_by_chance(odds[np.argsort(order)], self)


def _emphasise(stream: Stream, fields: Array) -> Array:
    slots = live_slots(stream.stored)
    rows = stream.stored.rows[slots]
    minority = stream.tally.classes["minority"][stream.stored.events["code"][slots]]
    return emphasised(fields, rows[minority], rows[~minority])


@compiled
def _score(stream: Stream, rule: Tilting, point: Array, position: int) -> tuple[float, float, int]:
    """The score, the distance to the majority, and the slot of the nearest minority event.

    The score is NaN until both sides have events.
    """
    b = mean_distance(search(stream, stream.stored, MAJORITY, rule.k, point, position, False))
    found = search(stream, stream.stored, MINORITY, rule.k, point, position, False)
    a = mean_distance(found)
    if max(a, b) == math.inf:
        return math.nan, b, NONE
    # Duplicates are at distance zero, and the ratio must stay finite for them.
    slack = 0.04 * rule.usual_distance + 1e-30
    return math.log((b + slack) / (a + slack)), b, found.slots[0]


@inlined
def _judge(stream: Stream, rule: Tilting) -> bool:
    retune_if_due(stream, rule)
    score, distance, anchor = _score(stream, rule, own_point(stream), stream.position)
    rate = pooled_rate(stream)
    probability = keep_probability(stream, rule, rate, score)
    record(stream, rule, score, distance, probability - rate)
    kept = coin(stream, probability, _chance(stream, anchor, probability))
    if _joins_the_store(stream):
        stream.stored.notes[store(stream, stream.position), SCORE] = score
    return kept


@inlined
def _chance(stream: Stream, anchor: int, probability: float) -> float:
    """Uniform, but spread evenly over the events that share a nearest minority event.

    Each is still kept with its own probability, and no minority event is left by bad luck with
    no majority events around it.
    """
    chance = uniform(stream)
    if anchor != NONE and not stream.protected:
        notes = stream.stored.notes[anchor]
        chance = chance if math.isnan(notes[_NEXT_CHANCE]) else notes[_NEXT_CHANCE]
        notes[_NEXT_CHANCE] = (chance - probability) % 1.0
    return chance


@inlined
def _joins_the_store(stream: Stream) -> bool:
    """The majority is thinned to span the minority's period, or the date would tell them apart."""
    stored, oldest = stream.stored, stream.position
    if stream.protected or stored.queues[stream.code].size < stream.minority_window:
        return True
    for code in range(len(stored.queues)):
        if stream.tally.classes[code].minority and stored.queues[code].size:
            oldest = min(oldest, stored.events[oldest_slot(stored, code)].position)
    # By position, so that the coins do not change which events are compared with.
    return unit_interval(stream.position) * (stream.position - oldest) < stream.minority_window


@kernel
def _tilt(stream: Stream, rule: Tilting) -> float:
    place(stream.metric, stream.inbox.rows[0], stream.scratch)
    score, rate = _score(stream, rule, stream.scratch, NONE)[0], pooled_rate(stream)
    return math.log(
        keep_probability(stream, rule, rate, score) / keep_probability(stream, rule, rate, math.nan)
    )


@kernel
def _probabilities(stream: Stream, rule: Tilting, rows: Array, probabilities: Array) -> None:
    rate = min(pooled_rate(stream), 0.5)
    for position in range(len(rows)):
        place(stream.metric, rows[position], stream.scratch)
        score = _score(stream, rule, stream.scratch, position)[0]
        probabilities[position] = keep_probability(stream, rule, rate, score)
