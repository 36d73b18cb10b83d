"""The topics that a worker writes to. Each has a partition for every partition of the input."""

import re
from contextlib import closing
from dataclasses import dataclass

from stream_resample.errors import SettingsError

from ..clients import client_for, count_partitions, provide_topic
from ..clients.cluster import Cluster
from ..errors import KafkaSetupError
from ..events.codec import MAX_EVENT_BYTES

# An event that only just fitted the input must still fit once it has more headers.
EVENT_TOPIC = {"max.message.bytes": str(2 * MAX_EVENT_BYTES)}
# The newest segment is never compacted, so segments are small and short-lived.
STATE_TOPIC = {
    "cleanup.policy": "compact",
    "segment.bytes": str(64 << 20),
    "segment.ms": "600000",
    "min.compaction.lag.ms": "0",
}


@dataclass(frozen=True)
class Topics:
    input: str
    output: str
    state: str
    dead_letter: str
    dropped: str | None

    def __post_init__(self) -> None:
        names = [self.input, self.state, *self.event_topics]
        for name in names:
            if not re.fullmatch(r"[\w.-]{1,249}", name, re.ASCII):
                raise SettingsError(f"{name!r} cannot name a topic: use letters, digits and . _ -")
            if names.count(name) > 1:
                raise SettingsError(f"the topic {name!r} is given for two purposes")

    @property
    def event_topics(self) -> list[str]:
        return [self.output, self.dead_letter, *filter(None, [self.dropped])]

    def prepare(self, cluster: Cluster, at_least: int = 0) -> int:
        """Create what is missing, follow an input that has grown, and give the partition count."""
        count = max(count_partitions(cluster, self.input), at_least)
        with closing(client_for(cluster).Admin(cluster)) as admin:
            # The state topic changes last, so its size is what the input's used to be.
            former_count = admin.partition_count(self.state)
            sizes = {topic: admin.partition_count(topic) for topic in self.event_topics}
            for topic, size in sizes.items():
                if 0 < size < count and size != former_count:
                    raise KafkaSetupError(
                        f"{topic!r} has {size} partitions and {self.input!r} has {count}; "
                        "events keep their partition, so add partitions or choose another topic"
                    )
            for topic in sizes:
                provide_topic(admin, topic, count, EVENT_TOPIC)
            provide_topic(admin, self.state, count, STATE_TOPIC)
        return count


def default_state_topic(group: str, input: str) -> str:
    return re.sub(r"[^\w.-]", "_", f"{group}-{input}-state", flags=re.ASCII)
