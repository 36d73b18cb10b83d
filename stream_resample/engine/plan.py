"""What a method asks of the engine."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from stream_resample.engine.loop import Judge, Make, make_nothing
from stream_resample.engine.stream import Stream
from stream_resample.engine.structs import Array, Struct, struct


@struct
class NoOptions(Struct):
    unused: bool


@dataclass(frozen=True)
class Plan:
    judge: Judge
    """Compiled. Whether to keep the judged event. It sees minority events too."""
    rule: Any = field(default_factory=NoOptions)
    """A struct, passed to `judge` and `make`: the method's options and its own state."""
    remembers: tuple[str, ...] = ()
    """The members of `rule` that are state, and are saved."""
    neighbours: int = 0
    """The most that one query asks for. At 0 no feature is read."""
    recent: bool = False
    stored: bool = False
    """Whether the rule queries the plain window, and the stored minority."""
    fills_recent: bool = True
    fills_stored: bool = True
    """False if the rule puts events there itself, after judging them."""
    scores: bool = False
    """Whether the rule ranks scores."""
    clip: float = math.inf
    """The most spreads that a number may lie from its centre."""
    weighs: bool = False
    """Whether the rule sets class weights."""
    make: Make = make_nothing
    """Compiled. Emits synthetic events after each verdict."""
    notes: Callable[[int], int] = lambda width: 0
    """How many numbers the rule keeps with each stored event, given the width of a raw row."""
    resize: Callable[[Stream, Any], None] = lambda stream, rule: None
    """Called when the shelves have grown."""
    revise: Callable[[Stream, Array], Array | None] = lambda stream, fields: None
    """Called at each revision with the inferred fields. Those that it returns are used instead."""
    revised: Callable[[Stream], None] = lambda stream: None
    """Called after each revision."""
    hint: Callable[[Mapping[Any, Any], Any], float] | None = None
    """Scores an event and its label in Python. The score is then the event's whole raw row."""
    tilt: Callable[[Stream, Any], float] | None = None
    """A kernel: the log of the keep probability at the inbox's first row, over the mean rate."""

    @property
    def synthesises(self) -> bool:
        return self.make is not make_nothing
