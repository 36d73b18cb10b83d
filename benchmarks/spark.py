"""The Spark connector: its CPU time, and what shards do to the sample.

python benchmarks/spark.py DATA_FOLDER speed|stream|shards [ROWS]
"""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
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

from stream_resample import SoftNearMiss
from stream_resample.connectors.spark import resample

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

    Spark ends a worker that idles for a minute, and nothing collects its time, so this polls.
    """
    spent = {}

    def total():
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                spent[process.pid] = sum(process.cpu_times()[:2])
        return sum(spent.values())

    before = total()
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(work)
        while wait([running], timeout=20).not_done:
            total()
        running.result()
    return total() - before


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
    """One run of each plan, after one on a million rows that warms the JVM and the worker."""
    print_header("CPU seconds", "shards", "shuffle and sort", "idle Python", "resample", "ratio")
    for name, title in zip(list(SETS)[:2], TITLES, strict=False):
        path, ignore = repeated(folder, name, rows, scratch)
        frame = spark.read.parquet(path)
        side_by_side(frame.where("id < 1000000"), SoftNearMiss(ignore=ignore))
        count, times = side_by_side(frame, SoftNearMiss(ignore=ignore))
        print_row(title, count, *(f"{time:.1f}" for time in times), f"{times[2] / times[0]:.2f}")


def side_by_side(frame, sampler):
    def shuffled():
        return frame.repartitionById(count, shard_column(count)).sortWithinPartitions("id")

    def idle(batches):
        for _ in batches:
            yield from ()

    def timed(plan):
        return cpu_seconds(lambda: plan().write.mode("append").save(format="noop"))

    count = resample(frame, sampler, **KEYS).rdd.getNumPartitions()
    plans = shuffled, lambda: shuffled().mapInArrow(idle, "id long")
    return count, [*map(timed, plans), timed(lambda: resample(frame, sampler, **KEYS))]


def shard_column(count):
    return sql.pmod(sql.xxhash64("id"), sql.lit(count)).cast("int")


def stream(spark, folder, scratch, rows=3_000_000):
    """One shard, and up to a million rows a micro-batch. The first run warms up."""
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
        print_row(title, *(f"{time / np.ceil(rows / 1e6):.1f}" for time in times[1:]))


def shards(spark, folder, scratch, seeds=10):
    """LightGBM on the sample of the first 60% of each set, scored on the rest.

    Spark deals the rows out, and each shard is sampled here, which gives the same rows sooner.
    """
    counts = [1, 2, 4, 16, 64]
    print_header("AP (mix)", "minority events", "everything", *map(str, counts))
    for name, title in zip(list(SETS)[:HEADLINE_SETS], TITLES, strict=False):
        boosting, cells = Boosting(*load(folder, name)), []
        y, ids = boosting.y[: boosting.split], np.arange(boosting.split)
        for count in counts:
            shard_of = spark.range(len(y)).select(shard_column(count)).toArrow()[0].to_numpy()
            parts = [ids[shard_of == shard] for shard in range(count)]
            runs = [boosting.train(*sharded(boosting, parts, 1000 * seed)) for seed in range(seeds)]
            precision, _, size = np.mean(runs, axis=0)
            cells.append(f"{precision:.3f} ({size - 1:.1f})")
        print_row(title, y.sum(), f"{boosting.train(ids, np.zeros(len(y)))[0]:.3f}", *cells)


def sharded(boosting, parts, seed):
    kept, shifts = [], []
    for shard, rows in enumerate(parts):
        sampler = SoftNearMiss(seed=seed + shard)
        batch = sampler.resample_many(boosting.frame.iloc[rows], boosting.y[rows])
        kept.append(rows[batch.index])
        shifts.append(batch.log_odds_shift)
    return np.concatenate(kept), np.concatenate(shifts)


if __name__ == "__main__":
    folder, part, *size = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch, session(scratch) as spark:
        run = {"speed": speed, "stream": stream, "shards": shards}[part]
        run(spark, folder, Path(scratch), *map(int, size))
