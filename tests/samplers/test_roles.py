"""One identity for each label, and no minority event lost, whatever the labels and their order."""

import collections
import decimal
import math

import numpy as np
import pandas as pd
import pytest

import stream_resample as sr

from .streams import OVER, VARIANTS, blobs, each, make, one_by_one, real_indexes, records, run

every_sampler = each(list(VARIANTS))
SPELLINGS = {
    "numbers": (
        [0, 0.0, "0", " 0 ", False, "false", "FALSE", np.int8(0)],
        [1, 1.0, "1", "1.0", True, "true", " True", np.bool_(True), b"1"],
    ),
    "signs": ([-1, "-1", -1.0], [1, "+1", 1.0]),
    "words": (["legit", "Legit", " LEGIT "], ["fraud", "Fraud", "FRAUD\t"]),
    "codes": ([1, "1"], [2, "2.0", decimal.Decimal(2)]),
}
MISSING = [None, math.nan, "", "?", "N/A", "null", "NULL", pd.NA]


def spelt(truth, spellings, generator):
    choices = generator.integers(0, 1000, len(truth))
    return [spellings[t][c % len(spellings[t])] for t, c in zip(truth, choices, strict=True)]


def untidy_stream(seed):
    """Labels, and which of them are of the true minority."""
    generator = np.random.default_rng(seed)
    count, rate = 30_000, generator.choice([0.001, 0.01, 0.1, 0.25, 0.4])
    truth = (generator.random(count) < rate).astype(int)
    for start in (0, generator.integers(3000, count)):
        length = generator.choice([0, 30, 300, 1000])
        purity = generator.choice([0.8, 0.97, 1])
        truth[start : start + length] |= (generator.random(count) < purity)[start : start + length]
    labels = spelt(truth, list(SPELLINGS.values())[seed % len(SPELLINGS)], generator)
    strays = generator.choice(count, generator.choice([0, 3, 30, 900]), replace=False)
    for row in [*strays, *generator.integers(0, 40, seed % 3)]:
        labels[row] = ["legti", 7, "review", *MISSING][generator.integers(11)]
        truth[row] = 0
    return labels, truth.astype(bool)


