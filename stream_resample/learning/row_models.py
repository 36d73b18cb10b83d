"""Batch models that are fitted to raw rows and give their log-odds."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from stream_resample.kernels.compiled import entry_point, kernel
from stream_resample.kernels.structs import Array
from stream_resample.learning.batch_models import BatchModel, fit_batch_model, library_of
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

_BOOSTING = {
    "num_iterations": 60,
    "learning_rate": 0.14,
    "num_leaves": 15,
    "min_data_in_leaf": 5,
    "lambda_l2": 1,
    "feature_fraction_bynode": 0.5,
}
_MOST_INDICATORS = 30  # for one field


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
    """Any other estimator. Its categories are one-hot, and its gaps filled if it allows none."""

    def __init__(self, estimator: Any, inputs: ModelInputs, sample: DrawnSample) -> None:
        from sklearn.utils import get_tags

        self._inputs = inputs
        self._indicated: dict[int, Array] = {}
        self._fillers: Array | None = None
        matrix, params = inputs.matrix(sample.X, training=True), {}
        if library_of(estimator) == "lightgbm" and not hasattr(estimator, "steps"):
            params["categorical_feature"] = list(inputs.categories)
        else:
            self._indicated = {f: _commonest(matrix[:, f]) for f in inputs.categories}
            if library_of(estimator) is None and not get_tags(estimator).input_tags.allow_nan:
                self._fillers = np.array([_median(column) for column in matrix.T])
        prepared = sample._replace(X=self._prepared(matrix))
        self.fitted: BatchModel = fit_batch_model(estimator, prepared, **params)

    def score_one(self, row: bytes) -> float:
        return float(self.score_many(np.frombuffer(row)[None])[0])

    def score_many(self, rows: Array) -> Array:
        log_odds = self.fitted.log_odds(self._prepared(self._inputs.matrix(rows)))
        return log_odds[:, 1] - log_odds[:, 0]

    def _prepared(self, matrix: Array) -> Array:
        indicators = [matrix[:, [f]] == values for f, values in self._indicated.items()]
        if self._fillers is not None:
            matrix = np.where(np.isnan(matrix), self._fillers, matrix)
        if not indicators:
            return matrix
        return np.hstack([np.delete(matrix, list(self._indicated), axis=1), *indicators])


RowModel = TreeModel | EstimatorModel


def fit_row_model(estimator: Any, inputs: ModelInputs, sample: DrawnSample) -> RowModel:
    """With no `estimator`, LightGBM. `sample.X` is raw rows."""
    if estimator is None:
        columns = (sample.X, sample.codes, sample.shift, sample.base_weight)
        return TreeModel(fit_trees(inputs, *columns, _BOOSTING))
    model = EstimatorModel(estimator, inputs, sample)
    booster = getattr(model.fitted.estimator, "booster_", None)
    if booster is None or not fits_tables(booster):
        return model
    return TreeModel(trees_of(booster.model_to_string(), inputs, model.fitted.offsets[1]))


def _median(values: Array) -> float:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else 0.0


def _commonest(numbered: Array) -> Array:
    counts = np.bincount(numbered[numbered < math.inf].astype(np.int64), minlength=1)
    return np.argsort(-counts, kind="stable")[:_MOST_INDICATORS]
