"""The Spark connector: its CPU time, and what shards do to the sample.

python benchmarks/spark.py DATA_FOLDER speed|stream|shards [ROWS]
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path

from timing import print_header, print_row  # isort: skip

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import SETS, load
from pyspark.sql import SparkSession
from pyspark.sql import functions as sql
from quality import HEADLINE_SETS, TITLES, Boosting

from stream_resample import RandomUnderSampler, SoftNearMiss
from stream_resample.connectors.spark import resample

ROUNDS = 3
KEYS = {"label": "fraud", "order_by": "id"}


def session(scratch):
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    settings = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.memory": "4g",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.local.dir": str(scratch),
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def cpu_seconds(work):
    """Of this process, the JVM and its Python workers.

    Their daemon does not collect the times of workers that end, so none may.
    """

    def spent():
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {process.pid: sum(process.cpu_times()[:2]) for process in processes}

    before = spent()
    work()
    after = spent()
    assert before.keys() <= after.keys(), "a worker ended, and its time is lost"
    return sum(after.values()) - sum(before.values())


def repeated(folder, name, rows, scratch):
    """All of a set's columns, over and over, in files of a million rows with a new id."""
    label, _, left_out = SETS[name]
    table = pq.read_table(Path(folder) / f"{name}.parquet").rename_columns({label: "fraud"})
    (path := scratch / name).mkdir()
    for start in range(0, rows, 1_000_000):
        ids = np.arange(start, min(start + 1_000_000, rows))
        part = table.take(ids % len(table)).append_column("id", pa.array(ids))
        pq.write_table(part, path / f"{start:010}.parquet", coerce_timestamps="us")
    return str(path), ["id", *left_out]


def speed(spark, folder, scratch, rows=20_000_000):
    """The least of some rounds, after one that warms the JVM and the workers."""
    print_header("CPU seconds", "shards", "shuffle and sort", "random", "soft-nearmiss", "ratio")
    for name, title in zip(list(SETS)[:2], TITLES, strict=False):
        path, ignore = repeated(folder, name, rows, scratch)
        frame = spark.read.parquet(path)
        samplers = RandomUnderSampler(majority_per_minority=5), SoftNearMiss(ignore=ignore)
        shards = resample(frame, samplers[1], **KEYS).rdd.getNumPartitions()
        shard = sql.pmod(sql.xxhash64("id"), sql.lit(shards)).cast("int")
        plans = [
            lambda f=frame, n=shards, s=shard: f.repartitionById(n, s).sortWithinPartitions("id")
        ]
        plans += [lambda f=frame, s=sampler: resample(f, s, **KEYS) for sampler in samplers]
        rounds = [
            [cpu_seconds(lambda p=p: p().write.mode("append").save(format="noop")) for p in plans]
            for _ in range(1 + ROUNDS)
        ]
        least = np.min(rounds[1:], axis=0)
        print_row(title, shards, *(f"{time:.1f}" for time in least), f"{least[2] / least[0]:.2f}")


def stream(spark, folder, scratch, rows=5_000_000):
    """One shard, and a million rows a micro-batch. The first run warms up."""
    print_header("CPU seconds a micro-batch", "200 partitions", "1 partition")
    for name, title in zip(list(SETS)[:2], TITLES, strict=False):
        path, ignore = repeated(folder, name, rows, scratch)
        source = spark.readStream.schema(spark.read.parquet(path).schema)
        frame = source.option("maxFilesPerTrigger", 1).parquet(path)
        sample = resample(frame, SoftNearMiss(ignore=ignore), **KEYS)
        writer, times = sample.writeStream.format("noop").trigger(availableNow=True), []
        for partitions in (1, 200, 1):
            spark.conf.set("spark.sql.shuffle.partitions", partitions)
            writer.option("checkpointLocation", tempfile.mkdtemp(dir=scratch))
            times.append(cpu_seconds(lambda w=writer: w.start().awaitTermination()))
        print_row(title, *(f"{time / (rows / 1e6):.1f}" for time in times[1:]))


def shards(spark, folder, scratch, seeds=10):
    """LightGBM on the sample of the first 60% of each set, scored on the rest."""
    counts = [None, 2, 4, 16, 64]
    print_header("AP (mix)", "minority", "everything", *(f"{n or 'default'}" for n in counts))
    warnings.filterwarnings("ignore", "each of")
    for name, title in zip(list(SETS)[:HEADLINE_SETS], TITLES, strict=False):
        boosting = Boosting(*load(folder, name))
        y, ids = boosting.y[: boosting.split], np.arange(boosting.split)
        boosting.frame[: boosting.split].assign(fraud=y, id=ids).to_parquet(scratch / name)
        frame, cells = spark.read.parquet(str(scratch / name)), []
        for count in counts:
            runs = []
            for seed in range(seeds):
                sampler = SoftNearMiss(ignore="id", seed=1000 * seed)
                sample = resample(frame, sampler, **KEYS, shards=count).toArrow()
                kept = (sample[column].to_numpy() for column in ("id", "_log_odds_shift"))
                runs.append(boosting.train(*kept))
            precision, _, size = np.mean(runs, axis=0)
            cells.append(f"{precision:.3f} ({size - 1:.1f})")
        print_row(title, y.sum(), f"{boosting.train(ids, np.zeros(len(y)))[0]:.3f}", *cells)


if __name__ == "__main__":
    folder, part, *size = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch, session(scratch) as spark:
        run = {"speed": speed, "stream": stream, "shards": shards}[part]
        run(spark, folder, Path(scratch), *map(int, size))
