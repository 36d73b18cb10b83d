"""The space that distances are measured in, and the sample of events that it is fitted to."""

import enum
import math
from typing import Annotated

import numpy as np

from stream_resample.engine.chance import scrambled
from stream_resample.engine.compiled import compiled, inlined
from stream_resample.engine.lanes import copy_row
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
        ("lean", "f8"),  # how its coordinate adds to a linear score
        ("order", "f8"),  # sorts the axes
        ("whole", "?"),
        ("category", "?"),
    ],
    align=True,
)


class Blend(enum.IntEnum):
    """How a synthetic event gets a field's value from its parents."""

    FIRST = 0
    BETWEEN = 1
    ROUNDED = 2
    NEARER = 3


@struct
class Metric(Struct):
    """Axis `i` of a point comes from raw column `columns[i]`. Numbers come before categories."""

    columns: Ints
    numbers: int
    mismatch: Singles  # by axis: what two different categories add to a squared distance
    leans: Floats  # by axis
    # By raw column, so that a whole row is worked on with vector instructions.
    centres: Floats
    gains: Floats
    limits: Floats
    blends: Ints
    scaled: Singles  # scratch


@struct
class Survey(Struct):
    """A ring of raw rows, thinned to span about one window."""

    rows: Rows
    taken: int
    stride: int


Points = Annotated[Array, np.float32, 2]


@inlined
def offer(survey: Survey, row: Array, position: int) -> None:
    # Thinned by a hash and not by a fixed step, which a periodic stream could fall in with.
    if position < SURVEY_SIZE or scrambled(position) * 1.0 * survey.stride < 2.0**53:
        copy_row(row, survey.rows[survey.taken % SURVEY_SIZE])
        survey.taken += 1


@compiled
def place(metric: Metric, row: Array, point: Array) -> None:
    """Write a raw row's coordinates. A missing number lies at its field's centre."""
    centres, gains, limits, scaled = metric.centres, metric.gains, metric.limits, metric.scaled
    for column in range(len(scaled)):
        # Centred while still float64: Unix times and amounts in cents overflow a float32.
        value, limit = (row[column] - centres[column]) * gains[column], limits[column]
        value = limit if value > limit else value
        value = -limit if value < -limit else value
        scaled[column] = value if abs(row[column]) < math.inf else 0.0
    columns = metric.columns
    for axis in range(metric.numbers):
        point[axis] = scaled[np.uint64(columns[axis])]
    for axis in range(metric.numbers, len(columns)):
        point[axis] = category_code(row[columns[axis]])


@inlined
def category_code(value: float) -> int:
    """24 bits, which a float32 holds exactly. Missing is a category of its own."""
    if not abs(value) < math.inf:
        return -1
    bits = np.float64(value + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
    return scrambled(bits ^ (bits >> 32)) >> 29  # type: ignore[arg-type]
