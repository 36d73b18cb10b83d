"""How any batch classifier is trained on a sample and read back. `boosters` has the exceptions."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from stream_resample.errors import ResampleError, SettingsError
from stream_resample.kernels.structs import Array
from stream_resample.learning.drawn import DrawnSample

_LEAST_PROBABILITY = 1e-4  # a forest says 0, whose logarithm would decide any calibration
_FOR_EACH_ROW = ("sample_weight", "init_score", "base_margin", "baseline")

Arguments = dict[str, Any]


class BatchModel:
    """Any classifier, or a pipeline that ends in one. It is trained with weights.

    Weights in the hundreds make most learners unstable. So they undo only how the sampling varies
    from row to row, and `offsets` undo the rest.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.offsets = np.zeros(2)

    def fit(self, sample: DrawnSample, params: Arguments) -> None:
        """`params` are the caller's own arguments for the estimator's `fit`."""
        prefix = "".join(f"{name}__" for name, _ in _steps_to_last(self.estimator))
        # With metadata routing, the last step's arguments have no prefix.
        own = {n.removeprefix(prefix): v for n, v in params.items() if v is not None}
        if refused := [name for name in _FOR_EACH_ROW if name in own]:
            raise SettingsError(f"{prefix}{refused[0]} cannot be given, since the sample sets it")
        with blaming(self.estimator, "cannot be trained on the sample", sample.X):
            sample, added = self._prepare(sample, own)
            if np.allclose(added["sample_weight"], 1):
                del added["sample_weight"]
            params = {n: v for n, v in params.items() if n.removeprefix(prefix) not in added}
            self.estimator.fit(sample.X, sample.codes, **params, **self._addressed(added, prefix))

    def log_odds(self, X: Any) -> Array:
        """Of each class in the real stream, up to a constant for each row."""
        with blaming(self.estimator, "cannot score these rows", X):
            margins = np.asarray(self._margins(X), np.float64)
        if np.isnan(margins).any():
            raise ResampleError(f"{type(self.estimator).__name__} gave scores that are not numbers")
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros(len(margins)), margins])
        return margins + self.offsets

    def export(self, slope: float, bias: float) -> Any:
        """A copy of the estimator that gives `slope * log_odds + bias` by itself."""
        raise SettingsError(
            "only a two-class LightGBM, XGBoost or CatBoost model, boosted with constant leaves "
            "under the log loss, can be exported, since the correction is written into its trees"
        )

    def _prepare(self, sample: DrawnSample, given: Arguments) -> tuple[DrawnSample, Arguments]:
        """The rows to train on, and the arguments that the last step needs for them."""
        weight, self.offsets = _weights_and_offsets(sample)
        accepted = inspect.signature(last_step(self.estimator).fit).parameters
        if "sample_weight" not in accepted:
            # Rows are repeated or left out instead, in proportion to their weights.
            marks = np.arange(len(weight)) + 0.5
            rows = np.searchsorted(np.cumsum(weight / weight.mean()), marks)
            sample, weight = sample.take(rows), np.ones(len(rows))
        return sample, {"sample_weight": weight} | self._weighted_validation(given)

    def _weighted_validation(self, given: Arguments) -> Arguments:
        """Validation rows come from the real stream, but must have the mix that the model sees."""
        if "y_val" not in given:
            return {}
        return {
            "sample_weight_val": self._as_sampled(given["y_val"], given.get("sample_weight_val"))
        }

    def _as_sampled(self, codes: Any, weight: Any) -> Array:
        rates: Array = np.exp(-self.offsets)[np.asarray(codes, int)]
        return rates if weight is None else rates * weight

    def _addressed(self, arguments: Arguments, prefix: str) -> Arguments:
        """Under the names by which they reach the last step, and no other."""
        from sklearn import get_config

        if not (prefix and get_config()["enable_metadata_routing"]):
            return {prefix + name: value for name, value in arguments.items()}
        last_step(self.estimator).set_fit_request(**{name: f"last_{name}" for name in arguments})
        return {f"last_{name}": value for name, value in arguments.items()}

    def _margins(self, X: Any) -> Any:
        if hasattr(self.estimator, "decision_function"):
            return self.estimator.decision_function(X)
        return self._log_probabilities(X)

    def _log_probabilities(self, X: Any) -> Array:
        return np.log(np.asarray(self.estimator.predict_proba(X), np.float64) + _LEAST_PROBABILITY)


def check_estimator(estimator: Any) -> None:
    scores = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    scores |= hasattr(estimator, "final_estimator")  # a stack shows them only once it is fitted
    if isinstance(estimator, type) or not (hasattr(estimator, "get_params") and scores):
        raise SettingsError(
            "estimator must be an instance of a scikit-learn classifier, with predict_proba or "
            f"decision_function, not {estimator!r}"
        )


def last_step(estimator: Any) -> Any:
    return [estimator, *(step for _, step in _steps_to_last(estimator))][-1]


def transformed(estimator: Any, X: Any) -> Any:
    """The rows as the last step gets them."""
    while hasattr(estimator, "steps"):
        X = estimator[:-1].transform(X) if len(estimator.steps) > 1 else X
        estimator = estimator.steps[-1][1]
    return X


@contextlib.contextmanager
def blaming(estimator: Any, failure: str, X: Any) -> Iterator[None]:
    """Each library raises classes of its own for the same few mistakes."""
    try:
        yield
    except (ResampleError, MemoryError):
        raise
    except Exception as error:
        cause = str(error).partition("Stack trace:")[0].strip()  # XGBoost adds its own
        if isinstance(X, list) and X and isinstance(X[0], dict):
            cause += "; for dicts, put DictVectorizer before it in a pipeline"
        if "unknown categories" in cause:
            cause += '; a sample lacks rare ones, so give the encoder handle_unknown="ignore"'
        raise ResampleError(f"{type(estimator).__name__} {failure}: {cause}") from error


def _steps_to_last(estimator: Any) -> Iterator[tuple[str, Any]]:
    while hasattr(estimator, "steps"):
        yield (step := estimator.steps[-1])
        estimator = step[1]


def _weights_and_offsets(sample: DrawnSample) -> tuple[Array, Array]:
    codes = sample.codes
    if codes.max() == 1 and sample.has_shift:
        # Only the ratio of the two classes' weights at a point matters, so they can add up to 2.
        usual = float(sample.shift.mean())
        odds = np.exp((sample.shift - usual) * (2 * codes - 1))
        return sample.base_weight * 2 / (1 + odds), np.array([0.0, -usual])
    rates = np.bincount(codes, sample.base_weight) / np.bincount(codes, sample.real_weight)
    return sample.real_weight * rates[codes], -np.log(rates)
