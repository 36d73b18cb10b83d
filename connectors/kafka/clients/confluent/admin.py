"""Topics, through confluent-kafka."""

from collections.abc import Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewPartitions, NewTopic

from ..cluster import Cluster
from .connection import connect, translate, translating


class Admin:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._failures: list[Any] = []
        self._client = connect(AdminClient, cluster, {"error_cb": self._failures.append})

    def partition_count(self, topic: str) -> int:
        try:
            metadata = self._client.list_topics(topic, timeout=self._cluster.connect_timeout)
        except KafkaException as error:
            self._client.poll(0)  # the real cause comes through the callback
            causes = [e for e in self._failures if e.code() != KafkaError._ALL_BROKERS_DOWN]
            doing = f"connect to {self._cluster.bootstrap_servers}"
            raise translate(self._cluster, doing, causes[-1] if causes else error.args[0]) from None
        found = metadata.topics[topic]
        if found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise translate(self._cluster, f"look up the topic {topic!r}", found.error)
        return len(found.partitions)

    def create_topic(self, topic: str, partitions: int, config: Mapping[str, str]) -> None:
        futures = self._client.create_topics([NewTopic(topic, partitions, config=dict(config))])
        self._finish(f"create the topic {topic!r}", futures[topic], KafkaError.TOPIC_ALREADY_EXISTS)

    def grow_topic(self, topic: str, partitions: int) -> None:
        futures = self._client.create_partitions([NewPartitions(topic, partitions)])
        self._finish(f"add partitions to {topic!r}", futures[topic], KafkaError.INVALID_PARTITIONS)

    def _finish(self, doing: str, future: Any, already_done: int) -> None:
        with translating(self._cluster, doing):
            error = future.exception()
            if error and error.args[0].code() != already_done:
                raise error

    def close(self) -> None:
        del self._client  # it has no `close`, and stops when it is freed
