"""The space that distances are measured in, and the sample of events that it is fitted to."""

import math
from typing import Annotated

import numpy as np

from stream_resample.engine.chance import scrambled
from stream_resample.engine.compiled import compiled, inlined
from stream_resample.engine.structs import Array, Floats, Ints, Rows, Singles, Struct, struct

SURVEY_SIZE = 1024
FARTHEST = 1e15  # a few thousand of these, squared and summed, still fit a float32

# What the last revision decided about a raw column.
FIELD = np.dtype(
    [
        ("use", "i8"),
        ("centre", "f8"),
        ("spread", "f8"),
        ("emphasis", "f8"),  # multiplies its part of a squared distance
        ("order", "f8"),  # sorts the axes
        ("interpolated", "?"),
        ("whole", "?"),
        ("category", "?"),
    ],
    align=True,
)


@struct
class Metric(Struct):
    """Axis `i` of a point comes from raw column `columns[i]`. Numbers come before categories."""

    columns: Ints
    numbers: int
    centres: Floats
    gains: Floats  # one over each number's spread
    limits: Floats  # of each coordinate, either way
    mismatch: Singles  # by axis: what two different categories add to a squared distance


@struct
class Survey(Struct):
    """A ring of raw rows, thinned to span about one window."""

    rows: Rows
    taken: int
    stride: int


Points = Annotated[Array, np.float32, 2]


@inlined
def copy_row(source: Array, target: Array) -> None:
    for column in range(len(target)):
        target[column] = source[column]


@inlined
def offer(survey: Survey, row: Array, position: int) -> None:
    # Thinned by a hash and not by a fixed step, which a periodic stream could fall in with.
    if position < SURVEY_SIZE or scrambled(position) * 1.0 * survey.stride < 2.0**53:
        copy_row(row, survey.rows[survey.taken % SURVEY_SIZE])
        survey.taken += 1


@compiled
def place(metric: Metric, row: Array, point: Array) -> None:
    """Write a raw row's coordinates. A missing number lies at its field's centre."""
    columns, centres, gains, limits = metric.columns, metric.centres, metric.gains, metric.limits
    for axis in range(metric.numbers):
        # Centred while still float64: Unix times and amounts in cents overflow a float32.
        value = row[np.uint64(columns[axis])]
        scaled = min(max((value - centres[axis]) * gains[axis], -limits[axis]), limits[axis])
        point[axis] = scaled if abs(value) < math.inf else 0.0
    for axis in range(metric.numbers, len(columns)):
        point[axis] = category_code(row[columns[axis]])


@inlined
def category_code(value: float) -> int:
    """24 bits, which a float32 holds exactly. Missing is a category of its own."""
    if not abs(value) < math.inf:
        return -1
    bits = np.float64(value + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
    return scrambled(bits ^ (bits >> 32)) >> 29  # type: ignore[arg-type]
