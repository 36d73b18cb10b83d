"""Thin adapters over kafka-python and confluent-kafka. Nothing above this layer imports either."""

import logging
import time
from collections.abc import Mapping
from contextlib import closing

from ..errors import KafkaSetupError, OutageError
from .base import Admin, Client
from .cluster import Cluster

log = logging.getLogger(__name__)

SECONDS_FOR_A_NEW_TOPIC = 30


def client_for(cluster: Cluster) -> Client:
    if cluster.client == "kafka-python":
        from . import kafka_python

        return kafka_python
    try:
        from . import confluent
    except ModuleNotFoundError as error:
        raise KafkaSetupError(
            f"the confluent client needs the extra 'confluent': {error}"
        ) from None
    return confluent


def count_partitions(cluster: Cluster, topic: str) -> int:
    """The partition count of a topic that must exist."""
    with closing(client_for(cluster).Admin(cluster)) as admin:
        count = admin.partition_count(topic)
    if not count:
        raise KafkaSetupError(f"there is no topic {topic!r} on {cluster.bootstrap_servers}")
    return count


def provide_topic(admin: Admin, topic: str, partitions: int, config: Mapping[str, str]) -> None:
    """Create or grow a topic, and wait until the brokers know of it."""
    existing = admin.partition_count(topic)
    if existing >= partitions:
        return
    if existing:
        admin.grow_topic(topic, partitions)
    else:
        admin.create_topic(topic, partitions, config)
    deadline = time.monotonic() + SECONDS_FOR_A_NEW_TOPIC
    while admin.partition_count(topic) < partitions:
        if time.monotonic() > deadline:
            raise OutageError(f"{topic!r} did not get its {partitions} partitions")
        time.sleep(0.05)
    log.info("%s the topic %r: %d partitions", "Grew" if existing else "Created", topic, partitions)
