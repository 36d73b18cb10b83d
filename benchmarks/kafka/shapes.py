"""CPU per event over few and many features, to find slow corners. Start-up is left out."""

import itertools
import json
import sys
import tempfile
import time
from pathlib import Path

import click
import numpy as np

from stream_resample.connectors.kafka import Cluster, KafkaResampler, KafkaTrainer
from stream_resample.methods import METHODS, build_sampler

from .bench import open_bench


def make_values(count, features, kind, minority_share):
    random = np.random.default_rng(0)
    labels = (random.random(count) < minority_share).astype(int)
    cells = random.normal(labels[:, None], size=(count, features))
    cells = cells.round(5) if kind == "numeric" else np.char.add("c", cells.round().astype(str))
    names = [f"f{number}" for number in range(features)]
    rows = zip(cells.tolist(), labels.tolist(), strict=True)
    return [json.dumps(dict(zip(names, row, strict=True), y=y)).encode() for row, y in rows]


def cpu_of(bench, topic, client, method):
    """`train` stands for the trainer, with its default sampler and model."""
    cluster, name = Cluster(bench.address, client=client), bench.new_name()
    with tempfile.TemporaryDirectory() as folder:
        if method == "train":
            kind, sampler, where = KafkaTrainer, build_sampler(), {"checkpoint": Path(folder, name)}
        else:
            kind, sampler = KafkaResampler, build_sampler(method)
            where = {"output": name, "group": name}
        job = kind(sampler, cluster, input=topic, label="y", **where)
        began = time.process_time()
        job.run(stop_at_end=True)
        return time.process_time() - began


@click.command()
@click.option("--events", default=30_000)
@click.option("--client", default="kafka-python")
@click.option("--minority-share", default=0.01)
@click.option("--features", "widths", multiple=True, default=[5, 30, 400])
@click.option("--method", "methods", multiple=True, default=[*METHODS, "train"])
def shapes(events, client, minority_share, widths, methods):
    """Microseconds of CPU an event, for each method over numeric and categorical events."""
    grid = list(itertools.product(widths, ("numeric", "categorical")))
    with open_bench("y", "") as bench:
        small = bench.fill(make_values(2000, 5, "numeric", 0.05))
        topics = [bench.fill(make_values(events, *cell, minority_share)) for cell in grid]
        print(" " * 20 + "".join(f"{f'{width} {kind[:3]}':>9}" for width, kind in grid))

        def show(name, seconds):
            print(f"{name:20}" + "".join(f"{s / events * 1e6:9.1f}" for s in seconds), flush=True)

        plain = (sys.executable, "plain_peer.py")
        start_up = min(bench.peer(*plain, small, 2000).cpu for _ in range(2))
        show("plain loop", [bench.peer(*plain, topic, events).cpu - start_up for topic in topics])
        for method in methods:
            cpu_of(bench, topics[0], client, method)
            show(method, [cpu_of(bench, topic, client, method) for topic in topics])
