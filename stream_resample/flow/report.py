"""What a sampler says about its stream so far: `counts` and `fields`."""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from stream_resample.features.inference import Use
from stream_resample.features.values import Kind

if TYPE_CHECKING:
    from stream_resample.engine.stream import Stream
    from stream_resample.features.reader import Reader
    from stream_resample.flow.flow import Flow


@dataclass(frozen=True)
class ClassCounts:
    """`seen` is `kept + dropped + pending`. Synthetic events are in none of those."""

    seen: int
    kept: int
    dropped: int
    pending: int
    synthetic: int


@dataclass
class Counts(dict[Hashable, ClassCounts]):
    """Maps each label to its `ClassCounts`."""

    unlabelled: int
    minority: tuple[Hashable, ...]
    """The labels that are protected now. All of them, until the roles are clear."""
    fallbacks: int
    """Synthetic events made from any minority event, because the method's rule chose none."""

    @property
    def prior(self) -> float:
        """The minority's log-odds in the input, or NaN while there is only one class.

        Until the roles are clear, every class but the largest counts as the minority.
        """
        seen = [counts.seen for counts in self.values()]
        majority = sum(seen) - sum(self[label].seen for label in self.minority)
        majority = majority or max(seen, default=0)
        minority = sum(seen) - majority
        return math.log(minority / majority) if minority else math.nan

    def __eq__(self, other: object) -> bool:
        return dict.__eq__(self, other) is True and vars(self) == getattr(other, "__dict__", None)

    def __repr__(self) -> str:
        return f"Counts({dict(self)}, " + ", ".join(f"{k}={v}" for k, v in vars(self).items()) + ")"


@dataclass(frozen=True)
class FieldUse:
    """How a field enters the distance. A number is measured as `(value - centre) / spread`."""

    use: Literal["number", "category", "unused"]
    reason: str
    centre: float | None = None
    spread: float | None = None
    emphasis: float = 1.0


_VERDICTS = {
    Use.ABSENT: FieldUse("unused", "had no recent values at the last revision"),
    Use.CATEGORY: FieldUse("category", "values match or differ"),
    Use.CONSTANT: FieldUse("category", "constant so far, so any other value differs"),
    Use.CLOCK: FieldUse("unused", "moves one way, like a counter or a clock"),
    Use.IDENTIFIER: FieldUse("unused", "large or evenly spread whole numbers, like an id"),
    Use.FREE_TEXT: FieldUse("unused", "values are rarely shared, like an id or free text"),
}
_UNREAD = {
    Kind.TIME: FieldUse("unused", "a date or time"),
    Kind.NESTED: FieldUse("unused", "neither a number nor text"),
}


def counts_of(flow: Flow) -> Counts:
    pending = collections.Counter[int]()
    for stage in flow.stages:
        if stage.tally.judged < stage.tally.arrived:
            batch = stage.pending()
            pending.update(flow.labels.encode(batch.labels)[0][~batch.synthetic].tolist())
    classes = flow.tally.classes
    counts = Counts(
        unlabelled=flow.next_index - flow.tally.arrived,
        minority=tuple(label for label, c in flow.labels.codes.items() if classes["minority"][c]),
        fallbacks=sum(stage.engine.stream.fallbacks for stage in flow.stages),
    )
    for label, code in flow.labels.codes.items():
        seen, kept, synthetic = classes[["seen", "kept", "synthetic"]][code].item()
        counts[label] = ClassCounts(
            seen, kept, seen - kept - pending[code], pending[code], synthetic
        )
    return counts


def fields_of(reader: Reader, streams: list[Stream]) -> dict[Hashable, FieldUse]:
    """By the first of the streams that measure distances, if there is one."""
    if not streams:
        return {}
    options, fields = reader.options, streams[0].fields
    uses = {}
    for name, kind in reader.kinds.items():
        if name not in reader.columns:
            uses[name] = _UNREAD[kind]
            continue
        use, centre, spread, emphasis = fields[["use", "centre", "spread", "emphasis"]][
            reader.columns[name]
        ].item()
        if use == Use.NUMBER:
            how = "standardised" if options.scale else "as given"
            uses[name] = FieldUse("number", how, centre, spread, emphasis)
        else:
            verdict = _VERDICTS[use]
            uses[name] = FieldUse(verdict.use, verdict.reason, emphasis=emphasis)
    for name in options.features or ():
        uses.setdefault(name, FieldUse("unused", "named in features, but never seen"))
    if options.time is not None:
        uses.setdefault(options.time, FieldUse("unused", "the event time"))
    return uses | dict.fromkeys(options.ignore or (), FieldUse("unused", "named in ignore"))
