"""Which classes may be sampled. Every class is protected until there is evidence against it.

Unless `minority` is named, only the largest class is ever sampled, so a stray or rare label cannot
take protection from another. To become the majority, it must lead by more than chance, and by more
than a burst of the true minority could. 0, -1 and words like "legit" skip the second test.
"""

import difflib
import enum
import math
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_resample.errors import ResampleError, SettingsError, suggestion
from stream_resample.events.labels import Labels
from stream_resample.kernels.balance import ClassBalance
from stream_resample.kernels.compiled import compiled, inlined, kernel
from stream_resample.kernels.structs import Array, enlarged
from stream_resample.spelling import label_identity

_CLEAR_LEAD = 4.0  # standard deviations
_BURST = 1024  # the longest run of the minority that is allowed for
_MAKE_UP = 8  # times its worst setback, which may have been the true state of the stream
USUAL_LABELS = (0, -1, "legit", "legitimate", "genuine", "normal", "benign", "ok", "no")
_UNUSUAL_WORDS = ("fraud", "fraudulent", "chargeback", "yes")
_UNUSUAL_LABELS = (1, *_UNUSUAL_WORDS)
_SOUNDS_USUAL = re.compile(r"(?i)n|no[nt].*|good|valid|clean|fine|approved?|accept(ed)?").fullmatch
STRAYS = 10  # a label with fewer events may be a typing mistake
_MOSTLY_EMPTY = 10  # unlabelled events for each labelled one
_DWARFED = 50  # times as many events, in a class that such a label must not expose

# A stream's `minority` is a mistake if it is unseen after so many events, beside a rare class of:
_PATIENCE, _RIVALS = 20_000, 100
_PATIENCE_FOR_LOOKALIKES, _LOOKALIKES = 10_000, 20


class Presumption(enum.IntEnum):
    """What a class's label says about its role, before any counting."""

    NONE = 0
    USUAL = 1  # such as 0
    UNUSUAL = 2  # such as 1, beside a usual one
    LOOKALIKE = 3  # what a name in `minority` may have been meant for
    MINORITY = 4
    MAJORITY = 5


class Roles(NamedTuple):
    """The roles of one moment, as a chain hands them to its stages."""

    minority: Array
    has_majority: bool
    changes: int

    @classmethod
    def of(cls, balance: ClassBalance) -> "Roles":
        return cls(balance.classes["minority"].copy(), balance.has_majority, balance.role_changes)

    def give_to(self, balance: ClassBalance) -> None:
        balance.classes["minority"] = self.minority
        balance.has_majority, balance.role_changes = self.has_majority, self.changes