@pytest.mark.parametrize("seed", range(96))
def test_default_settings_drop_no_event_of_the_true_minority(seed):
    labels, truth = untidy_stream(seed)
    droppers = [name for name in VARIANTS if name not in (*OVER, "smote-enn", "smote-tomek")]
    sampler = make(droppers[seed // 4 % len(droppers)], window=1000)
    X = np.random.default_rng(seed).normal(size=(len(truth), 2))
    assert set(np.flatnonzero(truth)) <= set(sampler.resample_many(X, labels).index)
    assert len(sampler.counts.minority) == len(sampler.counts) - 1 or truth.mean() > 0.35
    offline = make("random")
    offline.fit_resample(X, labels)
    assert truth[offline.batch_.index].sum() == truth.sum()


@pytest.mark.parametrize("rate", [0.01, 0.2, 0.4])
def test_a_rare_class_0_is_not_lost_by_chance(rate):
    for seed in range(100):
        y = np.random.default_rng(seed).random(12_000) >= rate
        sampler = sr.RandomUnderSampler(majority_per_minority=0.01, seed=0)
        kept = sampler.resample_many(y[:, None], y).index
        assert sampler.counts[0].dropped == 0
        assert kept[9998] == 9998  # 1 is presumed to be the minority for a whole window
    assert sampler.counts[1].dropped > 0


@every_sampler
@pytest.mark.parametrize("kind", ["numbers", "words"])
def test_spellings_are_one_class_and_come_back_as_given(new, kind):
    X, y = blobs(1700, (0.95, 0.05))
    labels = spelt(y, SPELLINGS[kind], np.random.default_rng(0))
    clean = [SPELLINGS[kind][t][0] for t in y]
    expected, whole, single = new(window=200), new(window=200), new(window=200)
    indexes = [s.index for s in run(expected, X, clean)]
    for samples in (run(whole, X, labels), one_by_one(single, records(X), labels)):
        assert [s.index for s in samples] == indexes
        assert all(s.y is labels[s.index] for s in samples)
    assert whole.counts[clean[0]] == single.counts[labels[-1] if y[-1] == y[0] else clean[0]]
    assert whole.counts.prior == pytest.approx(math.log(y.mean() / (1 - y.mean())))


@pytest.mark.parametrize("name", [1, "1", "true", True, 1.0, " TRUE"])
@pytest.mark.parametrize("labels", [(0, 1), (False, True), ("False", "True"), ("0.0", "1.0")])
def test_minority_names_a_class_in_any_spelling(name, labels):
    y = blobs(500)[1]
    sampler = sr.RandomUnderSampler(minority=name, seed=0)
    sampler.resample_many(y[:, None], [labels[t] for t in y])
    assert sampler.counts[1].dropped == 0 < sampler.counts[0].dropped


@pytest.mark.parametrize("majority", [0, -1, False, "Legit"])
def test_0_and_1_need_no_warm_up(majority):
    kept = sr.RandomUnderSampler(seed=0).resample_many(np.zeros((5000, 0)), [majority] * 5000)
    assert len(kept) < 50


@each(["random", "soft-nearmiss", "enn", "chain"])
@pytest.mark.parametrize("name", ["frod", "chargeback", 1])
@pytest.mark.parametrize("one_at_a_time", [False, True])
def test_a_mistaken_minority_loses_nothing_and_is_reported(new, name, one_at_a_time):
    X, y = blobs(21_000, (0.98, 0.02))
    sampler, labels = new(minority=name, window=300), np.where(y, "fraud", "legit")

    def feed():
        if one_at_a_time:
            one_by_one(sampler, records(X), labels)
        for start in range(0, len(y), 700):
            sampler.resample_many(X[start : start + 700], labels[start : start + 700])

    with pytest.raises(sr.SettingsError, match=f"minority label {name!r}"):
        feed()
    assert sampler.counts["fraud"].dropped == 0 < sampler.counts["legit"].dropped


def test_a_minority_that_comes_late_is_no_mistake():
    labels = ["legit"] * 30_000 + ["fraud"]
    labels[100:5000:500] = ["legti"] * 10
    sampler = sr.RandomUnderSampler(minority="fraud", seed=0)
    assert len(sampler.resample_many(np.zeros((len(labels), 0)), labels)) < 200


def test_one_mistyped_name_among_several_leaves_its_class_protected():
    X, y = blobs(3000, (0.9, 0.05, 0.05))
    sampler = sr.EditedNearestNeighbours(minority=["fraud", "chargebak"])
    sampler.resample_many(X, np.array(["legit", "fraud", "chargeback"])[y])
    assert sampler.counts["chargeback"].dropped == 0 < sampler.counts["legit"].dropped


def test_a_label_of_one_or_nothing_is_refused():
    labels = np.where(blobs(25_000, (0.98, 0.02))[1], 1, np.nan)
    for call in (sr.RandomUnderSampler().fit_resample, sr.RandomUnderSampler().resample_many):
        with pytest.raises(sr.ResampleError, match="default-label 0"):
            call(labels[:, None], labels)


@pytest.mark.parametrize("rate", [0.02, 0.4])
@pytest.mark.parametrize(("word", "stray"), [("1", "0"), ("Fraud", "frd")])
def test_strays_do_not_hide_a_label_of_one_or_nothing(word, stray, rate):
    X, y = blobs(40_000, (1 - rate, rate))
    labels = np.where(y, word, "")
    labels[[3, 900]] = stray
    sampler = sr.RandomUnderSampler(seed=0)
    for call in (sampler.fit_resample, lambda X, y: one_by_one(sampler, records(X), y)):
        with pytest.raises(sr.ResampleError, match="default-label 0"):
            call(X, labels)
    assert sampler.counts[word].dropped == 0


@each(["random", "soft-nearmiss", "enn", "chain"])
def test_a_stray_that_bears_the_named_minority_exposes_no_class(new):
    X, y = blobs(6000, (0.95, 0.05))
    labels = np.where(y, "fraud", "legit")
    labels[np.flatnonzero(y == 0)[:2]] = "frod"
    sampler = new(minority="frod", window=300)
    sampler.resample_many(X, labels)
    assert sampler.counts["fraud"].dropped == 0 < sampler.counts["legit"].dropped
    assert np.sum(new(minority="frod").fit_resample(X, labels)[1] == "fraud") >= y.sum()


def test_a_missing_word_that_minority_names_is_a_class():
    X, y = blobs(2000, (0.95, 0.05))
    sampler = sr.RandomUnderSampler(minority="NA", seed=0)
    sampler.resample_many(X, [*np.where(y, "NA", "EU")[:-1], None])
    assert sampler.counts["NA"].kept == y[:-1].sum()
    assert sampler.counts["EU"].dropped > 0


def test_a_typing_mistake_is_not_over_sampled():
    X, y = blobs(3000, (0.95, 0.05))
    labels = np.where(y, "fraud", "legit")
    labels[np.flatnonzero(y == 0)[:8]] = "legti"
    assert np.sum(sr.SMOTE().fit_resample(X, labels)[1] == "legti") == 8


@every_sampler
def test_fit_resample_protects_what_a_stream_protects(new):
    X, y = blobs(900, (0.75, 0.25))
    y[np.flatnonzero(y == 0)[:3]] = 11, 11, 12
    sampler = new()
    kept = collections.Counter(sampler.fit_resample(X, y)[1].tolist())
    assert set(np.flatnonzero(y)) <= set(real_indexes(sampler.batch_))
    assert (kept[11], kept[12]) == (2, 1)
    assert kept[0] > y.astype(bool).sum() / 2
    assert sampler.counts.prior == pytest.approx(math.log(np.mean(y > 0) / np.mean(y == 0)))
    assert sampler.counts[0].kept == kept[0]
    assert sampler.counts[1].synthetic == kept[1] - np.sum(y == 1)


def test_a_saved_class_that_a_missing_word_names_stays_a_class():
    X, y = blobs(2000, (0.95, 0.05))
    sampler = sr.RandomUnderSampler(minority="fraud", seed=0)
    sampler.resample_many(X, np.where(y, "fraud", "nope"))
    saved = sampler.snapshot()
    saved.tree["labels"] = [name.replace("nope", "None") for name in saved.tree["labels"]]
    sampler.restore(saved)
    sampler.resample_many(X, np.where(y, "fraud", "None"))
    assert sampler.counts["None"].seen == 2 * np.sum(y == 0)


def test_a_label_that_is_the_kind_of_fraud_or_empty_is_refused():
    y = np.array(([None] * 190 + ["stolen"] * 9 + ["takeover"]) * 300, object)
    X = np.zeros((len(y), 1))
    for method in (sr.RandomUnderSampler().fit_resample, sr.RandomUnderSampler().resample_many):
        with pytest.raises(sr.ResampleError, match="default-label 0"):
            method(X, y)
    assert len(sr.RandomUnderSampler(minority="takeover").resample_many(X, y)) < 3000
    for usual, rare in (("good", "bad"), ("N", "Y"), ("reviewed", "fraud")):
        reviewed = np.where(y == "stolen", usual, np.where(y == "takeover", rare, None))
        assert (sr.RandomUnderSampler().fit_resample(X, reviewed)[1] == rare).sum() == 300
