"""How often each category, and each field's being missing, has come with the minority.

A distance says little about a merchant among thousands, since two events rarely share one. Counts
do: an event's evidence is the naive Bayes log-likelihood ratio of its values.
"""

import math
from typing import Annotated, Any

import numpy as np

from stream_resample.events.fields import Use
from stream_resample.kernels.arithmetic import log
from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context
from stream_resample.kernels.metric import TEXT, category_code
from stream_resample.kernels.structs import Array, Ints, Rows, Struct, enlarged, struct

_SLOTS = 8192  # for each field's values, which share one if they hash alike
_HORIZONS = (4096, 2**22)  # minority and majority events, at which the counts are halved
_MOST_EVIDENCE = 1e30


@struct
class ValueCounts(Struct):
    columns: Ints  # the fields that are counted
    counts: Annotated[Array, np.float32, 2]  # by field: minority and majority, for each slot
    totals: Rows

    def resize(self, width: int) -> None:
        if width > len(self.counts):  # only the counted fields' memory is ever touched
            counts, used = np.zeros((width, 2 * _SLOTS), np.float32), self._used()
            counts[used] = self.counts[used]
            self.counts, self.totals = counts, enlarged(self.totals, (width, 2))

    def choose(self, fields: Array) -> None:
        counted = np.flatnonzero((fields["use"] == Use.CATEGORY.value) | fields["has_gaps"])
        self.columns = counted[np.argsort(fields["order"][counted], kind="stable")]

    def forget(self) -> None:
        old = (self.totals >= _HORIZONS).any(axis=1)
        self.counts[old] /= 2
        self.totals[old] /= 2

    def capture(self) -> dict[str, Any]:
        used = self._used()
        rows, slots = np.nonzero(self.counts[used])
        return {
            "columns": self.columns,
            "used": used,
            "totals": self.totals[used],
            "places": (used[rows] * 2 * _SLOTS + slots).astype(np.int32),
            "counts": self.counts[used[rows], slots],
        }

    def restore(self, tree: dict[str, Any]) -> None:
        self.columns = np.arange(len(self.counts))[tree["columns"]]
        self.totals[tree["used"]] = tree["totals"]
        self.counts.reshape(-1)[tree["places"]] = tree["counts"]

    def _used(self) -> Array:
        return np.flatnonzero(self.totals.any(axis=1))


def new_value_counts() -> ValueCounts:
    counts = np.zeros((0, 2 * _SLOTS), np.float32)
    return ValueCounts(columns=np.zeros(0, np.int64), counts=counts, totals=np.zeros((0, 2)))


@inlined
def evidence(
    context: Context, values: ValueCounts, row: Array, as_minority: int, as_majority: int
) -> float:
    """The last two say how often this very event has been counted, which is left out."""
    ratio = 1.0
    for column in values.columns:
        slot, totals = _slot(context, column, row[column]), values.totals[column]
        seen = max(values.counts[column, slot] - as_minority, 0.0)
        usual = max(values.counts[column, slot + 1] - as_majority, 0.0)
        # One more event on each side, so that a value that is hardly known counts for little.
        ratio *= (seen + 1) / (usual * totals[0] / max(totals[1], 1.0) + 1)
        ratio = min(max(ratio, 1 / _MOST_EVIDENCE), _MOST_EVIDENCE)
    return log(ratio) if ratio != 1 else 0.0


@inlined
def count_values(context: Context, values: ValueCounts, row: Array) -> None:
    side = 0 if context.protected else 1
    for column in values.columns:
        values.counts[column, _slot(context, column, row[column]) + side] += 1
        values.totals[column, side] += 1


@inlined
def _slot(context: Context, column: int, value: float) -> int:
    if context.fields[column].use == Use.CATEGORY:
        return 2 * (category_code(value) & (_SLOTS - 1))
    has_value = abs(value) < (math.inf if context.fields[column].category else TEXT)
    return 0 if has_value else 2 * (_SLOTS - 1)
