"""Which column is the label, which is the weight, and which a sampler reads."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_resample.samplers.base import Sampler


@dataclasses.dataclass(frozen=True, kw_only=True)
class Roles:
    """Columns by the names that the user gave. With no `features`, all may be read."""

    label: str
    weight: str | None = None
    features: Collection[Any] = ()
    ignore: Collection[Any] = ()
    categorical: Collection[Any] = ()
    time: Any = None
    reads_features: bool = True

    @classmethod
    def of(cls, sampler: Sampler, label: str, weight: str | None = None) -> Roles:
        return cls(
            label=label,
            weight=weight,
            features=sampler.features or (),
            ignore=sampler.ignore or (),
            categorical=sampler.categorical or (),
            time=sampler.time,
            reads_features=sampler.reads_features,
        )

    @property
    def names(self) -> list[str]:
        """All must be in the file, or a mistyped `ignore` would let a leak through."""
        single = [name for name in (self.label, self.weight, self.time) if name is not None]
        return [*single, *self.features, *self.ignore, *self.categorical]

    def is_read(self, name: str) -> bool:
        if name in (self.label, self.weight) or not self.reads_features:
            return False
        chosen = not self.features or name in self.features
        return name == self.time or (chosen and name not in self.ignore)
