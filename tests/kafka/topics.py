"""Reading and writing topics for tests, straight through librdkafka and not the adapters."""

from dataclasses import dataclass

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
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
        wait_until(lambda: self.partition_count(topic) == partitions, "the topic")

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
        wait_until(lambda: self.partition_count(topic) == partitions, "the partitions")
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
        defaults = {"message.max.bytes": 20 << 20, "max.in.flight": 1, "retry.backoff.ms": 20}
        return Producer(self._config | defaults | (config or {}))

    def write(self, topic, values, partition=0, producer=None, **fields):
        producer = self._producer if producer is None else producer
        errors = []
        for value in values:
            note = lambda error, _: errors.append(error)  # noqa: E731
            producer.produce(topic, value, partition=partition, on_delivery=note, **fields)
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
        place = TopicPartition(topic, partition, 0)
        place.offset, end = (
            self.admin.list_offsets({place: spec})[place].result().offset
            for spec in (OffsetSpec.earliest(), OffsetSpec.latest())
        )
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
            consumer.assign([place])
            wait_until(reached_end, f"the end of {topic}")
        return messages

    def committed(self, group, topic, partition=0):
        """The offset, or -1001 for none, and its metadata. Does not wait for transactions."""

        def ask():
            with self.consumer(group, "read_uncommitted") as consumer:
                try:
                    return consumer.committed([TopicPartition(topic, partition)], PATIENCE)
                except KafkaException as error:  # a cluster's coordinator is new, or on the move
                    if "COORDINATOR" not in error.args[0].name():
                        raise

        (found,) = wait_until(ask, "the group's coordinator")
        return found.offset, found.metadata

    def commit(self, group, topic, offset, metadata=""):
        with self.consumer(group) as consumer:
            consumer.commit(
                offsets=[TopicPartition(topic, 0, offset, metadata)], asynchronous=False
            )

    def forget_offsets(self, group):
        """What the broker does to an empty group after `offsets.retention.minutes`."""
        wait_until(lambda: not self.members(group), "an empty group")
        self.admin.delete_consumer_groups([group])[group].result()

    def members(self, group):
        return self.admin.describe_consumer_groups([group])[group].result().members
