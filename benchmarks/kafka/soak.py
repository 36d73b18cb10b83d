"""Random kills, freezes and restarts under load, checked against the offline run."""

import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from tests.kafka.broker import Broker
from tests.kafka.pipeline import Pipeline

from .bench import CLIENTS

PARTITIONS = 4
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGSTOP)


@click.command()
@click.option("--minutes", default=10.0)
@click.option("--method", default="soft-nearmiss")
@click.option("--seed", default=0)
def soak(minutes, method, seed):
    """Three workers, of both clients, with one signalled every few seconds."""
    chance, sent = random.Random(seed), Counter()
    with (
        tempfile.TemporaryDirectory(prefix="kafka-") as folder,
        Broker(folder) as broker,
        Pipeline(broker, CLIENTS[0], Path(folder)) as pipeline,
    ):

        def start():
            return pipeline.start(client=chance.choice(CLIENTS))

        def load(seconds):
            until = time.monotonic() + seconds
            while time.monotonic() < until:
                pipeline.add_events(50, chance.randrange(PARTITIONS))
                time.sleep(0.02)

        pipeline.options["method"] = method
        pipeline.create_input(PARTITIONS, events_each=100)
        workers = [start() for _ in range(3)]
        deadline = time.monotonic() + minutes * 60
        while time.monotonic() < deadline:
            load(chance.uniform(1, 4))
            victim, number = chance.randrange(len(workers)), chance.choice(SIGNALS)
            assert workers[victim].is_running, workers[victim].log
            workers[victim].signal(number)
            sent[number.name] += 1
            if number == signal.SIGSTOP:
                load(chance.uniform(0, 5))
                workers[victim].signal(signal.SIGCONT)
            else:
                workers[victim] = start()
        for worker in workers:
            worker.signal(signal.SIGKILL)
        pipeline.finish()
        pipeline.assert_equals_offline_run()
    events = sum(map(len, pipeline.events.values()))
    print(f"{events:,} events equal the offline run after {dict(sent)}")
