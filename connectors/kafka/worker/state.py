"""All of a partition that must survive a restart."""

from dataclasses import dataclass, field

from stream_resample.samplers.base import Sampler

from ..clients.base import Record


@dataclass
class State:
    """`position` is the next input offset, in the topic `topic_id`.

    `next_index` is the sampler's number for the next usable event. The output's numbers are higher
    by `first_index`, which counts the events of samplers that were reset. `held` has the messages,
    by index, that the sampler may yet emit or copy, and `undecided` says which of those still wait
    for their own verdict. `synthetic` counts the events made.
    """

    sampler: Sampler
    position: int
    topic_id: str | None
    first_index: int = 0
    next_index: int = 0
    synthetic: int = 0
    held: dict[int, Record] = field(default_factory=dict)
    undecided: list[int] = field(default_factory=list)

    @property
    def indexes_used(self) -> int:
        return self.first_index + self.next_index
