"""Time `stream-resample file` against pandas and imbalanced-learn, as whole processes.

python benchmarks/files.py speed DATA.parquet --label Class --ignore Time
python benchmarks/files.py shapes
python benchmarks/files.py memory
python benchmarks/files.py start

Each process gets one thread for its numerical work. Times are CPU seconds, user and system,
after a first run on a few rows has left bytecode and compiled code on disk.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click

OURS = [sys.executable, "-m", "stream_resample.connectors.cli"]
PEER = [sys.executable, str(Path(__file__).with_name("file_peer.py"))]
POOLS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS"]
ONE_THREAD = dict.fromkeys(POOLS, "1")
ENVIRONMENT = os.environ | ONE_THREAD | {"PYTHONDONTWRITEBYTECODE": ""}
FORMATS = ("csv", "jsonl", "parquet")
formats_option = click.option("--format", "formats", multiple=True, default=FORMATS)
methods_option = click.option("--method", "methods", multiple=True, default=["enn", "random"])


class Usage(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def measure(*command, **variables):
    began, environment = time.perf_counter(), ENVIRONMENT | variables
    process = subprocess.Popen(list(map(str, command)), env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"failed: {command}")
    return Usage(
        usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss / 1024
    )


def ours(source, label, method, *flags):
    output = source.with_stem("ours")
    return measure(
        *OURS, "file", source, "-o", output, "--label", label, "--method", method, "-q", *flags
    )


def peer(source, label, method, ignore):
    return measure(*PEER, source, source.with_stem("peer"), label, method, ignore)


def save(frame, path):
    if path.suffix == ".csv":
        frame.to_csv(path, index=False)
    elif path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True, date_format="iso")
    else:
        frame.to_parquet(path, index=False)
    return path


def race(name, frame, label, ignore, formats, methods):
    flags = ["--ignore", ignore] if ignore else []
    with tempfile.TemporaryDirectory() as folder:
        for suffix, method in itertools.product(formats, methods):
            small = save(frame.head(2_000), Path(folder, f"small.{suffix}"))
            ours(small, label, method, *flags)
            peer(small, label, method, ignore)
            source = Path(folder, f"in.{suffix}")
            if not source.exists():
                save(frame, source)
            we = ours(source, label, method, *flags)
            they = peer(source, label, method, ignore)
            click.echo(
                f"{name:34} {suffix:8} {method:7} ours {we.cpu:6.2f} s   peer {they.cpu:6.2f} s   "
                f"{they.cpu / we.cpu:5.1f}x"
            )


def generated(rows, numbers, categories, share):
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    y = (rng.random(rows) < share).astype(int)
    columns = {f"n{n}": (rng.normal(size=rows) + y).round(4) for n in range(numbers)}
    words = np.array(["north", "south", "east", "west", "abroad"])
    columns |= {f"c{n}": words[rng.integers(y, 4 + y)] for n in range(categories)}
    return pd.DataFrame(columns | {"y": y})


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--label", required=True)
@click.option("--ignore", default="")
@formats_option
@methods_option
def speed(data, label, ignore, formats, methods):
    """On a Parquet data set, saved in each format."""
    import pandas as pd

    race(data.stem, pd.read_parquet(data), label, ignore, formats, methods)


@main.command()
@formats_option
@methods_option
def shapes(formats, methods):
    """On generated tables: small, long, wide and categorical."""
    for rows, numbers, categories, share in [
        (2_000, 5, 0, 0.2),
        (500_000, 5, 0, 0.01),
        (100_000, 15, 15, 0.01),
        (20_000, 400, 0, 0.01),
    ]:
        name = f"{rows:,} x {numbers} numbers, {categories} texts"
        race(name, generated(rows, numbers, categories, share), "y", "", formats, methods)


@main.command()
@formats_option
@click.option("--method", default="enn")
def memory(formats, method):
    """Peak memory and time for 1 and 10 million rows."""
    for suffix, millions in itertools.product(formats, [1, 10]):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, f"in.{suffix}")
            # In a process of its own, because a child's peak memory starts from its parent's.
            measure(sys.executable, __file__, "generate", source, millions * 10**6)
            if millions == 1:
                ours(source, "y", method)  # the compiler has a peak of its own
            usage = ours(source, "y", method)
        click.echo(f"{suffix:8} {millions:2} M rows {usage.megabytes:5.0f} MB {usage.cpu:6.1f} s")


@main.command(hidden=True)
@click.argument("path", type=Path)
@click.argument("rows", type=int)
def generate(path, rows):
    save(generated(rows, 4, 1, 0.002), path)


@main.command()
def start():
    """Wall time of --help and of a run on 2,000 rows, the best of five."""
    with tempfile.TemporaryDirectory() as folder:
        source = save(generated(2_000, 5, 2, 0.05), Path(folder, "in.csv"))
        flags = ["-o", source.with_stem("ours"), "--label", "y", "-q"]
        for name, run in {
            "--help": lambda: measure(*OURS, "--help"),
            "file, soft-nearmiss": lambda: ours(source, "y", "soft-nearmiss"),
            "file, enn": lambda: ours(source, "y", "enn"),
            "file, with no cache": lambda: measure(
                *OURS, "file", source, *flags, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)
            ),
        }.items():
            click.echo(f"{name:20} {min(run().wall for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
