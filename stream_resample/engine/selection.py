"""Reaching a class mix. Each way has a streaming form and one for a finished data set."""

import math

import numpy as np

from stream_resample.engine.compiled import compiled, inlined
from stream_resample.engine.lanes import ALL_LANES, LANES, at_most, below, count_lanes, load
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Array
from stream_resample.engine.tally import largest_majority, recent_minority

_DROUGHT_SHARE = 0.05  # of the long-run minority rate, assumed when the window holds less
_GOLDEN = (math.sqrt(5) - 1) / 2


@inlined
def quota(stream: Stream) -> float:
    """How many events of each majority class the recent ones should have yielded."""
    tally = stream.tally
    long_run = 0
    for code in range(len(tally.classes)):
        counts = tally.classes[code]
        long_run += (counts.kept + counts.dropped) * counts.minority
    expected = long_run * stream.window / max(tally.judged, stream.window)
    # Never zero, but small beside the usual count, or it would raise the mix in short windows.
    least = max(_DROUGHT_SHARE * expected, min(expected / 4, 1.0)) if long_run else 1.0
    minority = max(recent_minority(tally), least)
    return stream.majority_per_minority * minority


@inlined
def class_rate(stream: Stream, code: int) -> float:
    """The share of a majority class to keep, from earlier events only."""
    return min(1.0, quota(stream) / max(stream.tally.classes[code].recent, 1))


@inlined
def largest_rate(stream: Stream) -> float:
    """`class_rate` of the largest majority class, or 1 while there is none."""
    code = largest_majority(stream.tally)
    return class_rate(stream, code) if code >= 0 else 1.0


@inlined
def coin(stream: Stream, probability: float, chance: float) -> bool:
    """Keep a minority event, and a majority one if a uniform `chance` falls under its probability.

    Both get that probability's shift.
    """
    if not stream.protected:
        if chance >= probability:
            return False
        stream.keep_probability = probability
    stream.shift = abs(math.log(probability))
    return True


@compiled
def ranks_within_quota(stream: Stream, score: float) -> bool:
    """Whether a majority event's score is among the lowest `quota` of its class's recent ones."""
    stream.scores[stream.tally.cursor] = score
    if stream.finished:
        return True
    return class_rate(stream, stream.code) == 1 or _ranks_below(stream, score)


@inlined
def turn(stream: Stream) -> float:
    """A number from 0 to 1 that successive events spread evenly. It breaks ties with no coin."""
    return stream.position * _GOLDEN % 1.0


@inlined
def _ranks_below(stream: Stream, score: float) -> bool:
    tally, scores = stream.tally, stream.scores
    # Equal scores take their ranks in turn, evenly spread, so duplicates keep the mix too.
    share = turn(stream)
    rank = 0.0
    filled = min(tally.judged, stream.window)
    # The first scores were measured against a few stored events, and would set the mark for all
    # the rest. So in the first window only the last quarter count, and later ones are added to it.
    first = min(tally.judged, stream.window) * 3 // 4
    stale = max(first - max(tally.judged - stream.window, 0), 0)
    limit = quota(stream) * (1 - stale / max(filled, 1))
    one_majority = tally.classes[stream.code].recent + recent_minority(tally) == filled
    blocks, origin = (filled + LANES - 1) // LANES, first // LANES
    for step in range(origin, origin + blocks):  # from scores that count, to stop early
        start = (step if step < blocks else step - blocks) * LANES
        block = load(scores, start)
        lanes = ALL_LANES
        if not one_majority:
            for lane in range(min(LANES, filled - start)):
                lanes ^= (tally.recent_codes[start + lane] != stream.code) << lane
        if stale and start < first:  # the ring has not yet been written over up to `first`
            lanes &= ~(_lanes_before(first - start) & ~_lanes_before(first - stale - start))
        if start <= tally.cursor < start + LANES:
            lanes &= ~(1 << tally.cursor - start)
        lower = count_lanes(lanes & below(block, score))
        rank += lower + share * (count_lanes(lanes & at_most(block, score)) - lower)
        if rank + share >= limit:
            return False
    return True


@inlined
def _lanes_before(lane: int) -> int:
    return (1 << min(max(lane, 0), LANES)) - 1


def lowest_scores(scores: Array, count: int) -> Array:
    """Where the `count` lowest scores are. Ties go to the earlier event; NaN is never chosen."""
    if count < len(scores):
        cut = np.partition(scores, count)[count]
        candidates = np.flatnonzero(scores <= (math.inf if np.isnan(cut) else cut))
        return candidates[np.argsort(scores[candidates], kind="stable")[:count]]
    return np.flatnonzero(~np.isnan(scores))


def inclusion_factor(weights: Array, count: float) -> float:
    """The factor at which `min(1, factor * weights)` sums to `count`."""
    descending = np.sort(weights)[::-1]
    rest = np.cumsum(descending[::-1])[::-1]
    factors = (count - np.arange(len(weights))) / rest
    unsaturated = np.flatnonzero(factors * descending <= 1)
    return float(factors[unsaturated[0]]) if len(unsaturated) else math.inf


def draw_exactly(probabilities: Array, count: int, generator: np.random.Generator) -> Array:
    """Draw `count` events, each with very nearly its probability (Rosén's Pareto sampling)."""
    chance = generator.random(len(probabilities))
    return lowest_scores(chance * (1 - probabilities) / ((1 - chance) * probabilities), count)
