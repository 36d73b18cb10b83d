"""The file's own rows, kept for as long as the sampler may still emit them."""

from __future__ import annotations

import dataclasses

import numpy as np
import pyarrow as pa

from .chunk import Indexes
from .tables import stack


@dataclasses.dataclass(frozen=True)
class Rows:
    """Rows in stream order. `indexes` are the sampler's, and `positions` are the file's."""

    indexes: Indexes
    positions: Indexes
    cells: pa.Table
    features: pa.Table
    texts: pa.Array | None

    def __len__(self) -> int:
        return len(self.indexes)

    def at(self, indexes: Indexes) -> Rows:
        places = np.searchsorted(self.indexes, indexes)
        if np.array_equal(places, np.arange(len(self))):
            return self
        return Rows(
            self.indexes[places],
            self.positions[places],
            self.cells.take(places),
            self.features.take(places),
            None if self.texts is None else self.texts.take(places),
        )

    def then(self, later: Rows) -> Rows:
        return Rows(
            np.concatenate([self.indexes, later.indexes]),
            np.concatenate([self.positions, later.positions]),
            stack(self.cells, later.cells),
            stack(self.features, later.features),
            None if self.texts is None else pa.concat_arrays([self.texts, later.texts]),
        )
