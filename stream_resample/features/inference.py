"""Which fields enter the distance, and at what scale, judged from a sample of their values."""

import enum
import math
from typing import Any

import numpy as np

from stream_resample.engine.compiled import compiled, inlined, kernel
from stream_resample.engine.metric import FIELD
from stream_resample.engine.structs import Array


class Use(enum.IntEnum):
    ABSENT = 0
    NUMBER = 1
    CATEGORY = 2
    CONSTANT = 3  # compared as a category until it has a spread
    CLOCK = 4
    IDENTIFIER = 5
    FREE_TEXT = 6


_SUMMARY = np.dtype(
    [
        ("count", "i8"),
        ("distinct", "i8"),
        ("rises", "i8"),
        ("falls", "i8"),
        ("median", "f8"),
        ("spread", "f8"),
        ("lowest", "f8"),
        ("highest", "f8"),
        ("trend", "f8"),  # from -1 to 1: how often a value is above one from a while before
        ("unevenness", "f8"),  # Kolmogorov-Smirnov distance from a uniform distribution
        ("match_rate", "f8"),  # how often two events share a value
        ("checksum", "f8"),
        ("whole", "?"),
    ],
    align=True,
)
_LARGEST = 1e150  # its square is finite
_RARE_FLAG_SPREAD = 0.1  # of its step: the spread of a flag that is set in 1% of events


class Leave(enum.IntEnum):
    """Which fields may be left out."""

    NONE = 0
    TEXT = 1
    ALL_BUT_SORTED = 2  # a finished data set may be sorted by a real feature
    ALL = 3


def infer_fields(sample: Array, previous: Array, scale: bool, leave: Leave) -> Array:
    """A `FIELD` for each column of a sample in stream order.

    `previous` marks the categories, and stands for a field that has stopped varying.
    """
    by_field = np.ascontiguousarray(sample.T)
    summaries = np.zeros(len(previous), _SUMMARY)
    _summarise(by_field, np.sort(by_field), summaries)
    fields = previous.copy()
    _decide(summaries, fields, scale, leave.value)
    return fields


def new_fields(count: int) -> Array:
    return np.zeros(count, FIELD)


@kernel
def differ(old: Array, new: Array) -> bool:
    """Whether a revision is worth placing the whole window again."""
    for column in range(len(old)):
        before, after = old[column], new[column]
        if before.use != after.use or before.whole != after.whole:
            return True
        if after.use == Use.NUMBER and (
            not 0.7 < after.spread / before.spread < 1.4
            or abs(after.centre - before.centre) > after.spread / 2
        ):
            return True
    return False


@kernel
def _decide(summaries: Array, fields: Array, scale: bool, leave: int) -> None:
    used = even = 0
    for column in range(len(fields)):
        summary, field = summaries[column], fields[column]
        field.order, field.emphasis = summary.checksum, 1.0
        if summary.count == 0:
            field.use = Use.ABSENT
        elif field.category:
            rarely_shared = summary.count >= 16 and summary.match_rate < 0.01
            field.use = Use.FREE_TEXT if rarely_shared and leave >= Leave.TEXT else Use.CATEGORY
        elif summary.distinct > 1:
            field.centre, field.spread = summary.median, summary.spread if scale else 1.0
            field.whole = summary.whole
            field.use = Use.NUMBER if leave <= Leave.TEXT else _use_of_number(summary, scale, leave)
        elif field.use == Use.ABSENT or field.use == Use.CONSTANT:
            field.centre, field.spread, field.whole = summary.median, 1.0, summary.whole
            field.use = Use.CONSTANT if scale else Use.NUMBER
        used += field.use == Use.NUMBER or field.use == Use.CATEGORY
        even += field.use == Use.IDENTIFIER
    for column in range(len(fields)):
        field = fields[column]
        # When most fields look like ids they are more likely measurements, and any field is
        # better than none.
        if (field.use == Use.IDENTIFIER and even > used) or (
            field.use >= Use.CLOCK and used + even == 0
        ):
            field.use = Use.CATEGORY if field.category else Use.NUMBER


