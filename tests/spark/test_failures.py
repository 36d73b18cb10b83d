"""Real executors and a real driver, killed at fixed points."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from .cluster_job import ROWS_PER_FILE, SAMPLER, SHARDS
from .frames import Stream, by_sampler, payments, shards_of, verdicts

PAYMENTS = payments(2 * ROWS_PER_FILE)
PATIENCE = 900  # seconds


def stalled_executor(job, note):
    deadline = time.monotonic() + PATIENCE
    while not note.exists():
        assert job.poll() is None, (note.parent / "log").read_text()[-5000:]
        assert time.monotonic() < deadline
        time.sleep(0.05)
    [executor] = (p for p in job.children(recursive=True) if p.pid == int(note.read_text()))
    return executor


def kill(processes):
    """All are stopped first, so that none sees another die and tidies up."""
    for act in (psutil.Process.suspend, psutil.Process.kill):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                act(process)


@pytest.fixture(scope="module")
def wreck(spark, tmp_path_factory):
    """The stream of a job that lost an executor in its batch, and then was killed whole."""
    folder = tmp_path_factory.mktemp("cluster")
    stream = Stream(spark, folder)
    for start in range(0, len(PAYMENTS), ROWS_PER_FILE):
        stream.add(PAYMENTS[start : start + ROWS_PER_FILE])
    command = [sys.executable, "-m", "tests.spark.cluster_job", folder]
    with (folder / "log").open("w") as log:
        job = psutil.Popen(
            command, cwd=Path(__file__).parents[2], stderr=subprocess.STDOUT, stdout=log
        )
    try:
        executor = stalled_executor(job, folder / "batch-stalled")
        kill([executor, *executor.children(recursive=True)])
        stalled_executor(job, folder / "stream-stalled")
    finally:
        if job.poll() is None:
            kill([job, *job.children(recursive=True)])
        job.wait()
    return stream


@pytest.fixture(scope="module")
def expected(spark):
    shard_of = shards_of(spark, len(PAYMENTS), SHARDS)
    return by_sampler(PAYMENTS, shard_of, lambda n: SAMPLER.clone({"seed": SAMPLER.seed + n}))


def test_a_batch_survives_an_executor(spark, wreck, expected):
    assert verdicts(spark.read.parquet(str(wreck.folder / "batch")).toArrow()) == expected


def test_only_one_executor_compiles(wreck):
    logs = [path.read_text() for path in wreck.folder.glob("home/work/*/*/stderr")]
    assert sum("[cache] data saved" in log for log in logs) == 1
    assert any("[cache] data loaded" in log and "[cache] data saved" not in log for log in logs)


def test_a_stream_that_is_killed_in_a_micro_batch_loses_and_doubles_nothing(wreck, expected):
    offsets, commits = (
        {path.name for path in (wreck.folder / "checkpoint" / log).glob("[0-9]")}
        for log in ("offsets", "commits")
    )
    assert (offsets, commits) == ({"0", "1"}, {"0"})
    assert verdicts(wreck.run(SAMPLER, shards=SHARDS)) == expected
