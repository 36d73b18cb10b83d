"""Which parts of a message are features. The trainer's model keeps this, to score alike."""

from decimal import Decimal
from enum import Enum
from typing import Any

from stream_resample.options import Options

from .paths import flatten

# What `--annotate` adds. They follow from the label, so they are never features.
ANNOTATIONS = ("_weight", "_log_odds_shift", "_synthetic")


class Layout:
    def __init__(self, label: str, weight: str | None, options: Options | None) -> None:
        ignored = options.field_choice.ignore.given if options else ()
        self._not_features = (label, weight, *ANNOTATIONS)
        self._needed = {str(p) for p in (label, weight, options.time if options else None) if p}
        self._whole = {
            name for name in ignored if not any(p.startswith(f"{name}.") for p in self._needed)
        }
        # An ignored object with a needed field in it is opened, and its other fields are removed.
        self._opened = tuple(f"{name}." for name in ignored if name not in self._whole)

    def flat(self, document: dict[str, Any]) -> dict[str, Any]:
        return flatten(document, self._whole)

    def features(self, x: dict[str, Any]) -> dict[str, Any]:
        """May change `x`."""
        for name in self._not_features:
            x.pop(name or "", None)
        if self._opened:
            return {p: x[p] for p in x if p in self._needed or not p.startswith(self._opened)}
        return x


def plain(value: Any) -> Any:
    """Money is a number and an enum is a category, to samplers and to river alike."""
    if isinstance(value, Decimal):
        return float(value)
    return value.value if isinstance(value, Enum) else value
