"""The one buffer of events that are held back, by the positions that the engine may still emit.

A connector's own rows or messages ride in it as `originals`, and are saved with the rest.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stream_resample.kernels.structs import Array
from stream_resample.sample import Batch, Sample


class HeldEvents:
    """Kept as `Sample`s or as a `Batch`, whichever the caller is using."""

    def __init__(self) -> None:
        self.samples: dict[int, Sample] = {}
        self.batch: Batch | None = None
        self.positions: Array = np.zeros(0, np.int64)

    def as_samples(self) -> dict[int, Sample]:
        if self.batch is not None:
            self.samples = dict(zip(self.positions.tolist(), self.batch, strict=True))
            self.batch = None
        return self.samples

    def as_batch(self, needed: Array) -> Batch:
        """The events at the needed positions, without changing how they are kept."""
        if self.batch is None:
            return Batch.of([self.samples[position] for position in needed.tolist()])
        if len(needed) == len(self.positions):
            return self.batch
        return self.batch.take(np.searchsorted(self.positions, needed))

    def attach(self, originals: Mapping[int, Any]) -> None:
        """Give each event its original, by its index."""
        for sample in self.as_samples().values():
            sample.original = originals[sample.index]

    def forget_all_but(self, needed: Array, another: int) -> None:
        for position in self.samples.keys() - {*needed.tolist(), another}:
            del self.samples[position]

    def keep_rows(self, pool: Batch, rows: Array, needed: Array) -> None:
        self.batch = pool.take(rows, pool.features.take(rows).detached())
        self.samples, self.positions = {}, needed