class RolePolicy:
    """What is known beside the counts: the `minority` option, or a count of the whole input."""

    def __init__(self, minority: Sequence[Hashable] | None) -> None:
        self._given = minority or ()
        self.named = set(map(label_identity, self._given))
        self.counted_majority: list[Any] = []  # identities
        self.is_checked_by_caller = False

    def describe(self, labels: Labels, balance: ClassBalance, start: int = 0) -> None:
        """Make room for new classes, protected, and presume about those from code `start` on."""
        known = len(balance.classes)
        balance.classes = enlarged(balance.classes, (len(labels.names),))
        balance.classes["minority"][known:] = True
        balance.decides_roles, balance.named = True, len(self.named)
        presumptions = [self._presumption(label_identity(label)) for label in labels.names[start:]]
        balance.classes["presumption"][start:] = presumptions

    def protected(self, labels: Labels, sizes: Array) -> Array:
        """The roles in a finished data set, by class."""
        largest = sizes == sizes.max(initial=0)
        if self.named:
            named = np.array([label_identity(label) in self.named for label in labels.names], bool)
            events = sizes[named].sum()
            named |= ~largest & (sizes > _DWARFED * events) & (events < STRAYS)
            return named
        return ~largest if largest.sum() == 1 < len(sizes) else np.ones(len(sizes), bool)

    def majority(self, labels: Labels, sizes: Array) -> Hashable | None:
        """The label that the counts clearly make the majority, unless `minority` is named."""
        if self.named or len(sizes) < 2:
            return None
        runner_up, largest = np.sort(sizes)[-2:].tolist()
        return labels.names[sizes.argmax()] if leads(largest, runner_up, 0) else None

    def is_doubtful(self, labels: Labels) -> bool:
        is_unseen = bool(self.named) and self.named.isdisjoint(labels.identities)
        return is_unseen and not self.is_checked_by_caller

    def check_stream(self, names: Sequence[Any], sizes: Array, unlabelled: int) -> None:
        """Raise if the labels so far are plainly not what the options say."""
        if self.is_checked_by_caller:
            return
        labelled = sizes.sum()
        about_to_be_sampled = len(sizes) > 1 and labelled >= _BURST / 2
        if about_to_be_sampled or (labelled >= _RIVALS and unlabelled >= _PATIENCE):
            self.check_both_sides(names, sizes, unlabelled)
        if labelled >= _PATIENCE_FOR_LOOKALIKES:
            self.check_minority(names, sizes, _RIVALS if labelled >= _PATIENCE else math.inf)

    def check_both_sides(self, names: Sequence[Any], sizes: Array, unlabelled: int) -> None:
        """Refuse a label that is 1 or else empty, whose sample would be the minority alone."""
        if not 0 < sizes.sum() < unlabelled:
            return
        name, most, labelled = names[int(sizes.argmax())], sizes.max(), sizes.sum()
        is_alone = len(names) == 1 and label_identity(name) not in USUAL_LABELS
        among_strays = label_identity(name) in _UNUSUAL_LABELS and most > 2 * (labelled - most)
        are_kinds = unlabelled > _MOSTLY_EMPTY * labelled and _are_kinds_of_fraud(names, name)
        if is_alone or ((among_strays or are_kinds) and not self.named):
            raise ResampleError(
                f"{most:,} of {labelled:,} labelled events are {name!r}, and {unlabelled:,} have "
                "no label; if no label means legitimate, pass --default-label 0 (in Python, "
                "default_label=0 to a connector, or fill the labels in)"
                + ("" if is_alone else "; if not, name the minority")
            )

    def check_minority(self, names: Sequence[Any], sizes: Array, rivals: float) -> None:
        """Raise if no named label is among these, though a smaller class has `rivals` events."""
        if not self.named or any(label_identity(label) in self.named for label in names):
            return
        for code in np.argsort(-sizes)[1:]:
            alike = self._presumption(label_identity(names[code])) is Presumption.LOOKALIKE
            if sizes[code] >= min(rivals, _LOOKALIKES if alike else math.inf):
                hint = suggestion(str(self._given[0]), list(map(str, names)))
                raise SettingsError(f"no event has the minority label {self._given[0]!r}; {hint}")

    def _presumption(self, identity: Any) -> Presumption:
        if self.counted_majority:
            is_majority = identity in self.counted_majority
            return Presumption.MAJORITY if is_majority else Presumption.MINORITY
        if not self.named:
            unusual = Presumption.UNUSUAL if identity in _UNUSUAL_LABELS else Presumption.NONE
            return Presumption.USUAL if identity in USUAL_LABELS else unusual
        if identity in self.named:
            return Presumption.MINORITY
        if any(self.named | {identity} == {usual, 1} for usual in USUAL_LABELS):
            return Presumption.MAJORITY
        words = [name for name in self.named if isinstance(name, str)]
        if isinstance(identity, str) and difflib.get_close_matches(identity, words):
            return Presumption.LOOKALIKE
        return Presumption.UNUSUAL if identity in _UNUSUAL_WORDS else Presumption.NONE


def _are_kinds_of_fraud(names: Sequence[Any], commonest: Any) -> bool:
    """None sounds legitimate, and no rarer one is fraud itself. The commonest would be thinned."""
    sounds_usual = any(
        label_identity(name) in USUAL_LABELS or _SOUNDS_USUAL(str(name).strip()) for name in names
    )
    has_fraud = any(label_identity(name) in _UNUSUAL_LABELS for name in names if name != commonest)
    return not (sounds_usual or has_fraud)


