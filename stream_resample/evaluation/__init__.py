"""Measure what sampling does to a model. Names are imported on first use."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stream_resample.evaluation.comparison import compare
    from stream_resample.evaluation.report import Comparison

__all__ = ["Comparison", "compare"]
_MODULES = {"Comparison": "report", "compare": "comparison"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
