"""Whether the settings fit the saved state, and the events that were read."""

import logging
from collections.abc import Iterable, Mapping
from typing import Any

from stream_resample.errors import ResampleError, SavedStateError
from stream_resample.samplers.base import Sampler

log = logging.getLogger(__name__)

# A budget says how much to keep, and `only` what to look at. Neither spoils what was learned.
MAY_CHANGE = frozenset(["majority_per_minority", "keep", "only"])
EVENTS_TO_JUDGE = 100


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


def check_complete(samplers: Iterable[Sampler]) -> None:
    """At a topic's end. A few events, or one partition among many, can look wrong by chance."""
    faults, events = [], 0
    for sampler in samplers:
        counts = sampler.counts
        events += counts.unlabelled + sum(each.seen for each in counts.values())
        try:
            sampler.check_complete()
        except ResampleError as error:
            faults.append(error)
        else:
            if len(counts):
                return
    if faults and events >= EVENTS_TO_JUDGE:
        raise faults[0]


def _fixed(value: Any) -> Any:
    """A chain's steps have budgets of their own."""
    if isinstance(value, dict):
        return {name: _fixed(each) for name, each in value.items() if name not in MAY_CHANGE}
    return list(map(_fixed, value)) if isinstance(value, list) else value
