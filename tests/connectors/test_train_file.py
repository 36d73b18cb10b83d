"""`train` on files, with their labels given or late."""

import gzip
from pathlib import Path

import pytest

from stream_resample.connectors.kafka import load_checkpoint
from stream_resample.simulator import simulate_chargebacks, simulate_transactions

from .tables import load, save

TRUTH = list(simulate_transactions(6_000, fraud_rate=0.05))
REPORTS = list(simulate_chargebacks(TRUTH, median_delay="10m"))
GIVEN = [x | {"fraud": int(y)} for x, y in TRUTH if x["time"] + 7200 <= REPORTS[-1]["reported_at"]]
FLAGS = ["--label", "fraud", "--seed", 1]
LATE = ["--time", "time", "--labels", "labels.csv", "--key", "transaction_id", "--wait", "2h"]
LATE += ["--label-time", "reported_at"]


def risks(checkpoint):
    model = load_checkpoint(checkpoint).model
    return [
        model.predict_proba_one(x)[1] for x, _ in simulate_transactions(3000, 9, fraud_rate=0.05)
    ]


def test_one_command_gives_the_calibrated_model_of_the_true_labels(cli):
    save([x for x, _ in TRUTH], "in.csv")
    save(REPORTS, "labels.csv")
    save(GIVEN, "given.parquet")
    shown = cli("train", "in.csv", *FLAGS, *LATE, "--checkpoint", "late.ckpt").stderr
    given = ["--time", "time", "--ignore", "transaction_id", "--checkpoint", "given.ckpt"]
    cli("train", "given.parquet", *FLAGS, *given)
    assert f"{len(GIVEN):,} events learned" in shown
    assert risks("late.ckpt") == pytest.approx(risks("given.ckpt"))
    frauds = sum(y for _, y in simulate_transactions(3000, 9, fraud_rate=0.05))
    assert sum(risks("late.ckpt")) == pytest.approx(frauds, rel=0.25)


@pytest.mark.parametrize("model", ["logistic", "lightgbm"])
def test_a_later_run_learns_only_what_has_matured_since(cli, model):
    flags = [*FLAGS, *LATE, "--model", model]
    save([x for x, _ in TRUTH], "in.csv")
    for reports in (REPORTS[:150], REPORTS, REPORTS):
        save(reports, "labels.csv")
        shown = cli("train", "in.csv", *flags, "--checkpoint", "runs.ckpt").stderr
    assert f"0 events learned, {len(GIVEN):,} passed over" in shown
    cli("train", "in.csv", *flags, "--checkpoint", "once.ckpt")
    assert risks("runs.ckpt") == risks("once.ckpt")


def test_mistakes_leave_the_checkpoint_alone(cli):
    flags = [*FLAGS, "--ignore", "transaction_id,time", "--checkpoint", "a.ckpt"]
    rows = GIVEN[:1000]
    save(rows, "in.csv")
    save(GIVEN[:1200], "grown.csv")
    Path("in.csv.gz").write_bytes(gzip.compress(Path("in.csv").read_bytes()))
    rows = GIVEN[1000:2000]
    save(sorted(rows, key=lambda row: row["fraud"]), "grouped.csv")
    save([*rows, rows[0] | {"amount": "much"}], "bad.csv")
    cli("train", "in.csv", *flags)
    before = Path("a.ckpt").read_bytes()
    for arguments, message in [
        (["in.csv"], "has learned this file"),
        (["in.csv.gz"], "has learned this file"),
        (["grown.csv"], "grown.csv has rows of in.csv"),
        (["grouped.csv"], "grouped by label"),
        (["bad.csv"], "line 1002"),
        (["bad.csv", "--model", "tree"], "settings have changed"),
        (["bad.csv", "--input", "topic"], "--input is not for a file"),
        ([], "give a file"),
    ]:
        assert message in cli("train", *arguments, *flags, fails=True).stderr
    assert Path("a.ckpt").read_bytes() == before
    cli("train", "bad.csv", *flags, "--rejects", "bad.jsonl")
    assert (len(load("bad.jsonl")), load_checkpoint("a.ckpt").events) == (1, 2000)


def test_the_demo_prints_the_command_that_gives_its_model(cli):
    shown = cli("demo", "--events", 3_000, "--folder", ".").stdout
    expected = risks(Path("demo.ckpt").rename("first.ckpt"))
    cli(*shown.split("$ stream-resample ")[1].replace("\\\n", "").splitlines()[0].split())
    assert risks("demo.ckpt") == expected


def test_a_later_run_needs_only_the_new_labels_but_the_immature_events_too(cli):
    flags = [*FLAGS, *LATE, "--checkpoint"]
    save([x for x, _ in TRUTH[:4000]], "early.csv")
    save([x for x, _ in TRUTH[4000:]], "rest.csv")
    save([x for x, _ in TRUTH], "in.csv")
    known = sum(report["reported_at"] < TRUTH[4000][0]["time"] for report in REPORTS)
    save(REPORTS[:known], "labels.csv")
    cli("train", "early.csv", *flags, "runs.ckpt")
    save(REPORTS[known:], "labels.csv")
    assert "as immature" in cli("train", "rest.csv", *flags, "runs.ckpt", fails=True).stderr
    for change in (["--wait", "1h"], ["--default-label", -1]):
        assert (
            "have changed"
            in cli("train", "in.csv", *flags, "runs.ckpt", *change, fails=True).stderr
        )
    cli("train", "in.csv", *flags, "runs.ckpt")
    save(REPORTS, "labels.csv")
    cli("train", "in.csv", *flags, "once.ckpt")
    assert risks("runs.ckpt") == risks("once.ckpt")
