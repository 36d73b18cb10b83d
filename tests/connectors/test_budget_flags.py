"""`--keep`, `--size`, `--score`, and the lists and `--weight` of `compare`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stream_resample as sr

RNG = np.random.default_rng(0)
Y = (RNG.random(20_000) < 0.01).astype(int)
EVENTS = pd.DataFrame(RNG.normal(size=(len(Y), 2)).round(4) + 2 * Y[:, None], columns=["a", "Risk"])
EVENTS = EVENTS.assign(amount=RNG.integers(1, 500, len(Y)), y=Y)


def sampled(cli, *options, events=EVENTS):
    events.to_csv("in.csv", index=False)
    cli("file", "in.csv", "-o", "out.csv", "--label", "y", "--seed", 1, *options)
    return pd.read_csv("out.csv")


@pytest.mark.parametrize("method", ["random", "soft-nearmiss", "guided"])
@pytest.mark.parametrize("order", ["time", "fraud first", "fraud last"])
def test_size(cli, method, order):
    events = EVENTS if order == "time" else EVENTS.sort_values("y", ascending=order == "fraud last")
    events = events.assign(y=events.y.map({0: "fine", 1: "fraud"}))
    sample = sampled(cli, "--method", method, "--size", 1500, events=events)
    assert 1485 <= len(sample) <= 1500
    assert (sample.y == "fraud").sum() == Y.sum()
    assert sample["_weight"].sum() == pytest.approx(len(Y), rel=0.2)


def test_size_with_a_named_minority_and_other_labels(cli):
    labels = np.where(Y, "fraud", RNG.choice(["fine", "refund", "?"], len(Y)))
    options = "--size", 1000, "--minority", "fraud", "--unlabelled", "?"
    sample = sampled(cli, *options, events=EVENTS.assign(y=labels))
    assert 990 <= len(sample) <= 1000
    assert (sample.y == "fraud").sum() == Y.sum()


def test_sizes_that_cannot_be_met(cli):
    EVENTS.to_csv("in.csv", index=False)
    options = "-o", "out.csv", "--label", "y", "--size"
    assert "minority alone" in cli("file", "in.csv", *options, 50, fails=True).stderr
    piped = cli("file", "-", *options, 500, stdin=Path("in.csv").read_text(), fails=True)
    assert "pipe" in piped.stderr
    assert "exclude" in cli("file", "in.csv", *options, 500, "--keep", 0.1, fails=True).stderr
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("share", ["0.05", "5%"])
def test_keep_overrides_a_configured_mix(cli, share):
    Path("c.toml").write_text("[sampler]\nmajority_per_minority = 1")
    sample = sampled(cli, "--config", "c.toml", "--keep", share)
    assert (sample.y == 0).sum() == pytest.approx(0.05 * len(Y), rel=0.15)


@pytest.mark.parametrize("options", [(), ("--ignore", "risk"), ("--features", "a")])
def test_score(cli, options):
    sample = sampled(cli, "--method", "guided", "--score", "risk", *options)
    batch = sr.GuidedUnderSampler(score="Risk", seed=1).resample_many(EVENTS, Y)
    assert sample["_index"].tolist() == batch.index.tolist()
    arguments = "file", "in.csv", "-o", "o.csv", "--label", "y", "--method", "guided"
    assert "Risk" in cli(*arguments, "--score", "risc", fails=True).stderr


def test_compare(cli):
    EVENTS[:6000].to_csv("in.csv", index=False)
    options = "--method", "random,guided", "--score", "risk", "--keep", "5%,0.2", "--seeds", 1
    options += "--model", "lightgbm", "--weight", "amount", "--ignore", "amount"
    printed = cli("compare", "in.csv", "--label", "y", *options).stdout
    for text in (
        "random, 5%",
        "guided, 20%",
        "amount caught",
        "within noise",
        "model: amount, risk",
    ):
        assert text in printed


def test_a_score_that_is_no_number_is_missing_in_csv_too(cli):
    is_lost = EVENTS.index % 50 == 49
    worded = EVENTS.assign(Risk=EVENTS.Risk.astype(object).mask(is_lost, "timeout"))
    sample = sampled(cli, "--method", "guided", "--score", "Risk", events=worded)
    gaps = EVENTS.assign(Risk=EVENTS.Risk.mask(is_lost))
    batch = sr.GuidedUnderSampler(score="Risk", seed=1).resample_many(gaps, Y)
    assert sample["_index"].tolist() == batch.index.tolist()
