"""Which settings saved state can outlive."""

import logging
from collections.abc import Mapping
from typing import Any

from stream_resample.errors import SavedStateError
from stream_resample.samplers.base import Sampler

log = logging.getLogger(__name__)

# A budget says how much to keep, and `only` what to look at. Neither spoils what was learned.
MAY_CHANGE = frozenset(["majority_per_minority", "keep", "only"])


def require_same_settings(saved: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    changes = [
        f"{name} was {saved.get(name)!r} and is now {given.get(name)!r}"
        for name in {**saved, **given}
        if name not in MAY_CHANGE and _fixed(saved.get(name)) != _fixed(given.get(name))
    ]
    if changes:
        shown = changes[:1] if saved.get("sampler") != given.get("sampler") else changes
        raise SavedStateError(f"the settings have changed ({'; '.join(shown)})")


def carried_over(saved: Sampler, wanted: Sampler) -> Sampler:
    """`saved`, with all that it has learned, under the budget of `wanted`."""
    before = saved.settings
    changed = [name for name, value in wanted.settings.items() if value != before[name]]
    if not changed:
        return saved
    log.info("Going on under a new budget: %r", wanted)
    return saved.clone({name: getattr(wanted, name) for name in changed}, include_attributes=True)


def _fixed(value: Any) -> Any:
    """A chain's steps have budgets of their own."""
    if isinstance(value, dict):
        return {name: _fixed(each) for name, each in value.items() if name not in MAY_CHANGE}
    return list(map(_fixed, value)) if isinstance(value, list) else value
