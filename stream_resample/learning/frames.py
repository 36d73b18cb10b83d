"""What river's `predict_many` and `predict_proba_many` return."""

from typing import Any

import numpy as np
from river import utils


def frame_like(X: Any, columns: dict[Any, Any]) -> Any:
    """A frame of the same library as `X`, or if that is no frame, a dict of arrays."""
    if isinstance(X, list | tuple | np.ndarray):
        return {name: np.asarray(values) for name, values in columns.items()}
    return utils.dataframe.to_native_frame(columns, like=utils.dataframe.into_frame(X))


def series_like(X: Any, values: list[Any]) -> Any:
    if isinstance(X, list | tuple | np.ndarray):
        return values
    return utils.dataframe.to_native_series(values, name=None, like=utils.dataframe.into_frame(X))
