"""Topics, through kafka-python."""

from collections.abc import Mapping
from contextlib import suppress

from kafka import KafkaAdminClient, errors

from ..cluster import Cluster
from .connection import connect, translating


class Admin:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._client = connect(KafkaAdminClient, cluster)

    def partition_count(self, topic: str) -> int:
        with translating(self._cluster, f"look up the topic {topic!r}"):
            (found,) = self._client.describe_topics([topic])
            error = errors.for_code(found["error_code"])
            if error not in (errors.NoError, errors.UnknownTopicOrPartitionError):
                raise error()
        return len(found["partitions"])

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        with (
            translating(self._cluster, f"create the topic {topic!r}"),
            suppress(errors.TopicAlreadyExistsError),
        ):
            self._client.create_topics({topic: {"num_partitions": partitions, "configs": config}})

    def grow_topic(self, topic: str, partitions: int) -> None:
        with (
            translating(self._cluster, f"add partitions to {topic!r}"),
            suppress(errors.InvalidPartitionsError),
        ):
            self._client.create_partitions({topic: partitions})

    def close(self) -> None:
        self._client.close()
