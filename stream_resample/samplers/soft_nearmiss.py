import functools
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
from stream_resample.engine.structs import Array, Struct, struct
from stream_resample.engine.tilting import (
    Tilting,
    keep_probability,
    new_tilting,
    pooled_rate,
    record,
    retune_if_due,
)
from stream_resample.features.odds import fit_score
from stream_resample.features.relevance import emphasised
from stream_resample.flow.finished import DataSet
from stream_resample.samplers.base import Method
from stream_resample.samplers.options import Mix, Neighbours

_CLIP = 8.0  # spreads
_RATIO, _NEXT_CHANCE = range(2)  # notes on stored events


class SoftNearMiss(Method):
    """Keep majority events with a known probability that rises near the minority.

    An event's score starts from log(b / a), where a and b are its mean distances to the
    `n_neighbors` nearest of the last `minority_window` minority events, and of as many majority
    events from the same period. Fields count by how well they tell those two apart, and a linear
    term fitted to the same events steadies the score. The keep probability grows exponentially
    with it, from a floor of a fifth of the mean rate; the mean is held at `majority_per_minority`.
    It rests on earlier events only, never on the event's own label, so taking `log_odds_shift` off
    a model's log-odds undoes the sampling.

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
        rule = _Rule(k=self.n_neighbors, tilting=new_tilting(self.window))
        clip = _CLIP if self.scale else math.inf
        tilting = ("tilting.factor", "tilting.debt", "tilting.next_tuning")
        return Plan(
            _judge,
            rule,
            remembers=("offset", "ratio_weight", "usual_distance", *tilting),
            neighbours=self.n_neighbors,
            stored=True,
            fills_stored=False,
            scores=True,
            notes=lambda width: 2,
            clip=clip,
            revise=functools.partial(_refit, rule, clip),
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


@struct
class _Rule(Struct):
    k: int
    offset: float
    ratio_weight: float
    usual_distance: float
    tilting: Tilting
    # From the last call of `_score`.
    ratio: float
    majority_distance: float
    anchor: int  # the slot of the nearest minority event


def _refit(rule: _Rule, clip: float, stream: Stream, fields: Array) -> Array:
    stored, slots = stream.stored, live_slots(stream.stored)
    rows, ratios = stored.rows[slots], stored.notes[slots, _RATIO]
    minority = stream.tally.classes["minority"][stored.events["code"][slots]]
    fields = emphasised(fields, rows[minority], rows[~minority])
    rule.offset, rule.ratio_weight, fields["lean"] = fit_score(fields, rows, ratios, minority, clip)
    return fields


@compiled
def _score(stream: Stream, rule: _Rule, point: Array, position: int) -> float:
    """NaN until both sides have events."""
    b = mean_distance(search(stream, stream.stored, MAJORITY, rule.k, point, position, False))
    found = search(stream, stream.stored, MINORITY, rule.k, point, position, False)
    a = mean_distance(found)
    # Duplicates are at distance zero, and the ratio must stay finite for them.
    slack = 0.04 * rule.usual_distance + 1e-30
    rule.ratio = math.log((b + slack) / (a + slack)) if max(a, b) < math.inf else math.nan
    rule.majority_distance, rule.anchor = b, found.slots[0] if found.count else NONE
    score = rule.offset + rule.ratio_weight * rule.ratio
    for axis in range(stream.metric.numbers):
        score += stream.metric.leans[axis] * point[axis]
    return score


@inlined
def _judge(stream: Stream, rule: _Rule) -> bool:
    retune_if_due(stream, rule.tilting)
    score, rate = _score(stream, rule, own_point(stream), stream.position), pooled_rate(stream)
    probability = keep_probability(stream, rule.tilting, rate, score)
    if not stream.protected:
        record(stream, rule.tilting, score, probability - rate)
        if rule.majority_distance < math.inf:
            # Capped, so that one wild value cannot blur the scores for long.
            usual = rule.usual_distance or rule.majority_distance
            rule.usual_distance = usual + (min(rule.majority_distance, 10 * usual) - usual) / 100
    kept = coin(stream, probability, _chance(stream, rule.anchor, probability))
    if _joins_the_store(stream):
        stream.stored.notes[store(stream, stream.position), _RATIO] = rule.ratio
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
def _tilt(stream: Stream, rule: _Rule) -> float:
    probability = _probability_at(stream, rule, stream.inbox.rows[0], NONE, pooled_rate(stream))
    return math.log(
        probability / keep_probability(stream, rule.tilting, pooled_rate(stream), math.nan)
    )


@kernel
def _probabilities(stream: Stream, rule: _Rule, rows: Array, probabilities: Array) -> None:
    rate = min(pooled_rate(stream), 0.5)
    for position in range(len(rows)):
        probabilities[position] = _probability_at(stream, rule, rows[position], position, rate)


@inlined
def _probability_at(stream: Stream, rule: _Rule, row: Array, position: int, rate: float) -> float:
    place(stream.metric, row, stream.scratch)
    return keep_probability(
        stream, rule.tilting, rate, _score(stream, rule, stream.scratch, position)
    )
