"""Following a live topic: latency, and the time of a restore."""

import itertools
import re
import time

import click
import numpy as np
from confluent_kafka import TopicPartition

from tests.kafka.processes import wait_until

from .bench import CLIENTS, METHODS, baseline_option, data_options, open_bench, read_values

FILL_THE_WINDOW = 30_000


def start_following(bench, values, client, method, *more):
    topic, output = bench.fill(values[:FILL_THE_WINDOW]), bench.new_name()
    worker = bench.worker(topic, output, client, method, *more)
    wait_until(lambda: bench.kafka.committed(output, topic)[0] == FILL_THE_WINDOW, "the worker")
    return worker, topic, output


def produce(bench, topic, values, rate, seconds, between):
    producer, upcoming = bench.kafka.producer(), itertools.cycle(values[FILL_THE_WINDOW:])
    began, sent = time.monotonic(), 0
    while (elapsed := time.monotonic() - began) < seconds:
        for value in itertools.islice(upcoming, int(elapsed * rate) - sent):
            producer.produce(topic, value)
            sent += 1
        producer.poll(0)
        between()
    producer.flush()


def delays_of(bench, values, topic, output, rate, seconds):
    """In milliseconds. A kept event still has the timestamp that it was produced with."""
    delays, began = [], time.time() * 1000

    def read():
        for message in consumer.consume(1000, 0.005):
            if not message.error() and message.timestamp()[1] >= began:
                delays.append(time.time() * 1000 - message.timestamp()[1])

    with bench.kafka.consumer() as consumer:
        end = consumer.get_watermark_offsets(TopicPartition(output, 0))[1]
        consumer.assign([TopicPartition(output, 0, end)])
        produce(bench, topic, values, rate, seconds, read)
        produce(bench, topic, values, 0, 3, read)  # the slowest are still on their way
    return delays


@click.command()
@data_options
@baseline_option
@click.option("--rate", default=5000)
@click.option("--seconds", default=15)
@click.option("--commit-interval", default=1.0)
@click.option("--method", "methods", multiple=True, default=METHODS)
def latency(data, label, ignore, baseline_python, rate, seconds, commit_interval, methods):
    """From producing an event to reading it, committed, from the output; then a restore."""
    values = read_values(data)
    with open_bench(label, ignore) as bench:
        for _ in bench.releases(baseline_python):
            bench.warm_up(values)
        cases = itertools.product(methods, CLIENTS)
        runs = ((*case, release) for case in cases for release in bench.releases(baseline_python))
        for method, client, release in runs:
            flags = ["--commit-interval", commit_interval]
            if method != "enn":  # enough output for a 99th percentile
                flags += ["--majority-per-minority", 30]
            worker, topic, output = start_following(bench, values, client, method, *flags)
            try:
                delays = delays_of(bench, values, topic, output, rate, seconds)
            finally:
                worker.stop()
            again = bench.worker(topic, output, client, method, *flags, "--stop-at-end").wait()
            restore = re.search(r"Restored .* in ([\d.]+) s", again.log)[1]
            middle, tail = np.percentile(delays, [50, 99])
            print(
                f"{method:15}{client + release:25}median {middle:5.0f} ms   p99 {tail:5.0f} ms   "
                f"of {len(delays):6,}   restore {restore} s   whole restart {again.wall:.1f} s"
            )
