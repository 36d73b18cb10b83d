"""Many partitions, each with a sampler of its own: the mix, the state written and a restore."""

import itertools
import json
import re
import time

import click
from confluent_kafka import Producer

from tests.kafka.processes import wait_until

from .bench import CLIENTS, data_options, open_bench, read_values

DEFAULT_MIX = 5


@click.command()
@data_options
@click.option("--partitions", default=48)
@click.option("--events", default=96_000)
def mix(data, label, ignore, partitions, events):
    """Events kept with no options, against those that the default mix calls for."""
    values = read_values(data)[:events]
    rows = list(map(json.loads, values))
    called_for = sum(row[label] for row in rows) * (1 + DEFAULT_MIX)
    keyings = {
        "in turn": lambda n: {"partition": n % partitions},
        "by event": lambda n: {"key": str(n)},
        "by first field": lambda n: {"key": str(next(iter(rows[n].values())))},
        "by last feature": lambda n: {"key": str(list(rows[n].values())[-2])},
        "in runs": lambda n: {"partition": n * partitions // len(values)},
    }
    with open_bench(label, "") as bench:
        for name, place in keyings.items():
            bench.kafka.create(topic := bench.new_name(), partitions)
            producer = bench.kafka.producer({"queue.buffering.max.messages": 0})
            for number, value in enumerate(values):
                producer.produce(topic, value, **place(number))
            producer.flush()
            log = bench.drain(topic, CLIENTS[0], "soft-nearmiss").log
            kept = int(re.search(r"Stopped: ([\d,]+) kept", log)[1].replace(",", ""))
            print(f"{name:16}{kept:8,} kept, {kept / called_for:5.2f} times {called_for:,}")


@click.command()
@data_options
@click.option("--partitions", default=48)
@click.option("--seconds", default=240, help="A restore is slowest just short of 256 commits.")
@click.option("--rate", "rates", multiple=True, default=[1000, 10_000])
@click.option("--method", default="soft-nearmiss")
def state(data, label, ignore, partitions, seconds, rates, method):
    """Bytes that the broker stores for state and for input, from a new group on; then a restore."""
    values = read_values(data)
    with open_bench(label, ignore) as bench:
        bench.warm_up(values, [method])
        for rate, client in zip(rates, itertools.cycle(CLIENTS)):
            topic, group = bench.fill([], partitions), bench.new_name()
            worker = bench.worker(topic, group, client, method)
            try:
                wait_until(lambda group=group: bench.has_joined(group), "the worker")
                sent = _produce(bench, topic, values, partitions, rate, seconds)
                time.sleep(2)
            finally:
                cpu = worker.stop().cpu
            written, read = map(bench.stored_bytes, (f"{group}-{topic}-state", topic))
            print(
                f"{rate:7,} events/s, {client}: state {written / 1e6:,.1f} MB, input "
                f"{read / 1e6:,.1f} MB ({sent / 1e6:,.1f} MB before zstd), "
                f"ratio {written / read:.2f}, {cpu / seconds:.2f} cores"
            )
            for reader in CLIENTS:
                again = bench.worker(topic, group, reader, method, "--stop-at-end").wait()
                took = re.findall(r"Restored .* in ([\d.]+) s", again.log)
                print(
                    f"    {reader}: {len(took)} partitions restored in {took[-1]} s; "
                    f"the whole restart took {again.wall:.1f} s",
                    flush=True,
                )


def _produce(bench, topic, values, partitions, rate, seconds):
    """In compressed batches of a second, which makes the input as small as it can be."""
    config = {"compression.type": "zstd", "linger.ms": 1000, "queue.buffering.max.messages": 0}
    producer = Producer({"bootstrap.servers": bench.address, **config})
    upcoming, began, count, size = itertools.cycle(values), time.monotonic(), 0, 0
    while (elapsed := time.monotonic() - began) < seconds:
        for value in itertools.islice(upcoming, int(elapsed * rate) - count):
            producer.produce(topic, value, partition=count % partitions)
            count, size = count + 1, size + len(value)
        producer.poll(0.02)
    producer.flush()
    return size
