"""Nothing waits in silence or for ever, and what cannot succeed is not tried again."""

import re
import signal
import threading
import time

import pytest
from confluent_kafka import KafkaError
from kafka import errors
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

from stream_resample import RandomUnderSampler, SettingsError
from stream_resample.connectors.cli import kafka_options
from stream_resample.connectors.kafka import Cluster, KafkaResampler, KafkaSetupError, OutageError
from stream_resample.connectors.kafka.clients import Clients, deadlines
from stream_resample.connectors.kafka.clients.confluent import connection as confluent
from stream_resample.connectors.kafka.clients.kafka_python import connection as kafka_python

from . import faults
from .broker import Broker
from .faults import AtStep
from .pipeline import NO_TIME_OUT, Pipeline, as_json, transactions
from .test_training import checkpoint, train

STOCK_TIMEOUTS = {"session_timeout": 20, "transaction_timeout": 30, "connect_timeout": 5}


def hang():
    print("Hanging", flush=True)
    threading.Event().wait()


def give_up_soon_after_a_stop():
    deadlines.SECONDS_TO_FINISH_AFTER_STOP = 0.5
    kafka_options.SECONDS_TO_STOP = 8


def test_a_call_that_never_returns_is_abandoned_and_nothing_is_lost(pipeline):
    pipeline.create_input(events_each=1000)
    log = pipeline.start_busy(AtStep("sent", hang), arguments=["--stop-at-end"]).succeeds()
    assert re.search(r"no answer from the cluster in \d+ s \(writer: send offsets\)", log)
    pipeline.assert_equals_offline_run()


def test_a_call_that_never_returns_is_reported_and_yields_to_sigterm(default_pipeline):
    pipeline = default_pipeline
    pipeline.create_input(events_each=1000)
    slow = (AtStep("sent", hang), faults.report_waits_at_once, give_up_soon_after_a_stop)
    worker = pipeline.start_busy(*slow, arguments=["--metrics-port", 0], transaction_timeout=800)
    worker.wait_for_log("for the cluster to answer (writer: send offsets)")
    assert worker.metrics()["waiting_seconds", "cluster"] > 0
    assert "Stopping during an outage" in worker.terminate()


def test_sigterm_ends_even_a_sampler_that_never_returns(default_pipeline):
    default_pipeline.create_input(events_each=1000)
    worker = default_pipeline.start_busy(hang_in_the_sampler)
    worker.wait_for_log("Hanging")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 1
    assert "in hang" in worker.log


def hang_in_the_sampler():
    kafka_options.SECONDS_TO_STOP = 0.5
    faults.before(faults.partition.PartitionResampler, "process", hang)


@pytest.mark.usefixtures("java_is_installed")
def test_sigterm_is_obeyed_while_the_broker_is_frozen(tmp_path):
    """At the stock timeouts. A process that overstays is ended with the status 1."""
    with Broker(tmp_path) as broker, Pipeline(broker, "confluent", tmp_path) as pipeline:
        pipeline.settings |= STOCK_TIMEOUTS | {"connect_timeout": 30}
        pipeline.create_input(events_each=1000)
        workers, trainers = [], []
        for client in ("kafka-python", "confluent"):
            pipeline.settings["client"] = client
            trainers.append(train(pipeline, "--checkpoint", client))
            trainers[-1].wait_for((tmp_path / client).exists, "a checkpoint")
            names = ["--group", client, "--output", client]
            workers.append(pipeline.start_busy(AtStep("sent", faults.freeze), arguments=names))
            workers[-1].wait_until_frozen()
        broker.process.send_signal(signal.SIGSTOP)
        for each in workers:
            each.signal(signal.SIGCONT)
        time.sleep(1)
        for each in workers + trainers:
            each.signal(signal.SIGTERM)
        for each in workers + trainers:
            assert "Stopped" in each.succeeds()


