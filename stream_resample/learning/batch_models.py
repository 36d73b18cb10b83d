"""How each kind of batch classifier is trained on a sample, read back and exported."""

from __future__ import annotations

import copy
import inspect
import json
import math
from typing import Any

import numpy as np

from stream_resample.errors import SettingsError
from stream_resample.kernels.structs import Array
from stream_resample.learning.drawn import DrawnSample
from stream_resample.scoring.boosting import MAX_DELTA_STEP, best_constant

_LEAST_PROBABILITY = 1e-4  # a forest says 0, whose logarithm would decide any calibration


class BatchModel:
    """Any classifier, or a pipeline that ends in one. It is trained with weights.

    Weights in the hundreds make most learners unstable. So they undo only how the sampling varies
    from row to row, and `offsets` undo the rest.
    """

    grew_trees = True

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.offsets = np.zeros(2)

    def fit(self, sample: DrawnSample, **params: Any) -> None:
        weight, self.offsets = _weights_and_offsets(sample)
        if "sample_weight" not in inspect.signature(self.last_step.fit).parameters:
            # Rows are repeated or left out instead, in proportion to their weights.
            marks = np.arange(len(weight)) + 0.5
            rows = np.searchsorted(np.cumsum(weight / weight.mean()), marks)
            sample, weight = sample.take(rows), np.ones(len(rows))
        self._fit(sample, weight, params)

    def log_odds(self, X: Any) -> Array:
        """Of each class in the real stream, up to a constant for each row."""
        margins = self._margins(X)
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros(len(margins)), margins])
        return margins + self.offsets

    def export(self, slope: float, bias: float) -> Any:
        """A copy of the estimator that gives `slope * log_odds + bias` by itself."""
        raise SettingsError(
            "only a two-class LightGBM, XGBoost or CatBoost model can be exported, since the "
            "correction is written into its trees"
        )

    @property
    def last_step(self) -> Any:
        return _last_step(self.estimator)

    def _fit(self, sample: DrawnSample, weight: Array, params: dict[str, Any], **more: Any) -> None:
        if not np.allclose(weight, 1):
            more["sample_weight"] = weight
        prefix = f"{self.estimator.steps[-1][0]}__" if hasattr(self.estimator, "steps") else ""
        more = {prefix + name: value for name, value in more.items()}
        self.estimator.fit(sample.X, sample.codes, **params, **more)

    def _margins(self, X: Any) -> Array:
        if hasattr(self.estimator, "decision_function"):
            return np.asarray(self.estimator.decision_function(X), np.float64)
        return np.log(np.asarray(self.estimator.predict_proba(X), np.float64) + _LEAST_PROBABILITY)


class _Boosted(BatchModel):
    """Starts each row from its shift, so that the trees learn the real stream's log-odds."""

    def fit(self, sample: DrawnSample, **params: Any) -> None:
        shift = np.nan_to_num(sample.shift)
        start = best_constant(sample.codes, shift, sample.base_weight)
        self.offsets = np.array([0.0, start])
        self._fit(sample, sample.base_weight, params, **self._prepare(start, shift, params))

    def export(self, slope: float, bias: float) -> Any:
        exported = copy.deepcopy(self.estimator)
        self._rescale(_last_step(exported), slope, slope * self.offsets[1] + bias)
        return exported

    def _prepare(self, start: float, shift: Array, params: dict[str, Any]) -> dict[str, Any]:
        """Set the estimator up, and give what its `fit` needs to start from `start + shift`."""
        raise NotImplementedError

    def _rescale(self, model: Any, slope: float, bias: float) -> None:
        raise NotImplementedError

    def _transformed(self, X: Any) -> Any:
        return (
            self.estimator[:-1].transform(X) if len(getattr(self.estimator, "steps", ())) > 1 else X
        )


class _LightGBM(_Boosted):
    @property
    def grew_trees(self) -> bool:  # type: ignore[override]
        return bool(self.last_step.booster_.feature_importance().any())

    def _prepare(self, start: float, shift: Array, params: dict[str, Any]) -> dict[str, Any]:
        model = self.last_step
        if (
            model.get_params()
            .keys()
            .isdisjoint({"max_delta_step", "max_tree_output", "max_leaf_output"})
        ):
            model.set_params(max_delta_step=MAX_DELTA_STEP)
        if (labels := _evaluation_labels(params)) is None:
            return {"init_score": start + shift}
        return {
            "init_score": start + shift,
            "eval_init_score": [np.full(len(y), start) for y in labels],
        }

    def _margins(self, X: Any) -> Array:
        return np.asarray(self.last_step.predict(self._transformed(X), raw_score=True))

    def _rescale(self, model: Any, slope: float, bias: float) -> None:
        booster = model.booster_
        dump = booster.dump_model()
        trees = dump["tree_info"]
        linear = "is_linear=1" in booster.model_to_string()
        if linear or dump["average_output"] or dump.get("objective") != "binary sigmoid:1":
            raise SettingsError(
                "only constant leaves, added up under the binary loss, can be exported"
            )
        for number, tree in enumerate(trees):
            for leaf in range(tree["num_leaves"]):
                value = slope * booster.get_leaf_output(number, leaf) + bias * (number == 0)
                booster.set_leaf_output(number, leaf, value)


