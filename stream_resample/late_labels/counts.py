"""What became of the labels."""

import dataclasses

from stream_resample.durations import duration_text

DELAY_QUANTILES = (0.5, 0.9, 0.99, 1.0)
OUTCOMES = ("matched", "too_late", "unmatched", "waiting")
REMARKS = ("repeated", "reversed", "blank", "future")


@dataclasses.dataclass
class LabelCounts:
    """Each label is `matched` to an event in time, `too_late`, `unmatched` or still `waiting`.

    Of those, some have `repeated` or `reversed` the verdict before them, or have a time in the
    `future`, or are `implied` by a record with no label field.
    `blank` records have no verdict, and count as nothing else. `delays` are quantiles of
    the seconds from an event to its labels, in time or not.
    """

    matched: int = 0
    too_late: int = 0
    unmatched: int = 0
    waiting: int = 0
    repeated: int = 0
    reversed: int = 0
    blank: int = 0
    future: int = 0
    implied: int = 0
    delays: dict[float, float] = dataclasses.field(default_factory=dict)

    @property
    def read(self) -> int:
        return sum(getattr(self, name) for name in OUTCOMES)

    def __str__(self) -> str:
        words = {
            "matched": "matched",
            "too_late": "too late",
            "unmatched": "with no event",
            "repeated": "repeated",
            "reversed": "reversed",
        }
        rare = {"waiting": "waiting", "blank": "blank", "future": "dated in the future"}
        rare["implied"] = "taken as 1, having no label field"
        words |= {name: word for name, word in rare.items() if getattr(self, name)}
        parts = [f"{getattr(self, name):,} {word}" for name, word in words.items()]
        delays = [f"{q:.0%} within {duration_text(delay)}" for q, delay in self.delays.items()]
        text = f"{self.read:,} labels: {', '.join(parts)}"
        return f"{text}\ndelays: {', '.join(delays)}" if delays else text
