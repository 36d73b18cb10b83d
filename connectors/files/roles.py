"""Which column is the label, which is the weight, and which a sampler reads."""

from __future__ import annotations

import dataclasses
import datetime as dt
from collections.abc import Container
from typing import TYPE_CHECKING, Any

from stream_resample.events.choice import FieldChoice

if TYPE_CHECKING:
    from stream_resample.samplers.base import Sampler


@dataclasses.dataclass(frozen=True, kw_only=True)
class Roles:
    """Columns by the names that the user gave."""

    label: str
    weight: str | None = None
    default_label: Any = None
    choice: FieldChoice = dataclasses.field(default_factory=FieldChoice)
    reads_features: bool = True
    synthesises: bool = False
    max_age: dt.timedelta | None = None
    """Unless it is in the unit of the times."""
    joined_on: tuple[str, str] | None = None
    """The key and the time, where the labels come from another file."""
    also_read: tuple[Any, ...] = ()
    """Whatever `choice` says."""

    @classmethod
    def of(
        cls, sampler: Sampler, label: str, weight: str | None = None, default_label: Any = None
    ) -> Roles:
        return cls(
            label=label,
            weight=weight,
            default_label=default_label,
            choice=sampler.field_choice,
            reads_features=sampler.reads_features,
            synthesises=sampler.synthesises,
            max_age=sampler.max_age if isinstance(sampler.max_age, dt.timedelta) else None,
            also_read=sampler.field_choice.scores,
        )

    @property
    def names(self) -> list[Any]:
        """All must be in the file, or a mistyped `ignore` would let a leak through."""
        return [*self.besides_features, *self.choice.names, *self.also_read]

    @property
    def besides_features(self) -> list[str]:
        return [*(self.joined_on or [self.label]), *([] if self.weight is None else [self.weight])]

    def is_read(self, name: str, present: Container[Any]) -> bool:
        if name in (self.label, self.weight) or not self.reads_features:
            return False
        return (
            name == self.choice.time or name in self.also_read or self.choice.reads(name, present)
        )