class _XGBoost(_Boosted):
    @property
    def grew_trees(self) -> bool:  # type: ignore[override]
        return bool(self.last_step.get_booster().get_score())

    def _prepare(self, start: float, shift: Array, params: dict[str, Any]) -> dict[str, Any]:
        # Rows with a `base_margin` start from it, and all others from `base_score`.
        model = self.last_step
        model.set_params(base_score=1 / (1 + math.exp(-start)))
        if model.max_delta_step is None and model.booster != "gblinear":
            model.set_params(max_delta_step=MAX_DELTA_STEP)
        return {"base_margin": start + shift}

    def _margins(self, X: Any) -> Array:
        margins = self.last_step.predict(self._transformed(X), output_margin=True)
        return np.asarray(margins, np.float64) - float(self.offsets[1])

    def _rescale(self, model: Any, slope: float, bias: float) -> None:
        booster = model.get_booster()
        saved = json.loads(booster.save_raw("json"))
        learner = saved["learner"]
        boosted = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
        if "trees" not in boosted or learner["objective"]["name"] != "binary:logistic":
            raise SettingsError("only trees under the binary:logistic loss can be exported")
        for tree in boosted["trees"]:
            # A leaf's value is stored in place of a split condition.
            pairs = zip(tree["split_conditions"], tree["left_children"], strict=True)
            tree["split_conditions"] = [slope * v if left < 0 else v for v, left in pairs]
            tree["base_weights"] = [slope * value for value in tree["base_weights"]]
        model.base_score = 1 / (1 + math.exp(-bias))
        learner["learner_model_param"]["base_score"] = f"{model.base_score:E}"
        booster.load_model(bytearray(json.dumps(saved).encode()))


class _CatBoost(_Boosted):
    def _prepare(self, start: float, shift: Array, params: dict[str, Any]) -> dict[str, Any]:
        return {"baseline": start + shift}

    def _margins(self, X: Any) -> Array:
        margins = self.last_step.predict(self._transformed(X), prediction_type="RawFormulaVal")
        return np.asarray(margins)

    def _rescale(self, model: Any, slope: float, bias: float) -> None:
        scale, own_bias = model.get_scale_and_bias()
        model.set_scale_and_bias(slope * scale, float(slope * own_bias + bias))


_LIBRARIES = {"lightgbm": _LightGBM, "xgboost": _XGBoost, "catboost": _CatBoost}


def fit_batch_model(estimator: Any, sample: DrawnSample, **params: Any) -> BatchModel:
    """Train a copy of `estimator` in the best way that it allows. A shift needs two classes."""
    from sklearn.base import clone

    kind = _LIBRARIES.get(library_of(estimator) or "", BatchModel)
    # CatBoost copies a list of `cat_features`, which `clone` takes for a fault.
    fresh = copy.deepcopy(estimator) if kind is _CatBoost else clone(estimator)
    model = (kind if sample.codes.max() == 1 else BatchModel)(fresh)
    model.fit(sample, **params)
    return model


def library_of(estimator: Any) -> str | None:
    """The boosting library that an estimator, or a pipeline's last step, comes from."""
    packages = (kind.__module__.partition(".")[0] for kind in type(_last_step(estimator)).__mro__)
    return next((name for name in packages if name in _LIBRARIES), None)


def _weights_and_offsets(sample: DrawnSample) -> tuple[Array, Array]:
    codes = sample.codes
    if codes.max() == 1 and sample.has_shift:
        # Only the ratio of the two classes' weights at a point matters, so they can add up to 2.
        usual = float(sample.shift.mean())
        odds = np.exp((sample.shift - usual) * (2 * codes - 1))
        return sample.base_weight * 2 / (1 + odds), np.array([0.0, -usual])
    rates = np.bincount(codes, sample.base_weight) / np.bincount(codes, sample.real_weight)
    return sample.real_weight * rates[codes], -np.log(rates)


def _last_step(estimator: Any) -> Any:
    return estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator


def _evaluation_labels(params: dict[str, Any]) -> list[Any] | None:
    """The labels of each validation set, in any of the ways that LightGBM takes them."""
    if (sets := params.get("eval_set")) is not None:
        return [y for _, y in ([sets] if isinstance(sets, tuple) else sets)]
    if (labels := params.get("eval_y")) is not None:
        return list(labels) if isinstance(labels, tuple) else [labels]
    return None
