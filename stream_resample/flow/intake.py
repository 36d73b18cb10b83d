"""The checks that a chunk passes before any state changes."""

from typing import Any, NamedTuple

import numpy as np

from stream_resample.engine.structs import Array
from stream_resample.errors import BadEventError
from stream_resample.features.labels import UNLABELLED, Labels, checked_weights
from stream_resample.features.reader import Reader
from stream_resample.features.readings import Readings, read_table
from stream_resample.features.tables import features_table, labels_table
from stream_resample.sample import Batch


class Chunk(NamedTuple):
    """The labelled events of a call."""

    batch: Batch
    codes: Array
    readings: Readings | None
    unlabelled: int


def take_in(X: Any, y: Any, w: Any, labels: Labels, reader: Reader | None, start: int) -> Chunk:
    """Check a chunk, and only then let `labels` and `reader` learn its classes and fields."""
    features, label_column = features_table(X), labels_table(y)
    if len(features) != len(label_column):
        raise BadEventError("label", f"got {len(label_column)} labels for {len(features)} events")
    batch = Batch.unsampled(features, label_column, checked_weights(w, len(features)), start)
    codes, new_labels = labels.encode(label_column)
    if codes.min(initial=0) == UNLABELLED:
        labelled = np.flatnonzero(codes != UNLABELLED)
        batch, codes = batch.take(labelled), codes[labelled]
    try:
        readings = read_table(reader, batch.features) if reader and len(batch) else None
    except BadEventError as error:
        row = None if error.row is None else int(batch.index[error.row]) - start
        raise BadEventError(error.field, error.cause, row) from None
    labels.add(new_labels)
    return Chunk(batch, codes, readings, len(features) - len(batch))
