"""The base of the published methods that are several others in a row."""

import dataclasses
from typing import Any

from stream_resample.options import Options
from stream_resample.samplers.base import Chain, Sampler

__all__ = ["Chain", "Composite"]  # pickles of format 1 look for `Chain` here


class Composite(Sampler):
    """Each method sees what the one before emits. A subclass fills in `_methods`."""

    def _shared(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Options)}
