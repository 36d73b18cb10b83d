"""What a caller passes as `X` or `y`, as a table. Data frame libraries load only if used."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_resample.errors import BadEventError
from stream_resample.events.tables import ArrayTable, ListTable, Table


def features_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if isinstance(X, list | tuple):
        if all(issubclass(kind, Mapping) for kind in set(map(type, X))):
            return ListTable(list(X))
        if len({len(row) if hasattr(row, "__len__") else 0 for row in X}) > 1:
            raise BadEventError("X", "has rows of different lengths")
        X = np.array(X, object if any(isinstance(v, str) for v in np.ravel(X[:1])) else None)
    if not isinstance(X, np.ndarray):
        from stream_resample.events.frames import frame_table

        return frame_table(X)
    if X.ndim != 2:
        raise BadEventError("X", f"needs a row for each event, but has shape {X.shape}")
    return ArrayTable(np.asarray(X))


def labels_table(y: Any) -> Table:
    if isinstance(y, list | tuple):
        return ListTable(list(y))
    if tuple(getattr(y, "shape", ()))[1:] == (1,):
        y = y[:, 0] if isinstance(y, np.ndarray) else _only_column(y)
    if hasattr(y, "isna") and not hasattr(y, "index"):
        y = np.asarray(y, object)  # a pandas array outside a series
    if not isinstance(y, np.ndarray):
        from stream_resample.events.frames import series_table

        return series_table(y)
    if y.ndim != 1:
        raise BadEventError("label", f"needs one value for each event, but has shape {y.shape}")
    return ArrayTable(y)


def _only_column(table: Any) -> Any:
    import narwhals as nw

    return next(nw.from_native(table, eager_only=True).iter_columns()).to_native()
