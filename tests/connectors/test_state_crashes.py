"""Wherever a run with `--state` stops, the next one loses no row and doubles none."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from stream_resample.connectors.files.state import commit

from .lakes import SEEDED, column, filled, pieces, put
from .tables import transactions
from .test_file_labels import TIMED, regular


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_a_kill_at_each_step(cli, tmp_path, monkeypatch):
    events, labels = regular()
    weeks = pieces(events, 200, 400)
    weeks[1][7]["id"] = None
    flags = [*TIMED, "--labels", "cb.csv", "--method", "random", "--seed", 1]
    flags += ["--rejects", "bad.jsonl"]
    work = tmp_path / "work"

    def arrive(week):
        put(weeks[week], f"lake/{week}.csv")
        put(labels[: [15, 33, None][week]], "cb.csv")

    def command(out):
        return ["file", "lake", "-o", out, "--state", "state", *flags]

    work.mkdir()
    monkeypatch.chdir(work)
    arrive(0)
    cli(*command("0.csv"))
    arrive(1)
    os.chdir(tmp_path)
    script = Path(__file__).with_name("killing.py")
    subprocess.run(list(map(str, [sys.executable, script, work, *command("1.csv")])), check=True)
    outcomes = set()
    for left in sorted(tmp_path.glob("work-*")):
        os.chdir(left.rename(work))
        outcomes.add((Path("1.csv").exists(), Path(".state.next").exists()))
        arrive(2)
        cli(*command("2.csv"))
        assert column("bad.jsonl", "line") == [9]
        cli("file", "lake", "-o", "long.csv", *flags)
        assert filled(*sorted(Path().glob("?.csv"))) == filled("long.csv")
        os.chdir(tmp_path)
        shutil.rmtree(work)
    assert outcomes == {(False, False), (False, True), (True, True), (True, False)}


def failing(monkeypatch, call):
    """Make one of the three steps of a commit fail."""
    calls, publish = [], commit.publish

    def counted(draft, place):
        calls.append(place)
        if len(calls) == call:
            raise OSError("the disk has gone")
        publish(draft, place)

    monkeypatch.setattr(commit, "publish", counted)


@pytest.mark.parametrize("call", [1, 2, 3])
def test_an_error_at_each_step(cli, monkeypatch, call):
    put(transactions(), "lake/1.csv")
    run = ["file", "lake", "-o", "samples/", "--state", "state", *SEEDED]
    failing(monkeypatch, call)
    assert "the disk has gone" in cli(*run, fails=True).stderr
    assert Path("state").exists() == Path("samples/part-00001.csv").exists() == (call == 3)
    cli(*run)
    cli("file", "lake", "-o", "long.csv", *SEEDED)
    assert filled(*Path("samples").iterdir()) == filled("long.csv")


def test_the_user_decides_if_the_output_has_gone_since_the_crash(cli):
    put(transactions(), "lake/1.csv")
    run = ["file", "lake", "-o", "out.csv", "--state", "state", *SEEDED]
    cli(*run)
    Path("state").rename(".state.next")
    Path("out.csv").unlink()
    assert ".state.next to state; if not, delete it" in cli(*run, fails=True).stderr
