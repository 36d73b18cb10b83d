"""Working off a backlog: CPU against peers, one worker against two, and memory."""

import itertools
import sys
from collections import defaultdict
from statistics import median

import click

from .bench import (
    CLIENTS,
    METHODS,
    WARM_UP_EVENTS,
    baseline_option,
    data_options,
    open_bench,
    read_values,
)


@click.command()
@data_options
@click.option("--quix-python", help="The interpreter of an environment with quixstreams and river.")
@baseline_option
@click.option("--partitions", default=1)
@click.option("--repeat", default=1, help="Times that the data is written to the topic.")
@click.option("--rounds", default=1, help="The median round is shown.")
@click.option("--method", "methods", multiple=True, default=METHODS)
def throughput(
    data, label, ignore, quix_python, baseline_python, partitions, repeat, rounds, methods
):
    """Events per CPU second of the whole process, start-up included, beside the peers."""
    values = read_values(data)
    events = len(values) * repeat
    peers = {"plain loop": (sys.executable, "plain_peer.py")}
    if quix_python:
        peers["Quix Streams"] = (quix_python, "quix_peer.py")
    with open_bench(label, ignore) as bench:
        for _ in bench.releases(baseline_python):
            small = bench.warm_up(values, [*methods, "random"])
        for peer in peers.values():
            bench.peer(*peer, small, min(len(values), WARM_UP_EVENTS))
        topic = bench.fill(values, partitions, repeat)
        seconds = defaultdict(list)
        for _ in range(rounds):
            for name, peer in peers.items():
                seconds[name].append(bench.peer(*peer, topic, events).cpu)
            for method, client in itertools.product(methods, CLIENTS):
                for release in bench.releases(baseline_python):
                    used = bench.drain(topic, client, method)
                    seconds[f"{method}, {client}{release}"].append(used.cpu)
    print(f"{events:,} events of {sum(map(len, values)) // len(values)} bytes")
    cpu = {name: median(times) for name, times in seconds.items()}
    for name, used in cpu.items():
        ratios = "".join(f"{cpu[peer] / used:6.2f}x {peer}" for peer in peers)
        print(f"{name:40}{used:7.2f} s{events / used:10,.0f} events/s {ratios}")


@click.command()
@data_options
@click.option("--repeat", default=4)
def scaling(data, label, ignore, repeat):
    """Events per second on the clock, for one worker and for two, on four partitions."""
    values = read_values(data)
    with open_bench(label, ignore) as bench:
        bench.warm_up(values)
        topic = bench.fill(values, partitions=4, repeat=repeat)
        for client, count in itertools.product(CLIENTS, (1, 2)):
            job = (topic, bench.new_name(), client, "soft-nearmiss", "--stop-at-end")
            workers = [bench.worker(*job) for _ in range(count)]
            used = [worker.wait() for worker in workers]
            rate = len(values) * repeat / max(each.wall for each in used)
            cpu = ", ".join(f"{each.cpu:.1f}" for each in used)
            print(f"{client:14}{count} worker(s){rate:10,.0f} events/s   CPU seconds: {cpu}")


@click.command()
@data_options
@click.option("--events", default=3_000_000)
@click.option("--method", "methods", multiple=True, default=["soft-nearmiss", "enn"])
def memory(data, label, ignore, events, methods):
    """Peak memory behind one copy of the data, and behind a backlog of at least `--events`."""
    values = read_values(data)
    with open_bench(label, ignore) as bench:
        bench.warm_up(values, methods)
        for repeat in (1, -(-events // len(values))):
            topic = bench.fill(values, repeat=repeat)
            for method, client in itertools.product(methods, CLIENTS):
                used = bench.drain(topic, client, method)
                print(f"{len(values) * repeat:10,} {method:15}{client:14}{used.megabytes:6.0f} MiB")
