"""Three real nodes: the topics that the worker makes outlive any one of them."""

import re
import shlex
import subprocess

import pytest

from .broker import ThreeNodes, java
from .pipeline import Pipeline
from .processes import PATIENCE, wait_until
from .test_training import checkpoint, train
from .topics import Kafka

REPLICATED = {"min.insync.replicas": "2", "retention.ms": "-1"}
# Room for an election, during which nothing answers.
TIMEOUTS = {"session_timeout": 6, "transaction_timeout": 8, "connect_timeout": 15}
TOOLS = {
    "kafka-configs.sh": "kafka.admin.ConfigCommand",
    "kafka-reassign-partitions.sh": "org.apache.kafka.tools.reassign.ReassignPartitionsCommand",
}


@pytest.fixture(scope="module")
def cluster(java_is_installed, tmp_path_factory):
    with ThreeNodes(tmp_path_factory.mktemp("nodes")) as running:
        yield running


@pytest.fixture
def nodes(cluster):
    """All three, whatever an earlier test has left."""
    cluster.start()
    admin = Kafka(cluster.address).admin
    wait_until(lambda: len(admin.list_topics(timeout=PATIENCE).brokers) == 3, "the nodes")
    return cluster


def written_topics(pipeline):
    return [pipeline.output, pipeline.dead_letter, pipeline.state]


def test_each_node_is_killed_in_turn_under_load(nodes, tmp_path):
    for name in ("python", "librdkafka"):
        (tmp_path / name).mkdir()
    with (
        Pipeline(nodes, "kafka-python", tmp_path / "python") as first,
        Pipeline(nodes, "confluent", tmp_path / "librdkafka") as second,
    ):
        pipelines, kafka, running = (first, second), first.kafka, []
        for pipeline in pipelines:
            pipeline.settings |= TIMEOUTS
            pipeline.create_input(3, 100, REPLICATED, replicas=3)
            running += [pipeline.start(), train(pipeline, "--checkpoint-interval", 1)]

        def load_until(condition, what):
            def step():
                assert all(each.is_running for each in running), first.logs + second.logs
                for pipeline in pipelines:
                    for partition in range(3):
                        pipeline.add_events(20, partition)
                return condition()

            wait_until(step, what)

        def load_until_committed():
            now = len(first.events[0])
            places = [(pipeline, partition) for pipeline in pipelines for partition in range(3)]
            load_until(lambda: all(each.has_reached(now + 1, p) for each, p in places), "progress")

        load_until_committed()
        topics = [name for each in pipelines for name in [each.input, *written_topics(each)]]
        for topic in topics:
            assert kafka.config_of(topic)["min.insync.replicas"] == "2"
        topics += ["__consumer_offsets", "__transaction_state"]
        for node in nodes.nodes:
            load_until(lambda: all(kafka.in_sync(topic) == 3 for topic in topics), "all replicas")
            node.kill()
            load_until_committed()  # on two nodes
            if node is not nodes.nodes[-1]:
                node.start()

        for each in running:
            each.terminate()
        for pipeline in pipelines:
            pipeline.kafka = Kafka(nodes.nodes[0].address)  # the old one still asks the dead node
            pipeline.finish()
            pipeline.assert_equals_offline_run()
            train(pipeline, "--stop-at-end").succeeds()
            assert checkpoint(pipeline).events == sum(map(len, pipeline.events.values()))


def test_weak_topics_are_named_with_commands_that_mend_them(nodes, tmp_path):
    with Pipeline(nodes, "kafka-python", tmp_path) as pipeline:
        kafka = pipeline.kafka
        pipeline.settings |= TIMEOUTS
        pipeline.create_input(3, 100, REPLICATED, replicas=3)
        kafka.create(pipeline.output, 3)  # as the first release made it
        advice = re.findall(r"WARNING '(.*?)' .* with: (.*)", pipeline.finish("--no-flush"))
        assert [topic for topic, _ in advice] == [pipeline.output] * 2
        for _, command in advice:
            for script, main_class in TOOLS.items():
                command = command.replace(script, shlex.join(java(main_class)))
            subprocess.run(["bash", "-c", command], check=True, timeout=PATIENCE)
        wait_until(lambda: kafka.in_sync(pipeline.output) == 3, "the replicas")
        wait_until(lambda: REPLICATED.items() <= kafka.config_of(pipeline.output).items(), "config")
        assert "Mend it" not in pipeline.finish(client="confluent")
        pipeline.assert_equals_offline_run()
