"""Saved samplers: a versioned, checksummed format that runs no code when it is loaded."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stream_resample.errors import SavedStateError
from stream_resample.methods import CLASSES, sampler_class
from stream_resample.pipeline.saved.header import unpack
from stream_resample.samplers.base import Sampler, SavedState


def load(path: str | os.PathLike[str]) -> Sampler:
    """Read a sampler that `Sampler.save` wrote. It goes on exactly where that one stopped."""
    try:
        return loads(Path(path).read_bytes())
    except SavedStateError as error:
        raise SavedStateError(f"{path}: {error}") from None


def dumps(sampler: Sampler) -> bytes:
    return sampler.to_bytes()


def loads(data: bytes, originals: Mapping[int, Any] | None = None) -> Sampler:
    """`originals` gives them, by index, to held events that were saved without."""
    try:
        version, saved = unpack(data)
        sampler = _build(saved["settings"])
        sampler.restore(SavedState(version, saved["state"]), originals)
    except SavedStateError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise SavedStateError(f"the saved state does not fit together: {error}") from error
    return sampler


def _build(recipe: dict[str, Any]) -> Sampler:
    name, options = recipe["sampler"], recipe["options"]
    if name not in CLASSES:
        raise ValueError(f"no sampler is called {name!r}")
    if "steps" in options:
        options["steps"] = tuple(map(_build, options["steps"]))
    sampler: Sampler = sampler_class(name)(**options)
    return sampler
