"""A batch and then a stream on two real executors. Each stops half way, to be killed.

python -m tests.spark.cluster_job FOLDER
"""

import os
import sys
import time
from pathlib import Path

import psutil
import pyspark

import stream_resample as sr
from stream_resample.connectors.spark import resample

from .frames import KEYS, Stream
from .session import start

SAMPLER, SHARDS = sr.SoftNearMiss(seed=3), 3
ROWS_PER_FILE = 45_000  # so that each shard runs all the kernels of a long stream


def stalling(note, shard, from_id):
    """For `mapInArrow`. The first task to reach these rows notes its executor's id, and hangs."""

    def stall(batches):
        for batch in batches:
            yield batch
            ids, shards = batch["id"].to_numpy(), batch["_index"].to_numpy() % SHARDS
            if any((shards == shard) & (ids >= from_id)) and not note.exists():
                executor = next(p for p in psutil.Process().parents() if p.name() == "java")
                note.with_suffix(".part").write_text(str(executor.pid))
                note.with_suffix(".part").rename(note)
                time.sleep(3600)

    return lambda sample: sample.mapInArrow(stall, sample.schema)


def main(folder):
    # Executors work under SPARK_HOME, and so get empty caches of their own there.
    (home := folder / "home").mkdir()
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(pyspark.__file__).parent / part)
    (home / "RELEASE").touch()
    os.environ["SPARK_HOME"] = str(home)
    numba = {"spark.executorEnv.NUMBA_CACHE_DIR": "cache", "spark.executorEnv.NUMBA_DEBUG_CACHE": 1}
    spark = start("local-cluster[2,1,1024]", folder, numba)
    sample = resample(spark.read.parquet(str(folder / "source")), SAMPLER, **KEYS, shards=SHARDS)
    stalling(folder / "batch-stalled", 1, 0)(sample).write.parquet(str(folder / "batch"))
    stall = stalling(folder / "stream-stalled", 1, ROWS_PER_FILE)
    Stream(spark, folder).run(SAMPLER, stall, shards=SHARDS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