def spans_of_equal_roles(balance: ClassBalance, codes: Array) -> Iterator[tuple[slice, Roles]]:
    """Count events with no method at work. Yields at least one span."""
    start = counted = 0
    roles = Roles.of(balance)
    while counted < len(codes):
        counted += count_until_roles_change(balance, codes[counted:])
        if balance.role_changes != roles.changes:
            yield slice(start, counted - 1), roles
            start, roles = counted - 1, Roles.of(balance)
    yield slice(start, len(codes)), roles


@kernel
def count_until_roles_change(balance: ClassBalance, codes: Array) -> int:
    changes = balance.role_changes
    for row in range(len(codes)):
        count_arrival(balance, codes[row])
        if balance.role_changes != changes:
            return row + 1
    return len(codes)


@inlined
def count_arrival(balance: ClassBalance, code: int) -> None:
    """Also reviews the roles, at fixed positions and at each class's first event."""
    counts = balance.classes[code]
    is_new = counts.seen == 0
    balance.classes_seen += is_new
    counts.seen += 1
    counts.contested += balance.classes_seen > 1
    balance.arrived += 1
    interval = 4 if balance.arrived < _BURST else 32
    if (is_new or balance.arrived & (interval - 1) == 0) and balance.decides_roles:
        _review_roles(balance)


@compiled
def _review_roles(balance: ClassBalance) -> None:
    classes = balance.classes
    largest, runner_up, named_seen, named_events, usual_seen = 0, -1, 0, 0, False
    for code in range(len(classes)):
        counts = classes[code]
        named_seen += counts.seen > 0 and counts.presumption == Presumption.MINORITY
        named_events += counts.seen * (counts.presumption == Presumption.MINORITY)
        usual_seen |= counts.seen > 0 and counts.presumption == Presumption.USUAL
        if counts.seen > classes[largest].seen:
            largest, runner_up = code, largest
        elif code != largest and (runner_up < 0 or counts.seen > classes[runner_up].seen):
            runner_up = code
    balance.has_majority = False
    for code in range(len(classes)):
        counts, rival = classes[code], runner_up if code == largest else largest
        if not counts.seen:
            continue
        lead = counts.seen - (classes[rival].seen if rival >= 0 else 0)
        counts.best_lead = max(counts.best_lead, lead)
        counts.setback = max(counts.setback, counts.best_lead - lead)
        if counts.presumption == Presumption.MINORITY or (
            counts.presumption == Presumption.LOOKALIKE and named_seen < balance.named
        ):
            majority = False
        elif counts.presumption == Presumption.MAJORITY or named_events >= STRAYS:
            majority = True
        elif named_seen:  # perhaps only on a mistyped event, beside the class that was meant
            dwarfs = counts.seen > _DWARFED * named_events
            may_be_meant = dwarfs or counts.presumption != Presumption.NONE
            majority = code == largest or balance.classes_seen == 2 or not may_be_meant
        else:
            majority = lead > 0 and (
                not counts.minority or _proved(balance, code, rival, usual_seen)
            )
        balance.role_changes += majority == counts.minority
        balance.has_majority |= majority
        counts.minority = not majority


@inlined
def _proved(balance: ClassBalance, largest: int, runner_up: int, usual_seen: bool) -> bool:
    counts = balance.classes[largest]
    if balance.named or (counts.presumption == Presumption.USUAL and counts.setback <= _BURST):
        return leads(counts.seen, balance.classes[runner_up].seen if runner_up >= 0 else 0, 0)
    within_first_window = balance.arrived < len(balance.recent_codes)
    if runner_up < 0 or (
        counts.presumption == Presumption.UNUSUAL and usual_seen and within_first_window
    ):
        return False
    # Contested events only: a run of one label, however long, says nothing about the others.
    rival = balance.classes[runner_up].contested
    return leads(counts.contested, rival, _BURST + _MAKE_UP * counts.setback)


@inlined
def leads(count: int, other: int, margin: int) -> bool:
    """Whether one count exceeds another by more than `margin` and chance together."""
    return count - other - margin > _CLEAR_LEAD * math.sqrt(count + other)