def test_an_open_transaction_in_the_input_is_reported(pipeline):
    pipeline.create_input(events_each=100)
    other = pipeline.kafka.producer({"transactional.id": pipeline.name} | NO_TIME_OUT)
    other.init_transactions()
    other.begin_transaction()
    pipeline.kafka.write(pipeline.input, as_json(transactions(1)), producer=other)
    pipeline.add_events(100)
    how = {"faults": [faults.report_waits_at_once]}
    both = [pipeline.start("--metrics-port", 0, **how), train(pipeline, "--metrics-port", 0, **how)]
    for each in both:
        each.wait_for_log(f"for an open transaction in partitions [0] of '{pipeline.input}'")
        assert each.metrics()["waiting_seconds", "input"] > 0
    both[1].wait_for((pipeline.folder / "model.ckpt").exists, "a checkpoint")
    other.abort_transaction()
    both[0].wait_for(lambda: pipeline.has_reached(201), "the events behind it")
    both[1].wait_for(lambda: checkpoint(pipeline).events == 200, "the events behind it")
    for each in both:
        each.wait_for(lambda each=each: not each.metrics()["waiting_seconds", "input"], "the end")
        each.terminate()
    pipeline.assert_equals_offline_run(flush=False)


@pytest.mark.parametrize(
    ("client", "properties", "cause"),
    [
        ("kafka-python", {"acks": 1}, "acks"),
        ("kafka-python", {"connections_max_idle_ms": 1000}, "connections_max_idle_ms"),
        ("kafka-python", {"partition_assignment_strategy": [CooperativeStickyAssignor]}, "cooper"),
        ("kafka-python", {"partition_assignment_strategy": ["cooperative-sticky"]}, "cooper"),
        ("kafka-python", {"fetch_min_bytes": "1"}, "fetch_min_bytes takes a number"),
        ("confluent", {"acks": 1}, "acks"),
        ("confluent", {"error_cb": 1, "stats_cb": 1}, "refuses its settings"),
        ("confluent", {"partition.assignment.strategy": "cooperative-sticky"}, "cooper"),
    ],
)
def test_properties_that_cannot_work_stop_it(default_pipeline, client, properties, cause):
    pipeline = default_pipeline
    pipeline.create_input(events_each=10)
    cluster = Cluster(**pipeline.settings | {"client": client, "properties": properties})
    topics = {"input": pipeline.input, "output": pipeline.output, "group": pipeline.group}
    worker = KafkaResampler(RandomUnderSampler(), cluster, label="fraud", **topics)
    with pytest.raises(SettingsError, match=cause):
        worker.run(stop_at_end=True)


@pytest.mark.parametrize("code", [2, 12, 28, 35, 42, 43, 76, 81, 7, 15, 19, 22, 47])
def test_each_client_tells_an_error_that_lasts_from_one_that_passes(code):
    kind = OutageError if code in (7, 15, 19, 22, 47) else KafkaSetupError
    cluster = Cluster("127.0.0.1:1")
    assert isinstance(confluent.translate(cluster, "work", KafkaError(code)), kind)
    wrapped = errors.KafkaError("a transaction failed", errors.for_code(code)())
    assert isinstance(kafka_python.translate(cluster, "work", wrapped), kind)


def test_metadata_that_the_broker_will_never_take_stops_it(pipeline):
    pipeline.create_input(events_each=100)
    assert "offset.metadata.max.bytes" in pipeline.start(faults=[oversized_pointer]).fails()


def oversized_pointer():
    commit = faults.session.Commit
    faults.session.Commit = lambda offset, metadata: commit(offset, metadata + " " * 5000)


def test_both_clients_describe_a_topic_alike(default_pipeline):
    pipeline, found = default_pipeline, []
    pipeline.create_input(partitions=2)
    for client in ("kafka-python", "confluent"):
        admin = Clients(Cluster(**pipeline.settings | {"client": client})).admin()
        found.append((admin.describe(pipeline.input), admin.describe(pipeline.output)))
        admin.close()
    assert found[0] == found[1]
    assert found[0][0].id