@inlined
def _use_of_number(summary: Any, scale: bool, leave: int) -> int:
    count, span = summary.count, summary.highest - summary.lowest
    flag = summary.whole and summary.lowest == 0 and summary.highest == 1
    counter = summary.whole and count >= 6 and max(summary.rises, summary.falls) == count - 1
    one_way = min(summary.rises, summary.falls) == 0 or abs(summary.trend) > 0.95
    # A price index that steps up each month is no clock, though a day number is.
    ticks = summary.distinct > count / 4 or (summary.whole and not flag)
    ticks &= leave == Leave.ALL or summary.unevenness < 0.15
    if counter or (count >= 16 and one_way and ticks):
        return Use.CLOCK.value
    if scale and summary.whole and count >= 16:
        card_number = abs(summary.median) >= 1e11 and span >= 1e9
        # A short sample looks uneven by chance, so it gets the benefit of the doubt.
        allowed = 0.12 + (count < 200) / math.sqrt(count)
        if card_number or (
            span >= 1000 and summary.distinct > count / 4 and summary.unevenness < allowed
        ):
            return Use.IDENTIFIER.value
    return Use.NUMBER.value


@kernel
def _summarise(in_order: Array, ascending: Array, summaries: Array) -> None:
    for column in range(len(summaries)):
        values = ascending[column]
        start, stop = 0, len(values)
        while stop and not values[stop - 1] < math.inf:
            stop -= 1
        while start < stop and values[start] == -math.inf:
            start += 1
        summaries[column].count = stop - start
        if start < stop:
            low, high = _summarise_values(values[start:stop], summaries[column])
            _summarise_order(in_order[column], low, high, summaries[column])


@compiled
def _summarise_values(values: Array, summary: Any) -> tuple[float, float]:
    """Returns the range that values are clipped to, so that outliers cannot set the spread."""
    count = len(values)
    median = min(max(values[count // 2], -_LARGEST), _LARGEST)
    summary.median, summary.lowest, summary.highest = median, values[0], values[-1]
    trim = 1 + count // 100 if count >= 4 else 0
    low, high = max(values[trim], -_LARGEST), min(values[-1 - trim], _LARGEST)
    body = values[-1 - max(trim, count // 20)] - values[max(trim, count // 20)]
    if body > 0:
        low, high = max(low, median - 10 * body), min(high, median + 10 * body)
    whole, distinct, run, pairs, at_median = True, 1, 0, 0, 0
    for rank in range(count):
        repeat = rank > 0 and values[rank] == values[rank - 1]
        run = run + 1 if repeat else 0
        pairs += run
        distinct += rank > 0 and not repeat
        at_median += values[rank] == median
        whole &= values[rank] == np.floor(values[rank])
    summary.whole, summary.distinct = whole, distinct
    summary.match_rate = pairs / (count * (count - 1) / 2)
    if high > low:
        for rank in range(trim, count - trim):
            expected = (rank - trim) / (count - 2 * trim)
            gap = abs((values[rank] - low) / (high - low) - expected)
            summary.unevenness = max(summary.unevenness, gap)
    if high <= low and at_median < count:
        above = values[-1] - median >= median - values[0]
        step = values[-1] - median if above else median - values[0]
        summary.spread = _RARE_FLAG_SPREAD * min(step, _LARGEST)
    return low, high


@compiled
def _summarise_order(values: Array, low: float, high: float, summary: Any) -> None:
    count, median, lag = summary.count, summary.median, max(len(values) // 8, 1)
    total = squares = moment = 0.0
    rises = falls = pairs = trend = 0
    last = math.nan
    for row in range(len(values)):
        value = values[row]
        if abs(value) < math.inf:
            rises += value > last
            falls += value < last
            last = value
            deviation = min(max(value, low), high) - median
            total += deviation
            squares += deviation * deviation
            moment += deviation * row
            if row >= lag and abs(values[row - lag]) < math.inf:
                pairs += 1
                trend += int(value > values[row - lag]) - int(value < values[row - lag])
    summary.rises, summary.falls, summary.checksum = rises, falls, moment + median
    summary.trend = trend / max(pairs, 16)
    variance = squares / count - (total / count) ** 2
    if high > low and variance > 0:
        summary.spread = math.sqrt(variance)
    summary.spread = max(summary.spread, 1 / _LARGEST)
