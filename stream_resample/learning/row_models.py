"""Batch models that are fitted to raw rows and give their log-odds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stream_resample.kernels.compiled import entry_point, kernel
from stream_resample.kernels.structs import Array
from stream_resample.learning.batch_models import BatchModel
from stream_resample.learning.boosters import fit_batch_model, library_of
from stream_resample.learning.drawn import DrawnSample
from stream_resample.scoring.boosting import fit_trees
from stream_resample.scoring.inputs import ModelInputs
from stream_resample.scoring.trees import (
    Trees,
    fits_tables,
    score_rows,
    tree_score,
    trees_of,
)

_MOST_TREES, _MOST_LEAVES = 60, 15
_BOOSTING = {
    "learning_rate": 0.14,
    "min_data_in_leaf": 5,
    "lambda_l2": 1,
    "feature_fraction_bynode": 0.5,
}
_MOST_INDICATORS = 30  # for one field
_CLIP = 30.0  # standard deviations


class TreeModel:
    """LightGBM's trees in compiled form. They are plain arrays, and need no LightGBM to score."""

    def __init__(self, trees: Trees) -> None:
        self.trees = trees
        self._score = entry_point(_score_row, trees, np.frombuffer(b""))

    def score_one(self, row: bytes) -> float:
        return self._score(self.trees, np.frombuffer(row))  # type: ignore[no-any-return]

    def score_many(self, rows: Array) -> Array:
        scores = np.empty(len(rows))
        score_rows(self.trees, np.require(rows, np.float64, ["C", "W"]), scores)
        return scores


@kernel
def _score_row(trees: Trees, row: Array) -> float:
    return tree_score(trees, row)


class EstimatorModel:
    """Any other estimator. Its categories are one-hot, and its gaps filled if it allows none.

    Numbers are standardised, except for boosted trees, and for a pipeline, which may do its own.
    """

    def __init__(self, estimator: Any, inputs: ModelInputs, sample: DrawnSample) -> None:
        from sklearn.utils import get_tags

        self._inputs = inputs
        self._last = b"", math.nan
        self._indicated: dict[int, Array] = {}
        self._fillers: Array | None = None
        self._scale: tuple[Array, Array] | None = None
        matrix, params = inputs.matrix(sample.X, training=True), {}
        library, is_bare = library_of(estimator), not hasattr(estimator, "steps")
        if library == "lightgbm" and is_bare:
            params["categorical_feature"] = list(inputs.categories)
        else:
            self._indicated = {f: _commonest(matrix[:, f]) for f in inputs.categories}
        if library is None:
            takes = get_tags(estimator).input_tags
            medians = np.array([_median(column) for column in matrix.T])
            self._fillers = None if takes.allow_nan else medians
            if is_bare and not takes.positive_only:
                self._scale = medians, np.array(list(map(_spread, (matrix - medians).T)))
        self.fitted = fit_batch_model(estimator, sample._replace(X=self._prepared(matrix)), params)
        self._linear = _linear_terms(self.fitted)

    def score_one(self, row: bytes) -> float:
        if row != self._last[0]:  # an event is often scored and then learned
            self._last = row, float(self.score_many(np.frombuffer(row)[None])[0])
        return self._last[1]

    def score_many(self, rows: Array) -> Array:
        matrix = self._prepared(self._inputs.matrix(rows))
        if self._linear is not None:  # scikit-learn's checks of a row take most of its time
            return (matrix * self._linear[0]).sum(axis=1) + self._linear[1]  # type: ignore[no-any-return]
        log_odds = self.fitted.log_odds(matrix)
        return log_odds[:, 1] - log_odds[:, 0]

    def _prepared(self, matrix: Array) -> Array:
        indicators = [matrix[:, [f]] == values for f, values in self._indicated.items()]
        if self._fillers is not None:
            matrix = np.where(np.isnan(matrix), self._fillers, matrix)
        if self._scale is not None:
            matrix = ((matrix - self._scale[0]) / self._scale[1]).clip(-_CLIP, _CLIP)
        if not indicators:
            return matrix
        return np.hstack([np.delete(matrix, list(self._indicated), axis=1), *indicators])


RowModel = TreeModel | EstimatorModel


def fit_row_model(estimator: Any, inputs: ModelInputs, sample: DrawnSample) -> RowModel:
    """With no `estimator`, LightGBM. `sample.X` is raw rows."""
    if estimator is None:
        columns = (sample.X, sample.codes, sample.shift, sample.base_weight)
        # The full model would learn a few minority events by heart, and score new ones too low.
        minority = int(sample.codes.sum())
        capacity = {
            "num_iterations": min(16 + minority // 2, _MOST_TREES),
            "num_leaves": min(2 + minority // 8, _MOST_LEAVES),
        }
        return TreeModel(fit_trees(inputs, *columns, _BOOSTING | capacity))
    model = EstimatorModel(estimator, inputs, sample)
    booster = getattr(model.fitted.estimator, "booster_", None)
    if booster is None or not fits_tables(text := booster.model_to_string()):
        return model
    return TreeModel(trees_of(text, inputs, model.fitted.offsets[1]))


def _linear_terms(model: BatchModel) -> tuple[Array, float] | None:
    """The coefficients and constant of one of scikit-learn's linear classifiers."""
    estimator = model.estimator
    if not type(estimator).__module__.startswith("sklearn.linear_model."):
        return None
    constant = np.ravel(estimator.intercept_)[0] + model.offsets[1] - model.offsets[0]
    return np.ravel(estimator.coef_), float(constant)


def _median(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0


def _spread(gaps: Array) -> float:
    """A standard deviation that one wild value cannot decide."""
    sizes = np.abs(gaps[~np.isnan(gaps)])
    typical = _median(sizes[sizes > 0])
    return float(np.sqrt(np.mean(sizes.clip(max=_CLIP * typical) ** 2))) if typical else 1.0


def _commonest(numbered: Array) -> Array:
    counts = np.bincount(numbered[numbered < math.inf].astype(np.int64), minlength=1)
    return np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]
