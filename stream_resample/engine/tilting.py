"""Keep probabilities that lean towards high scores, while their mean stays at the target rate.

    probability = min(1, rate * (FLOOR + factor * exp(sharpness * (score - centre))))

At fixed stream positions, `sharpness` is fitted to how the minority's odds rose with the score,
and `factor` is solved so that the window's scores would have met the rate. `debt` corrects what
still goes wrong, such as scores that drift.
"""

import math

import numpy as np

from stream_resample.engine.compiled import compiled, inlined
from stream_resample.engine.lanes import LANES
from stream_resample.engine.selection import quota
from stream_resample.engine.shelf import NONE
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Floats, Struct, struct

SCORE = 0  # the note on each stored event
FLOOR = 0.2
_BOLDNESS = 1.7  # models trained best on samples sharper than the fitted odds
_SHARPEST = 4.0  # per standard deviation of the majority's scores
_PRIOR_EVENTS = 3  # imagined minority scores, which steady the fit while real ones are few
_DEBT_LIMIT = 100.0  # events, or half a window's quota if that is more
_MOST_REPAID = 0.25  # of the rate
_MOST_REPAID_AT_FIRST = 0.6  # in the first window, which bears the cost of the warm-up
_NO_SUMS = (0.0,) * 5


@struct
class Tilting(Struct):
    k: int
    sharpness: float
    centre: float
    factor: float
    debt: float  # events that the probabilities gave out beyond the rate
    usual_distance: float
    next_tuning: int
    odds: Floats  # scratch


def new_tilting(k: int, window: int) -> Tilting:
    return Tilting(k=k, factor=1 - FLOOR, odds=np.zeros(window))


@inlined
def pooled_rate(stream: Stream) -> float:
    """One rate for all majority classes, since the event's own label must not matter."""
    classes, allowed, wanted, seen = stream.tally.classes, quota(stream), 0.0, 0
    for code in range(len(classes)):
        if not classes[code].minority:
            wanted += min(classes[code].recent, allowed)
            seen += classes[code].recent
    return wanted / seen if seen else 1.0


@inlined
def keep_probability(stream: Stream, rule: Tilting, rate: float, score: float) -> float:
    """A NaN score gets the mean."""
    if rate >= 1:
        return 1.0
    most = _MOST_REPAID_AT_FIRST if stream.tally.judged < stream.window else _MOST_REPAID
    repaid = min(max(rule.debt / max(quota(stream) / 4, 10.0), -_MOST_REPAID), most)
    lean = 1.0 if math.isnan(score) else FLOOR + rule.factor * _odds(rule, score)
    return min(1.0, rate * (1 - repaid) * lean)


@inlined
def record(stream: Stream, rule: Tilting, score: float, distance: float, excess: float) -> None:
    """Take note of the judged event, once its probability is fixed."""
    if stream.protected:
        return
    stream.scores[stream.tally.cursor] = score
    if distance < math.inf:
        # Capped, so that one wild value cannot blur the scores for long.
        usual = rule.usual_distance or distance
        rule.usual_distance = usual + (min(distance, 10 * usual) - usual) / 100
    limit = max(_DEBT_LIMIT, quota(stream) / 2)
    rule.debt = min(max(rule.debt + excess, -limit), limit)


@inlined
def retune_if_due(stream: Stream, rule: Tilting) -> None:
    if stream.position >= rule.next_tuning and pooled_rate(stream) < 1:
        _retune(stream, rule)


@compiled
def _retune(stream: Stream, rule: Tilting) -> None:
    rate, tally = pooled_rate(stream), stream.tally
    if tally.judged < stream.window:
        # The debt is known exactly, and includes what was kept while the roles were unclear.
        rule.debt = 0.0
        for code in range(len(tally.classes)):
            counts = tally.classes[code]
            rule.debt += (counts.kept - rate * counts.recent) * (not counts.minority)
    rule.next_tuning = stream.position + max(min(stream.position, stream.window) // 8, 4)
    count, total, squares = 0, 0.0, 0.0
    for score in stream.scores[: min(tally.judged, stream.window)]:
        if not math.isnan(score):
            rule.odds[count] = score
            count, total, squares = count + 1, total + score, squares + score * float(score)
    spread = math.sqrt(max(squares / count - (total / count) ** 2, 0.0)) if count >= 8 else 0.0
    if spread < 1e-6:
        rule.sharpness, rule.factor = 0.0, 1 - FLOOR
        return
    rule.centre = total / count
    rule.sharpness = _BOLDNESS * _odds_slope(stream, rule.centre, spread) / spread
    for i in range(count):
        rule.odds[i] = _odds(rule, rule.odds[i])
    rule.factor = _factor_for(rule.odds[:count], 1 / rate - FLOOR)


@inlined
def _odds(rule: Tilting, score: float) -> float:
    return math.exp(min(max(rule.sharpness * (score - rule.centre), -40.0), 40.0))


@compiled
def _factor_for(odds: Floats, ceiling: float) -> float:
    """The factor at which `min(ceiling, factor * odds)` has a mean of `1 - FLOOR`."""
    factor, wanted = 0.0, (1 - FLOOR) * len(odds)
    for _ in range(50):  # each round caps more of them, until none is left to cap
        capped, free = 0, 0.0
        for value in odds:
            over = factor * value >= ceiling
            capped, free = capped + over, free + (0.0 if over else value)
        solved = (wanted - capped * ceiling) / free
        if not factor * 1.001 < solved < math.inf:
            break
        factor = solved
    return factor


@compiled
def _odds_slope(stream: Stream, centre: float, spread: float) -> float:
    """Logistic regression of side on standardised score over the stored events, sides balanced."""
    stored, classes = stream.stored, stream.tally.classes
    minority, majority = float(_PRIOR_EVENTS), 0.0
    for code in range(len(classes)):
        minority += stored.queues[code].size * classes[code].minority
        majority += stored.queues[code].size * (not classes[code].minority)
    slope, intercept = 1.0, -0.75
    for _ in range(6):
        sums = _newton_terms(1.5, True, _PRIOR_EVENTS / minority, slope, intercept, _NO_SUMS)
        for code in range(len(classes)):
            side, page = classes[code].minority, stored.queues[code].oldest
            weight = 1 / (minority if side else majority)
            while page != NONE:
                for lane in range(LANES):
                    z = (stored.notes[page * LANES + lane, SCORE] - centre) / spread
                    if stored.pages[page].alive >> lane & 1 and not math.isnan(z):
                        sums = _newton_terms(z, side, weight, slope, intercept, sums)
                page = stored.pages[page].newer
        by_slope, by_intercept, zz, z1, ones = sums
        zz, ones = zz + 1e-3, ones + 1e-3
        determinant = zz * ones - z1 * z1
        slope_step = (ones * by_slope - z1 * by_intercept) / determinant
        intercept_step = (zz * by_intercept - z1 * by_slope) / determinant
        damping = max(1.0, abs(slope_step), abs(intercept_step) / 2)
        slope = min(max(slope + slope_step / damping, 0.2), _SHARPEST)
        intercept += intercept_step / damping
    return slope


@inlined
def _newton_terms(
    z: float, side: bool, weight: float, slope: float, intercept: float, sums: tuple[float, ...]
) -> tuple[float, ...]:
    p = 1 / (1 + math.exp(-slope * z - intercept))
    error, curve = weight * (side - p), weight * p * (1 - p)
    return (
        sums[0] + error * z,
        sums[1] + error,
        sums[2] + curve * z * z,
        sums[3] + curve * z,
        sums[4] + curve,
    )
