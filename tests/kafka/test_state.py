"""Snapshots: restoring them from an awkward log, and stopping when they cannot be used."""

import json
import random
import time
from contextlib import suppress

import pytest
from kafka.record import MemoryRecords

from . import faults
from .pipeline import NO_TIME_OUT, as_json, transactions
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
    live = json.loads(pipeline.kafka.committed(pipeline.group, pipeline.input)[1])["chunks"]
    assert len(state_records(pipeline)) > 2 * live
    compact_until(pipeline, pipeline.state, lambda: len(state_records(pipeline)) == live)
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
    other = pipeline.kafka.producer({"transactional.id": pipeline.name} | NO_TIME_OUT)
    other.init_transactions()
    other.begin_transaction()
    key = state_records(pipeline)[0].key
    pipeline.kafka.write(pipeline.state, [b"never committed"], producer=other, key=key)
    pipeline.add_events(400)
    pipeline.finish("--no-flush")  # its snapshot lies past the last stable offset

    pipeline.add_events(400)
    worker = pipeline.start(
        "--stop-at-end", "--metrics-port", 0, faults=[faults.report_waits_at_once]
    )
    worker.wait_for_log(f"for the state in partitions [0] of '{pipeline.state}'")
    assert "kafka-transactions.sh find-hanging" in worker.log
    assert worker.metrics()["waiting_seconds", "state"] > 0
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
    assert live_chunks() >= 3
    pipeline.add_events(400)
    pipeline.finish("--no-flush", faults=[faults.FewPatches(0)])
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
    moved = json.dumps(json.loads(pointer) | {"last": place})
    pipeline.kafka.commit(pipeline.group, pipeline.input, offset, moved)


def delete_the_snapshot(pipeline):
    pipeline.kafka.delete(pipeline.state)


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
    after = [(300 + index, *rest) for index, *rest in pipeline.expected()]  # no index repeats
    assert pipeline.actual() == before + after


def test_expired_offsets_resume_from_the_snapshot(pipeline):
    pipeline.create_input(partitions=2, events_each=700)
    pipeline.start_busy(arguments=["--stop-at-end", "--no-flush"]).succeeds()
    pipeline.kafka.forget_offsets(pipeline.group)
    pipeline.add_events(300)
    pipeline.finish("--no-flush")
    assert (pipeline.position(0), pipeline.position(1)) == (1000, 700)
    pipeline.kafka.forget_offsets(pipeline.group)
    pipeline.finish("--reset-state")  # good state is left alone
    pipeline.assert_equals_offline_run()


def test_a_restore_needs_none_of_the_input_that_was_read(pipeline):
    pipeline.create_input(events_each=1000)
    pipeline.start_busy(faults.FewPatches(100), faults.AtStep("sent", faults.kill, 7)).is_killed()
    pointer = json.loads(pipeline.kafka.committed(pipeline.group, pipeline.input)[1])
    assert pointer["chunks"] > 1  # patches follow the last whole snapshot
    pipeline.kafka.expire(pipeline.input, 0, before=pipeline.position())
    pipeline.finish()
    pipeline.assert_equals_offline_run()


def test_patches_cost_less_than_the_events_that_they_follow(default_pipeline):
    pipeline = default_pipeline
    pipeline.options = {"method": "soft-nearmiss"}
    pipeline.create_input(events_each=5000)
    pipeline.finish()
    before = len(state_records(pipeline))
    pipeline.add_events(1000)
    pipeline.start(
        "--stop-at-end", "--commit-interval", 1e-6, faults=[faults.SmallPortions(20)]
    ).succeeds()
    patches = state_records(pipeline)[before:]
    assert len(patches) >= 50
    written = sum(len(patch.value or b"") for patch in patches)
    assert written < sum(map(len, as_json(pipeline.events[0][5000:]))) / 2
    pipeline.assert_equals_offline_run()


def test_a_replaced_input_is_not_taken_for_expired_offsets(pipeline):
    pipeline.create_input(events_each=300)
    pipeline.finish("--no-flush")
    before = pipeline.expected()
    pipeline.kafka.delete(pipeline.input)
    pipeline.events.clear()
    pipeline.create_input(events_each=500)
    assert "deleted and made again" in pipeline.start("--stop-at-end").fails()
    pipeline.finish("--reset-state")
    after = [(300 + index, *rest) for index, *rest in pipeline.expected()]
    assert pipeline.actual() == before + after


def test_offsets_moved_forward_still_give_held_events_their_verdict(default_pipeline):
    pipeline = default_pipeline
    pipeline.options = {"method": "enn", "lookahead": 25}
    pipeline.create_input(events_each=300)
    pipeline.finish("--no-flush")
    expected = pipeline.expected()
    pipeline.add_events(50)
    pipeline.kafka.commit(pipeline.group, pipeline.input, 350)
    pipeline.finish("--reset-state")
    assert pipeline.actual() == expected


@pytest.mark.parametrize("method", ["soft-nearmiss", "random|smote"])
def test_a_budget_changes_in_place(default_pipeline, method):
    pipeline = default_pipeline
    pipeline.options |= {"method": method, "majority_per_minority": 5}
    pipeline.create_input(events_each=1000)
    pipeline.finish("--no-flush")
    pipeline.add_events(3000)
    assert "new budget" in pipeline.finish("--majority-per-minority", 10)
    real = [(index, event) for index, event, *_, made in pipeline.actual() if not made]
    assert all(pipeline.events[0][index] == event for index, event in real)
    assert len(dict(real)) == len(real)
    frauds = [index for index, event in enumerate(pipeline.events[0]) if event["fraud"]]
    assert [index for index, event in real if event["fraud"]] == frauds
    later = [event["fraud"] for index, event, *_ in pipeline.actual() if index > 1500]
    assert later.count(0) / later.count(1) == pytest.approx(10, rel=0.25)
