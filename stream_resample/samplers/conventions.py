"""What scikit-learn and imbalanced-learn expect of a sampler."""

import dataclasses
from typing import Any, Self

import numpy as np

from stream_resample.methods import BUDGETS
from stream_resample.options import Options
from stream_resample.sample import Batch


class Parameters(Options):
    """Options as scikit-learn's parameters, for `clone`, pipelines and grid searches."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Start afresh with some options changed. A new budget takes the place of the old one."""
        if params:
            checked = dataclasses.replace(self, **self._displacing(params)).get_params()
            vars(self).clear()
            self.__init__(**checked)  # type: ignore[misc]
        return self

    def __sklearn_clone__(self) -> Self:
        return self.clone()  # type: ignore[attr-defined, no-any-return]

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags

        takes = InputTags(categorical=True, string=True, dict=True, allow_nan=True)
        return Tags("sampler", TargetTags(required=True), input_tags=takes, requires_fit=False)

    def _displacing(self, changes: dict[str, Any]) -> dict[str, Any]:
        if "keep" in self.__dataclass_fields__ and any(map(changes.get, BUDGETS)):
            return dict.fromkeys(BUDGETS) | changes
        return changes


def as_returned(batch: Batch, given_labels: Any) -> tuple[Any, Any]:
    """What `fit_resample` returns. `y` has the shape that it was given in."""
    X, y = batch.X, batch.y
    if len(getattr(given_labels, "shape", ())) == 2:
        y = y[:, None] if isinstance(y, np.ndarray) else _as_frame(y)
    if batch.synthetic.any():
        X, y = (_with_unique_index(part, batch.synthetic) for part in (X, y))
    return X, y


def _as_frame(series: Any) -> Any:
    import narwhals as nw

    return nw.from_native(series, series_only=True).to_frame().to_native()


def _with_unique_index(table: Any, synthetic: Any) -> Any:
    """Synthetic rows are numbered on from the real ones. Any other kind of index starts anew."""
    if not hasattr(table, "set_axis"):
        return table
    real = table.index[~synthetic]
    if not (real.is_unique and real.dtype.kind in "iu"):
        return table.reset_index(drop=True)
    index = table.index.to_numpy(np.int64, copy=True)
    index[synthetic] = real.max() + 1 + np.arange(synthetic.sum())
    return table.set_axis(index).rename_axis(table.index.name)
