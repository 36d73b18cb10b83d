"""river classifiers by name, ready for raw events."""

from __future__ import annotations

import decimal
import importlib
import math
import numbers
import zlib
from collections.abc import Callable, Collection, Hashable
from typing import Any

from river import base, compose, preprocessing

from stream_resample.errors import SettingsError
from stream_resample.methods import suggestion

DEFAULT_MODEL = "logistic"
MODELS = {
    "logistic": "river.linear_model:LogisticRegression",
    "softmax": "river.linear_model:SoftmaxRegression",
    "naive-bayes": "river.naive_bayes:GaussianNB",
    "tree": "river.tree:HoeffdingTreeClassifier",
    "adaptive-tree": "river.tree:HoeffdingAdaptiveTreeClassifier",
    "forest": "river.forest:ARFClassifier",
}
BUCKETS_PER_FIELD = 1024


def build_model(
    name: str = DEFAULT_MODEL, *, seed: int | None = None, ignore: Collection[Hashable] = ()
) -> base.Classifier:
    """Make an untrained classifier from a name in `MODELS` or from `module:attribute`.

    The attribute is a classifier, a pipeline, or something to call for one. It gets events as
    they are, where a built-in model gets `NumericInputs`. Neither sees the fields in `ignore`.
    """
    if name not in MODELS and ":" not in name:
        raise SettingsError(
            f"no model is called {name!r}; {suggestion(name, [*MODELS, 'module:attribute'])}"
        )
    model = _load(MODELS.get(name, name))
    if name in MODELS:
        seeded = model.clone({"seed": seed}) if hasattr(model, "seed") else model
        model = NumericInputs(ignore=ignore) | seeded
    elif ignore:
        model = compose.Discard(*ignore) | model
    classifier: base.Classifier = model
    return classifier


def _load(path: str) -> Any:
    module, _, attribute = path.partition(":")
    try:
        found: base.Base | Callable[[], Any] = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingsError(f"cannot load the model {path!r}: {error}") from None
    model = found() if callable(found) and not isinstance(found, base.Base) else found
    if not (isinstance(model, base.Base) and hasattr(model, "predict_proba_one")):
        raise SettingsError(f"{path!r} is a {type(model).__name__}, not a river classifier")
    return model.clone()


class NumericInputs(base.Transformer):
    """Standardise numbers, one-hot encode text and flags, and leave out everything else.

    Text is hashed, so a field of ids cannot grow the model without bound. river's own scaler and
    encoder each stop at a missing value or a value of the other's type.
    """

    def __init__(self, ignore: Collection[Hashable] = frozenset()) -> None:
        self.ignore = frozenset(ignore)  # river cannot clone an empty tuple
        self._scaler = preprocessing.StandardScaler()

    def learn_one(self, x: dict[Any, Any]) -> None:
        self._scaler.learn_one(self._split(x)[0])

    def transform_one(self, x: dict[Any, Any]) -> dict[Any, Any]:
        quantities, indicators = self._split(x)
        return {**self._scaler.transform_one(quantities), **indicators}

    def _split(self, x: dict[Any, Any]) -> tuple[dict[Any, float], dict[Any, float]]:
        quantities, indicators = {}, {}
        for name, value in x.items():
            if name in self.ignore:
                continue
            if type(value) is float:
                if value - value == 0:  # finite
                    quantities[name] = value
            elif isinstance(value, bool):
                indicators[name] = float(value)
            elif isinstance(value, int | numbers.Real | decimal.Decimal):
                if math.isfinite(value):
                    quantities[name] = float(value)
            elif isinstance(value, str):
                bucket = zlib.crc32(value.encode(errors="replace")) % BUCKETS_PER_FIELD
                indicators[f"{name}#{bucket}"] = 1.0
        return quantities, indicators
