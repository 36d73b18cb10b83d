"""Tells a label that is rare from one that is mistyped, and likewise for `--only`."""

from collections.abc import Collection

from stream_resample.errors import suggestion
from stream_resample.events.choice import misspells

from ..errors import KafkaSetupError
from ..waits import Cause, Waits

EVENTS_BESIDE_A_TWIN = 100
EVENTS_TO_JUDGE = 1000
FIELDS_REMEMBERED = 200


class LabelWatch:
    """Settings are `proven` by one event that is picked and has the label field, in any run."""

    def __init__(self, label: str, has_default: bool) -> None:
        self.proven = False
        self._has_default = has_default
        self._label = label
        self._without_label = self._not_picked = 0
        self._fields: dict[str, None] = {}
        self._last_refusal = ""

    def without_label(self, fields: Collection[str]) -> None:
        self._without_label += 1
        if len(self._fields) < FIELDS_REMEMBERED:
            self._fields.update(dict.fromkeys(fields))

    def not_picked(self, why: str) -> None:
        self._not_picked += 1
        self._last_refusal = why

    def allows_commit(self, waits: Waits, *, caught_up: bool, at_end: bool) -> bool:
        """Raise if a mistake is plain. Say no while it is too early to tell."""
        count = self._without_label or self._not_picked
        if self.proven or not count:
            waits.end(Cause.LABEL)
            return True
        fields = list(self._fields)
        wanted = f"has the label field {self._label!r}" if self._without_label else "passes --only"
        has_twin = any(misspells(self._label.casefold(), field.casefold()) for field in fields)
        # With a default, the field may be as rare as fraud is.
        is_overdue = caught_up and count >= EVENTS_TO_JUDGE and not self._has_default
        if at_end or is_overdue or (has_twin and count >= EVENTS_BESIDE_A_TWIN):
            hint = suggestion(self._label, fields) if self._without_label else self._last_refusal
            raise KafkaSetupError(
                f"none of {count:,} events {wanted}, so none is committed; {hint}"
            )
        waits.note(Cause.LABEL, wanted)
        return False
