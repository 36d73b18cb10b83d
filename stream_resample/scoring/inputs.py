"""Raw rows as the matrix that a batch model takes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from stream_resample.events.fields import FieldSample, Leave, Use, infer_fields
from stream_resample.kernels.metric import TEXT
from stream_resample.kernels.reservoir import RESERVOIR_SIZE
from stream_resample.kernels.structs import Array

_MOST_CATEGORIES = 254  # with one for "missing", they fit LightGBM's one-byte bins
_FEWEST_ROWS = 3  # of a category
_PERIODS = 5  # with more, the last few rows would speak for the present


class ModelInputs(NamedTuple):
    columns: Array
    """Where each feature is in a raw row."""
    categories: dict[int, Array]
    """By feature: its commoner values, sorted."""
    dated: bool = False
    """Whether a last feature says which fifth of the training rows a row is in, up to 1 for now.

    With it, trees learn where the past differs from the present, and so follow a gradual drift.
    """

    @classmethod
    def choose(cls, rows: Array, truth: Array, declared: Array) -> ModelInputs:
        """Every field but the clocks and counters. `declared` has a `FIELD` for each column.

        They are sorted by their values, so that their order in an event decides no model.
        """
        step = math.ceil(len(rows) / RESERVOIR_SIZE)
        sample = FieldSample(rows[::step], truth[::step] > 0, rows[:0], rows[:0])
        fields = infer_fields(sample, declared, True, Leave.ALL)
        used = (fields["use"] != Use.CLOCK.value) & np.isfinite(rows).any(axis=0)
        order = np.lexsort((declared["order"], fields["order"]))
        columns = order[used[order]]
        return cls(
            columns,
            {
                feature: _commoner(rows[:, column])
                for feature, column in enumerate(columns.tolist())
                if fields["category"][column]
            },
        )

    def matrix(self, rows: Array, training: bool = False) -> Array:
        """Categories are numbered, with "missing" after the last, and rare ones are NaN."""
        matrix = rows.take(self.columns, axis=1)
        numbered = {f: _numbered(matrix[:, f], known) for f, known in self.categories.items()}
        matrix[np.abs(matrix) >= TEXT] = math.nan
        for feature, numbers in numbered.items():
            matrix[:, feature] = numbers
        if not self.dated:
            return matrix
        period = np.arange(len(rows)) * _PERIODS // len(rows) + 1 if training else _PERIODS
        return np.column_stack([matrix, np.broadcast_to(period / _PERIODS, len(rows))])


def _commoner(values: Array) -> Array:
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
    return np.sort(distinct[commonest[counts[commonest] >= _FEWEST_ROWS]])


def _numbered(values: Array, known: Array) -> Array:
    known, values = np.append(known, math.inf), np.where(np.isfinite(values), values, math.inf)
    places = np.searchsorted(known, values)
    return np.where(known[places] == values, places, math.nan)
