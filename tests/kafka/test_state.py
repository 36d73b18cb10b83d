"""Snapshots: restoring them from an awkward log, and stopping when they cannot be used."""

import json
import random
import time
from contextlib import suppress

import pytest
from kafka.record import MemoryRecords

from . import faults
from .pipeline import as_json, transactions
from .processes import wait_until

EAGER_CLEANING = {
    "segment.ms": "100",
    "min.cleanable.dirty.ratio": "0.001",
    "delete.retention.ms": "0",
}


def state_records(pipeline):
    records = pipeline.kafka.read(pipeline.state)
    return [record for record in records if record.key.startswith(pipeline.group.encode())]


def compact_until(pipeline, topic, condition):
    """The cleaner leaves the newest segment alone, so keep starting new ones."""
    pipeline.kafka.configure(topic, EAGER_CLEANING)

    def roll():
        pipeline.kafka.write(topic, [b'{"fraud": null}'], key=b"filler")
        time.sleep(0.2)
        return condition()

    wait_until(roll, "compaction")


def test_restore_after_real_compaction(pipeline):
    pipeline.create_input(events_each=1200)
    abort = faults.AtStep("offsets sent", faults.fail)
    pipeline.start_busy(abort, arguments=["--stop-at-end", "--no-flush"]).succeeds()
    assert len(state_records(pipeline)) > 5
    compact_until(pipeline, pipeline.state, lambda: len(state_records(pipeline)) == 1)
    pipeline.add_events(300)
    assert "Restored partition 0 at offset 1200" in pipeline.finish()
    pipeline.assert_equals_offline_run()


def test_compacted_input_with_emptied_transaction_markers(pipeline):
    pipeline.options = {"method": "class-weights"}
    pipeline.create_input(config={"cleanup.policy": "compact"})
    producer = pipeline.kafka.producer({"transactional.id": pipeline.name})
    producer.init_transactions()
    producer.begin_transaction()
    pipeline.kafka.write(pipeline.input, [b'{"fraud": 0}'], producer=producer, key=b"card")
    # A restarted producer aborts with a new epoch, and the cleaner keeps that marker's shell.
    pipeline.kafka.producer({"transactional.id": pipeline.name}).init_transactions()
    pipeline.kafka.write(pipeline.input, [b'{"fraud": 1}'], key=b"card")

    def has_an_empty_marker():
        segment = pipeline.broker.folder / f"data/{pipeline.input}-0/{0:020}.log"
        with suppress(FileNotFoundError):  # while the cleaner swaps it
            batches = MemoryRecords(segment.read_bytes())
            return any(batch.is_control_batch and not batch.records_count for batch in batches)
        return False

    compact_until(pipeline, pipeline.input, has_an_empty_marker)
    pipeline.finish()
    assert [message.value for message in pipeline.kafka.read(pipeline.output)] == [b'{"fraud": 1}']


def test_a_group_can_change_its_client(default_pipeline):
    pipeline = default_pipeline
    pipeline.create_input()
    for client in ("kafka-python", "confluent", "kafka-python"):
        pipeline.add_events(300)
        pipeline.finish("--no-flush", client=client)
    pipeline.assert_equals_offline_run(flush=False)


def test_restore_behind_another_workers_open_transaction(pipeline):
    pipeline.create_input(events_each=400)
    pipeline.finish("--no-flush")
    other = pipeline.kafka.producer({"transactional.id": pipeline.name})
    other.init_transactions()
    other.begin_transaction()
    key = state_records(pipeline)[0].key
    pipeline.kafka.write(pipeline.state, [b"never committed"], producer=other, key=key)
    pipeline.add_events(400)
    pipeline.finish("--no-flush")  # its snapshot lies past the last stable offset

    pipeline.add_events(400)
    worker = pipeline.start("--stop-at-end")
    worker.wait_for_log("Assigned")
    time.sleep(1)
    assert "Restored" not in worker.log
    other.abort_transaction()
    assert "Restored partition 0 at offset 800" in worker.succeeds()
    pipeline.assert_equals_offline_run()


def test_a_snapshot_of_several_megabytes_that_later_shrinks(pipeline):
    def live_chunks():
        return sum(map(bool, {r.key: r.value for r in state_records(pipeline)}.values()))

    pipeline.create_input(events_each=300)
    bulky = [event | {"scans": [random.randbytes(60_000).hex()]} for event in transactions(25)]
    pipeline.events[0] += bulky
    pipeline.kafka.write(pipeline.input, as_json(bulky))
    pipeline.finish("--no-flush")
    assert live_chunks() >= 6
    pipeline.add_events(400)
    pipeline.finish("--no-flush")
    assert live_chunks() == 1
    pipeline.add_events(100)
    pipeline.finish()
    pipeline.assert_equals_offline_run()


def change_settings(pipeline):
    pipeline.options["window"] = 500


def corrupt_the_snapshot(pipeline):
    newest = state_records(pipeline)[-1]
    offset, pointer = pipeline.kafka.committed(pipeline.group, pipeline.input)
    damaged = newest.value[:-9] + bytes([newest.value[-9] ^ 1]) + newest.value[-8:]
    pipeline.kafka.write(pipeline.state, [damaged], key=newest.key)
    place = state_records(pipeline)[-1].offset
    moved = json.dumps(json.loads(pointer) | {"first": place, "last": place})
    pipeline.kafka.commit(pipeline.group, pipeline.input, offset, moved)


def delete_the_snapshot(pipeline):
    pipeline.kafka.admin.delete_topics([pipeline.state])[pipeline.state].result()
    wait_until(lambda: not pipeline.kafka.partition_count(pipeline.state), "the deletion")


def reset_the_offsets(pipeline):
    pipeline.kafka.commit(pipeline.group, pipeline.input, 100)


def expire_the_input(pipeline):
    pipeline.kafka.expire(pipeline.input, 0, before=350)


@pytest.mark.parametrize(
    ("harm", "cause", "resumes_at"),
    [
        (change_settings, "window was 300 and is now 500", 300),
        (corrupt_the_snapshot, "corrupt", 300),
        (delete_the_snapshot, "no longer in the topic", 300),
        (reset_the_offsets, "offsets were reset", 100),
        (expire_the_input, "before 350 have expired", 350),
    ],
)
def test_unusable_state_stops_it_with_the_cause_and_the_way_out(pipeline, harm, cause, resumes_at):
    pipeline.create_input(events_each=300)
    pipeline.finish("--no-flush")
    old_sampler_could_flush = harm in (change_settings, expire_the_input)
    before = pipeline.expected(flush=old_sampler_could_flush)
    pipeline.add_events(300)
    harm(pipeline)
    position = pipeline.position()
    error = pipeline.start("--stop-at-end").fails()
    assert cause in error
    assert f"--reset-state to go on from offset {resumes_at}" in error
    assert pipeline.position() == position

    pipeline.finish("--reset-state", "--no-flush")
    pipeline.add_events(100)
    pipeline.finish("--reset-state")  # left in a deployment, it does no harm to good state
    pipeline.events[0] = pipeline.events[0][resumes_at:]
    assert pipeline.actual() == before + pipeline.expected()
