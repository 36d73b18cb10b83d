"""Reading and writing topics for tests, straight through librdkafka and not the adapters."""

import re
from contextlib import suppress
from dataclasses import dataclass

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
    OffsetSpec,
)

from .processes import PATIENCE, wait_until


@dataclass(frozen=True)
class Message:
    offset: int
    key: bytes | None
    value: bytes | None
    headers: list
    timestamp: int

    def header(self, name):
        return dict(self.headers)[f"resample-{name}"].decode()


class Kafka:
    def __init__(self, address):
        self._config = {"bootstrap.servers": address, "log_level": 0, "enable.metrics.push": False}
        self.admin = AdminClient(self._config)
        self._producer = self.producer()

    def partition_count(self, topic):
        return len(self.admin.list_topics(topic, PATIENCE).topics[topic].partitions)

    def create(self, topic, partitions=1, config=None, replicas=1):
        new = NewTopic(topic, partitions, replicas, config=config or {})
        self.admin.create_topics([new])[topic].result()
        self._wait_for_leaders(topic, partitions)

    def _wait_for_leaders(self, topic, partitions):
        """A broker lists a new partition before it takes records for it.

        In between it can refuse one batch and take the next, which then comes first.
        """

        def all_answer():
            with suppress(KafkaException):
                return [self._offset(topic, p, OffsetSpec.latest()) for p in range(partitions)]

        wait_until(lambda: self.partition_count(topic) == partitions and all_answer(), "leaders")

    def _offset(self, topic, partition, spec):
        asked, how = {TopicPartition(topic, partition): spec}, IsolationLevel.READ_UNCOMMITTED
        (future,) = self.admin.list_offsets(asked, isolation_level=how).values()
        return future.result().offset

    def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        wait_until(lambda: not self.partition_count(topic), "the deletion")
        self._producer = self.producer()  # the old one remembers the topic

    def in_sync(self, topic):
        """The fewest replicas that any partition has in sync."""
        partitions = self.admin.list_topics(topic, PATIENCE).topics[topic].partitions
        return min((len(each.isrs) for each in partitions.values()), default=0)

    def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        self._wait_for_leaders(topic, partitions)
        self._producer = self.producer()  # the old one does not know of them

    def configure(self, topic, config):
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET)
            for name, value in config.items()
        ]
        resource = ConfigResource("topic", topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()
        wanted = {name: str(value) for name, value in config.items()}.items()
        wait_until(lambda: wanted <= self.config_of(topic).items(), "the new configuration")

    def config_of(self, topic):
        (future,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in future.result().items()}

    def expire(self, topic, partition, before):
        (future,) = self.admin.delete_records([TopicPartition(topic, partition, before)]).values()
        future.result()

    def producer(self, config=None):
        """Idempotent, or a retry could double records or put them behind later ones."""
        defaults = {"enable.idempotence": True, "message.max.bytes": 20 << 20}
        defaults |= {"retry.backoff.ms": 20}
        return Producer(self._config | defaults | (config or {}))

    def write(self, topic, values, partition=0, producer=None, timestamps=None, **fields):
        producer = self._producer if producer is None else producer
        errors = []
        fields["on_delivery"] = lambda error, _: errors.append(error)
        for row, value in enumerate(values):
            if timestamps:
                fields["timestamp"] = timestamps[row]
            producer.produce(topic, value, partition=partition, **fields)
        assert producer.flush(PATIENCE) == 0
        assert not any(errors), errors

    def consumer(self, group="tests", isolation="read_committed"):
        config = {
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
        return Consumer(self._config | config | {"group.id": group, "isolation.level": isolation})

    def read(self, topic, partition=0, isolation="read_committed"):
        """Everything in a partition, once each transaction now open in it has ended."""
        start = self._offset(topic, partition, OffsetSpec.earliest())
        end = self._offset(topic, partition, OffsetSpec.latest())
        messages = []

        def reached_end():
            while (got := consumer.poll(0.1)) is not None:
                if not got.error():
                    fields = got.key(), got.value(), got.headers() or [], got.timestamp()[1]
                    messages.append(Message(got.offset(), *fields))
                elif got.error().code() == KafkaError._PARTITION_EOF and got.offset() >= end:
                    return True
            return False

        with self.consumer(isolation=isolation) as consumer:
            consumer.assign([TopicPartition(topic, partition, start)])
            wait_until(reached_end, f"the end of {topic}")
        return messages

    def committed(self, group, topic, partition=0, isolation="read_committed"):
        """The offset, or -1001 for none, and its metadata, once open transactions have ended.

        A broker confirms a commit before it applies it, so only that is sure to see the last one.
        """

        def ask():
            with self.consumer(group, isolation) as consumer:
                try:
                    (found,) = consumer.committed([TopicPartition(topic, partition)], PATIENCE)
                    error = found.error
                except KafkaException as failure:
                    error = failure.args[0]
            assert not error or re.search("COORDINATOR|UNSTABLE|TRANSPORT", error.name()), error
            return not error and found

        found = wait_until(ask, "the group's offsets")
        return found.offset, found.metadata

    def commit(self, group, topic, offset, metadata=""):
        self.wait_until_empty(group)
        with self.consumer(group) as consumer:
            consumer.commit(
                offsets=[TopicPartition(topic, 0, offset, metadata)], asynchronous=False
            )

    def forget_offsets(self, group):
        """What the broker does to an empty group after `offsets.retention.minutes`."""
        self.wait_until_empty(group)
        self.admin.delete_consumer_groups([group])[group].result()

    def wait_until_empty(self, group):
        wait_until(lambda: not self.members(group), "an empty group")

    def members(self, group):
        return self.admin.describe_consumer_groups([group])[group].result().members
