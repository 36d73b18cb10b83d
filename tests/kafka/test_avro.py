"""Avro events, written and read back with Confluent's own serialisers."""

import datetime as dt
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from . import registry as registries
from .pipeline import offline, transactions
from .test_training import checkpoint, train

CARD = {
    "type": "record",
    "name": "Card",
    "fields": [{"name": "age_days", "type": "int"}, {"name": "country", "type": "string"}],
}
CARD_REFERENCE = {"name": "Card", "subject": "card", "version": 1}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 12, "scale": 2}
PAYMENT = {
    "type": "record",
    "name": "Payment",
    "fields": [
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "amount", "type": MONEY},
        {"name": "distance_km", "type": ["null", "double"]},
        {"name": "card", "type": "Card"},
        {"name": "fraud", "type": "boolean"},
    ],
}
CONTEXT = SerializationContext("payments", MessageField.VALUE)


@pytest.fixture
def registry_client(registry):
    registry.register(1, "card", CARD)
    registry.register(2, "payments-value", PAYMENT, [CARD_REFERENCE])
    login = f"{registries.USER}:{registries.PASSWORD}"
    return SchemaRegistryClient({"url": registry.url, "basic.auth.user.info": login})


@pytest.fixture
def avro_pipeline(default_pipeline, registry, registry_client):
    pipeline = default_pipeline
    pipeline.settings |= registry.settings
    pipeline.options = {"method": "smote", "majority_per_minority": 4, "lookahead": 5}
    payments = [
        {
            "at": dt.datetime.fromtimestamp(event["time"], dt.UTC),
            "amount": Decimal(f"{event['amount']:.2f}"),
            "distance_km": event["distance_km"],
            "card": {"age_days": event["card_age_days"], "country": event["country"]},
            "fraud": bool(event["fraud"]),
        }
        for event in transactions(600)
    ]
    config = {"auto.register.schemas": False, "use.schema.id": 2}
    config["subject.name.strategy.type"] = "TOPIC"
    serialise = AvroSerializer(registry_client, conf=config)
    pipeline.kafka.create(pipeline.input)
    pipeline.kafka.write(pipeline.input, [serialise(payment, CONTEXT) for payment in payments])
    pipeline.events[0] = list(map(flat, payments))
    return pipeline


def flat(payment):
    card = {f"card.{name}": value for name, value in payment["card"].items()}
    own = {"at": payment["at"], "amount": float(payment["amount"])}
    return own | {"distance_km": payment["distance_km"], **card, "fraud": int(payment["fraud"])}


def test_synthetic_events_are_avro_too(avro_pipeline, registry_client):
    pipeline = avro_pipeline
    pipeline.finish("--format", "avro", "--no-flush")
    unusable = [b'{"fraud": true}', b"\0\0\0\0\x63unknown schema", b"\0\0\0\0\x02\x02"]
    pipeline.kafka.write(pipeline.input, unusable)
    pipeline.finish("--format", "avro")

    deserialise = AvroDeserializer(registry_client, conf={"subject.name.strategy.type": "TOPIC"})
    samples = offline(pipeline.events[0], 0, pipeline.options)
    assert sum(sample.synthetic for sample in samples) > 50
    for sample, message in zip(samples, pipeline.kafka.read(pipeline.output), strict=True):
        in_cents = {"amount": pytest.approx(sample.x["amount"], abs=0.00501), "fraud": sample.y}
        assert flat(deserialise(message.value, CONTEXT)) == sample.x | in_cents
    assert [dead.value for dead in pipeline.kafka.read(pipeline.dead_letter)] == unusable


def test_a_registry_outage_is_waited_out_and_rejects_nothing(avro_pipeline, registry):
    registry.is_down = True
    worker = avro_pipeline.start("--format", "avro", "--stop-at-end")
    worker.wait_for_log("the Schema Registry gave no schema 2")
    registry.is_down = False
    assert "0 rejected" in worker.succeeds()
    assert avro_pipeline.position() == 600


def test_a_wrong_registry_password_stops_it(avro_pipeline):
    worker = avro_pipeline.start("--format", "avro", schema_registry_password="wrong-secret")
    assert "check the schema_registry_* settings" in worker.fails()
    assert "wrong-secret" not in worker.log


def test_a_trainer_waits_out_the_registry_and_learns_nothing_twice(avro_pipeline, registry):
    pipeline = avro_pipeline
    registry.register(3, "later-value", PAYMENT, [CARD_REFERENCE])
    registry.failing_paths.add("/schemas/ids/3")
    last = pipeline.kafka.read(pipeline.input)[-1].value
    pipeline.kafka.write(pipeline.input, [b"\0\0\0\0\x03" + last[5:]])
    trainer = train(pipeline, "--format", "avro", "--ignore", "at", "--stop-at-end")
    trainer.wait_for_log("the Schema Registry gave no schema 3")
    registry.failing_paths.clear()
    assert "0 rejected" in trainer.succeeds()
    assert checkpoint(pipeline).events == 601


def test_a_late_label_replaces_the_field_of_the_schema(avro_pipeline, registry_client):
    pipeline, topic = avro_pipeline, f"{avro_pipeline.name}-labels"
    pipeline.options = {"method": "class-weights", "time": "at"}
    events = pipeline.events[0]
    reported = {event["card.age_days"] for event in events[:20]}
    pipeline.kafka.create(topic)
    pipeline.kafka.write(topic, [b'{"age": %d, "at": "2025-12-31T00:00Z"}' % n for n in reported])
    flags = ["--labels", topic, "--key", "card.age_days", "--label-key", "age", "--wait", "1h"]
    pipeline.finish("--format", "avro", *flags, "--label-time", "at", "--as-of", "2026-02-01")
    deserialise = AvroDeserializer(registry_client, conf={"subject.name.strategy.type": "TOPIC"})
    written = [deserialise(m.value, CONTEXT) for m in pipeline.kafka.read(pipeline.output)]
    expected = [event | {"fraud": int(event["card.age_days"] in reported)} for event in events]
    assert list(map(flat, written)) == expected
