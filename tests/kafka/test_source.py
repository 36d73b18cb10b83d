"""`KafkaSource` and `replay`."""

import json
import time
from itertools import islice

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from kafka.partitioner import murmur2

from stream_resample.connectors.iterators import resample
from stream_resample.connectors.kafka import KafkaSetupError, KafkaSource, replay
from stream_resample.methods import build_sampler
from stream_resample.simulator import simulate_transactions

from .pipeline import SEED, offline


def open_source(pipeline, **how):
    pipeline.settings["session_timeout"] = 200  # so that only leaving empties the group in time
    usual = {"group": pipeline.group, "label": "fraud", "stop_at_end": True}
    return KafkaSource(pipeline.cluster, pipeline.input, **usual | how)


def whole(pairs):
    return [x | {"fraud": y} for x, y in pairs]


def test_it_feeds_the_iterator_connector_and_commits_at_a_clean_end(pipeline):
    pipeline.create_input(events_each=800)
    with open_source(pipeline) as source:
        samples = list(resample(build_sampler(**pipeline.options, seed=SEED), source))
    assert samples == offline(pipeline.events[0], 0, pipeline.options)
    assert pipeline.position() == 800
    pipeline.kafka.wait_until_empty(pipeline.group)


def test_nothing_unfinished_is_ever_committed(pipeline):
    pipeline.create_input(events_each=300)
    events = pipeline.events[0]
    with open_source(pipeline) as source:
        assert whole(islice(source, 100)) == events[:100]
        assert source.commit(unfinished=10)
        assert whole(islice(source, 50)) == events[100:150]
    assert pipeline.position() == 90

    def crash_after_reading_everything():
        with open_source(pipeline) as source:
            raise RuntimeError(len(list(source)))

    with pytest.raises(RuntimeError, match="210"):
        crash_after_reading_everything()
    with open_source(pipeline) as source:
        assert whole(source) == events[90:]


def test_unfinished_events_are_counted_across_partitions(default_pipeline):
    pipeline = default_pipeline
    pipeline.create_input(partitions=3, events_each=40)
    with open_source(pipeline) as source:
        first = whole(islice(source, 70))
        source.commit(unfinished=45)
    with open_source(pipeline) as source:
        again = whole(source)
    everything = [event for events in pipeline.events.values() for event in events]
    assert sorted(map(json.dumps, first[:25] + again)) == sorted(map(json.dumps, everything))


def test_an_unusable_event_raises_or_goes_to_the_callback(default_pipeline):
    pipeline = default_pipeline
    pipeline.create_input(events_each=5)
    pipeline.kafka.write(pipeline.input, [b"junk"])
    pipeline.add_events(5)
    with (
        open_source(pipeline) as source,
        pytest.raises(KafkaSetupError, match="offset 5: not valid"),
    ):
        list(source)
    assert pipeline.position() < 0

    refused = []
    with open_source(pipeline, on_unusable=lambda *details: refused.append(details)) as source:
        assert whole(source) == pipeline.events[0]
    assert [(partition, record.value) for partition, record, _ in refused] == [(0, b"junk")]


def replayed(pipeline, source, *arguments, partitions=1):
    flags = ["--label", "fraud", "--output", pipeline.input, "--partitions", partitions]
    pipeline.command("replay", source, *flags, *arguments).succeeds()
    return [pipeline.kafka.read(pipeline.input, partition) for partition in range(partitions)]


def test_replaying_the_simulator_takes_partitions_in_turn(pipeline):
    found = replayed(pipeline, "simulator", "--events", 2500, "--seed", 3, partitions=3)
    events = whole(simulate_transactions(2500, 3))
    for partition, messages in enumerate(found):
        assert [json.loads(message.value) for message in messages] == events[partition::3]


def test_both_clients_place_a_key_alike(pipeline):
    found = replayed(pipeline, "simulator", "--events", 200, "--key", "country", partitions=3)
    places = {(message.key, p) for p, messages in enumerate(found) for message in messages}
    assert places == {(key, (murmur2(key) & 0x7FFFFFFF) % 3) for key, _ in places}
    assert len(places) == 5


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_replaying_a_file_keeps_every_field(default_pipeline, kind):
    rows = [
        {"id": "007", "day": "2026-01-02", "amount": 12.5, "tel": "+447700900000", "fraud": 0},
        {"id": "008", "day": "2026-01-03", "amount": None, "tel": "+447700900001", "fraud": 1},
    ]
    path = default_pipeline.folder / f"events.{kind}"
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif kind == "jsonl":
        path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    else:
        path.write_text(
            "id;day;amount;tel;fraud\n007;2026-01-02;12,5;+447700900000;0\n"
            "008;2026-01-03;;+447700900001;1\n"
        )
    (messages,) = replayed(default_pipeline, path)
    assert [json.loads(message.value) for message in messages] == rows


def test_a_rate_slows_replay(default_pipeline):
    pipeline, began = default_pipeline, time.time()
    assert replay(({"n": n} for n in range(100)), pipeline.cluster, pipeline.input, rate=100) == 100
    assert pipeline.kafka.read(pipeline.input)[-1].timestamp / 1000 > began + 0.9


def test_a_key_can_be_a_nested_field(default_pipeline):
    pipeline = default_pipeline
    replay([{"card": {"id": 4}}, {"card.id": 5}], pipeline.cluster, pipeline.input, key="card.id")
    assert [message.key for message in pipeline.kafka.read(pipeline.input)] == [b"4", b"5"]


def test_replaying_nanoseconds(default_pipeline):
    times = pa.array([1_780_000_000_123_456_789], pa.timestamp("ns"))
    pq.write_table(
        pa.table({"at": times, "fraud": [0]}), path := default_pipeline.folder / "ns.parquet"
    )
    ((message,),) = replayed(default_pipeline, path)
    assert json.loads(message.value)["at"].endswith("20:26:40.123456789")
