"""What a method is made of."""

import enum
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

from stream_resample.kernels.compiled import inlined
from stream_resample.kernels.context import Context
from stream_resample.kernels.rule import NoOptions
from stream_resample.kernels.structs import Array
from stream_resample.selection.strata import Selection

Score = Callable[[Context, Any], float]
Learn = Callable[[Context, Any, float], None]
Grow = Callable[[Context, Any, int, Any, Array], None]


class Side(enum.IntFlag):
    MAJORITY = 1
    MINORITY = 2
    BOTH = 3


class Filled(enum.IntEnum):
    """When events enter a window."""

    NEVER = 0
    ON_ARRIVAL = 1
    BY_LEARN = 2


@inlined
def no_score(context: Context, rule: Any) -> float:
    return 1.0


@inlined
def learn_nothing(context: Context, rule: Any, score: float) -> None:
    """The windows are filled as events arrive."""


@dataclass(frozen=True)
class RuleSpec:
    """A verdict takes three compiled steps: score the event, select by the score, learn from it."""

    score: Score
    select: Selection
    learn: Learn = learn_nothing
    rule: Any = field(default_factory=NoOptions)
    """A `Rule`, which each step is passed."""
    scores: Side = Side.MAJORITY
    """The events that are scored. The others get NaN."""
    grow: Grow | None = None
    """For an over-sampler: writes how a synthetic event differs from its seed."""
    neighbours: int = 0
    """The most that one query asks for."""
    reads_rows: bool = False
    """True for a rule that reads features, though it asks for no neighbours."""
    places_own_point: bool = False
    """True for a rule that needs the points of only some events, and places those itself."""
    score_field: Hashable | None = None
    """The field whose number is the event's whole raw row."""
    revision_pace: int = 2
    """Early on, a revision comes each time the stream has grown by one part in so many."""
    recent: Filled = Filled.NEVER
    stored: Filled = Filled.NEVER
    """The plain window, and the last `minority_window` events of each minority class."""
    clip: float = math.inf
    """The most spreads that a number may lie from its centre."""
    model: Callable[[Mapping[Any, Any], Any], float] | None = None
    """Scores an event and its label in Python. The score is then the event's whole raw row."""
    log_rate_ratio: Callable[[Context, Any], float] | None = None
    """A kernel: the log of the keep probability at the inbox's first row, over the mean one."""

    @property
    def encodes(self) -> bool:
        """Whether its raw rows come from the stream's encoder."""
        return self.neighbours > 0 or self.reads_rows

    @property
    def reads_one_number(self) -> bool:
        return self.model is not None or self.score_field is not None
