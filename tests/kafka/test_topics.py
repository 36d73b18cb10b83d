"""Retention and compaction must not take back what the worker wrote."""

import json
import time

import pytest

from .pipeline import as_json, transactions
from .processes import wait_until
from .test_state import compact_until

DAY_MS = 86_400_000
FOR_EVER = {"retention.ms": "-1"}


def backfill(pipeline):
    a_month_ago = int(time.time() * 1000) - 30 * DAY_MS
    pipeline.create_input(config=FOR_EVER)
    pipeline.add_events(300, timestamp=a_month_ago)


@pytest.mark.parametrize(
    ("client", "config", "days"),
    [
        ("kafka-python", FOR_EVER, None),
        ("confluent", {"cleanup.policy": "compact"}, None),
        ("confluent", {"retention.ms": str(90 * DAY_MS)}, 90),
        ("kafka-python", {"retention.ms": str(DAY_MS)}, 7),  # never less than the broker's own
    ],
)
def test_created_topics_keep_records_for_as_long_as_the_input(pipeline, config, days):
    pipeline.create_input(config=config)
    assert "Mend it" not in pipeline.finish("--dropped-topic", f"{pipeline.name}-dropped")
    for topic in (pipeline.output, pipeline.dead_letter, f"{pipeline.name}-dropped"):
        made = pipeline.kafka.config_of(topic)
        assert made["cleanup.policy"] == "delete"
        assert int(made["retention.ms"]) == (days * DAY_MS if days else -1)


def test_an_output_that_would_expire_a_backfill_at_once_is_refused(pipeline):
    backfill(pipeline)
    pipeline.kafka.create(pipeline.output)
    error = pipeline.start("--stop-at-end").fails()
    assert f"--topic {pipeline.output} --add-config retention.ms=-1" in error
    assert not pipeline.kafka.read(pipeline.output)
    pipeline.kafka.configure(pipeline.output, FOR_EVER)
    pipeline.finish()
    pipeline.assert_equals_offline_run()


def test_its_own_output_is_made_to_keep_a_replay_that_is_past_the_inputs_retention(pipeline):
    pipeline.create_input(partitions=2)
    pipeline.finish()  # makes the topics, with a week's retention
    for partition, days in enumerate([100, 30]):
        pipeline.add_events(200, partition, timestamp=int(time.time() * 1000) - days * DAY_MS)
    assert "It now has retention.ms=" in pipeline.finish()
    wait_until(lambda: days_kept(pipeline, pipeline.output) > 7, "the new retention")
    assert days_kept(pipeline, pipeline.output) >= 107
    assert days_kept(pipeline, pipeline.dead_letter) == 7
    pipeline.assert_equals_offline_run()


def days_kept(pipeline, topic):
    return int(pipeline.kafka.config_of(topic)["retention.ms"]) / DAY_MS


def test_a_shorter_retention_is_named_but_takes_live_events_and_a_late_one(default_pipeline):
    pipeline = default_pipeline
    pipeline.create_input(events_each=200, config=FOR_EVER)
    pipeline.add_events(100, timestamp=1000)
    pipeline.kafka.create(pipeline.output)
    assert "--add-config retention.ms=-1" in pipeline.finish()
    pipeline.assert_equals_offline_run()


def test_compaction_of_the_output_replaces_no_event_with_a_synthetic_one(default_pipeline):
    pipeline = default_pipeline
    pipeline.options = {"method": "smote"}
    pipeline.create_input(partitions=2)
    pipeline.kafka.create(pipeline.output, 2, {"cleanup.policy": "compact"})
    for part in (0, 1):  # with a restart between them
        for number, value in enumerate(as_json(transactions(200, part))):
            pipeline.kafka.write(pipeline.input, [value], key=b"payment-%d-%d" % (part, number))
        pipeline.finish()
    before = pipeline.kafka.read(pipeline.output)
    assert sum(message.header("synthetic") == "true" for message in before) > 100
    assert len({message.key for message in before}) == len(before)

    def fillers():
        return sum(each.key == b"filler" for each in pipeline.kafka.read(pipeline.output))

    pipeline.kafka.write(pipeline.output, [json.dumps({}).encode()] * 50, key=b"filler")
    compact_until(pipeline, pipeline.output, lambda: fillers() < 50)
    assert pipeline.kafka.read(pipeline.output)[: len(before)] == before
