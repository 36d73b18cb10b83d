"""Inputs that break other resamplers, and what each method does beyond the shared promises."""

import collections
import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import naive_bayes

import stream_resample as sr
from stream_resample.methods import build_sampler

from .streams import (
    OVER,
    blobs,
    each,
    one_by_one,
    real_indexes,
    records,
    run,
    transactions,
    verdicts,
)

INTERPOLATING = [name for name in OVER if name != "random-over"]


@pytest.mark.parametrize("labels", [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0]])
def test_a_duplicate_of_a_fraud_is_a_tomek_link(labels):
    X = np.array([[0], [0], [5], [6], [7]])
    expected = [labels.index(1), 2, 3, 4]
    assert real_indexes(run(sr.TomekLinks(minority=1, lookahead=4), X, labels)) == expected
    finished = sr.TomekLinks()
    finished.fit_resample(X, labels)
    assert finished.batch_.index.tolist() == expected


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"majority_per_minority": 0}, "majority_per_minority"),
        ({"window": -5}, "window"),
        ({"window": 10**9}, "window"),
        ({"window": True}, "window"),
        ({"windw": 5}, "did you mean 'window'"),
        ({"version": 4}, "version"),
        ({"max_age": 60}, "time"),
        ({"minority": []}, "minority"),
        ({"minority": "a", "unlabelled": "a"}, "both"),
        ({"features": ["a"], "ignore": "a"}, "features"),
    ],
)
def test_bad_options_are_refused_by_name(options, named):
    with pytest.raises(sr.SettingsError, match=named):
        sr.NearMiss(**options)


def test_ragged_rows_are_named():
    with pytest.raises(sr.BadEventError, match="different lengths"):
        sr.TomekLinks().resample_many([[1.0, 2.0], [3.0]], [0, 1])


def test_limits_are_refused_and_harm_nothing():
    sampler = sr.TomekLinks()
    with pytest.raises(sr.LimitError, match="continuous"):
        sampler.resample_many(np.zeros((2000, 1)), np.arange(2000) / 7)
    with pytest.raises(sr.LimitError, match="2,000 fields"):
        sampler.resample_many(np.zeros((3, 2001)), [0, 0, 1])
    assert (sampler.counts, sampler.fields) == (sr.TomekLinks().counts, {})
    with pytest.raises(sr.LimitError, match="GiB"):
        sr.TomekLinks(window=10**7).resample_one(dict.fromkeys(range(400), 1.0), 0)


def test_a_minority_named_as_text_is_protected():
    X, y = blobs(2000)
    for name, labels in (("1", y), ("1", y * 1.0), ("Fraud", np.where(y, "fraud", "fine"))):
        assert (
            y[sr.RandomUnderSampler(minority=name).resample_many(X, labels).index].sum() == y.sum()
        )


def test_weights_undo_random_sampling():
    X, y = blobs(60_000, (0.99, 0.01))
    batch = sr.RandomUnderSampler(majority_per_minority=10, lookahead=5, seed=0).resample_many(
        X, y, 3
    )
    assert np.median(batch.weight[batch.y == 0]) == pytest.approx(30, rel=0.15)
    assert batch.weight.sum() == pytest.approx(3 * len(y), rel=0.04)


@pytest.mark.parametrize(("named", "minority"), [(None, {1, 2}), (2, {2})])
def test_a_middle_class_is_sampled_only_if_the_minority_is_named(named, minority):
    _, y = blobs(5000, (0.6, 0.35, 0.05))
    sampler = sr.RandomUnderSampler(minority=named, seed=0)
    sampler.resample_many([{}] * len(y), y)
    share = np.isin(y, list(minority)).mean()
    assert set(sampler.counts.minority) == minority
    assert sampler.counts.prior == pytest.approx(math.log(share / (1 - share)))


@each(["nearmiss", "nearmiss-2"])
def test_nearmiss_holds_its_mix_while_the_minority_moves(new):
    X, y = blobs(60_000, (0.99, 0.01))
    X[y == 1] *= np.random.default_rng(0).pareto(2, (y.sum(), 1)) + 1
    X[:, 1] += np.sin(np.arange(len(y)) / 4000) * 3
    assert np.sum(new().resample_many(X, y).y == 0) == pytest.approx(y.sum(), rel=0.15)


def test_nearmiss_3_shows_the_mix_that_it_reached():
    X, y = blobs(10_000, (0.97, 0.03), gap=6)
    sampler = sr.NearMiss(version=3, majority_per_minority=20, minority=1)
    batch = sampler.resample_many(X, y)
    assert 0 < sampler.counts[0].kept == np.sum(batch.y == 0) < 10 * y.sum()


@each(["cnn", "oss"])
def test_well_separated_classes_keep_a_usable_majority(new):
    X, y = blobs(20_000, (0.99, 0.01), gap=50)
    assert np.sum(new(minority=1).resample_many(X, y).y == 0) > y.sum() / 2
    assert np.sum(new().fit_resample(X, y)[1] == 0) > y.sum() / 2


def test_hardness_from_a_classifier_is_predicted_before_learning():
    X, y = blobs(3000)
    sampler = sr.InstanceHardnessThreshold(estimator=naive_bayes.GaussianNB(), minority=1)
    kept = {s.index for s in one_by_one(sampler, records(X), y) if s.y == 0}
    model, easiness = naive_bayes.GaussianNB(), []
    for x, label in zip(records(X), y, strict=True):
        easiness.append(model.predict_proba_one(x).get(0, 0))
        model.learn_one(x, label)
    dropped = [easiness[i] for i in range(500, 3000) if y[i] == 0 and i not in kept]
    assert np.median([easiness[i] for i in kept]) > np.quantile(dropped, 0.95)
    assert verdicts(sampler.clone().resample_many(X, y)) == verdicts(
        one_by_one(sampler.clone(), records(X), y)
    )
    assert collections.Counter(sampler.fit_resample(X, y)[1]) == {0: y.sum(), 1: y.sum()}


@each(OVER)
def test_the_first_frauds_get_a_bounded_trickle(new):
    y = np.zeros(12_000, int)
    y[[5000, 5100]] = 1
    batch = new().resample_many(blobs(len(y))[0], y)
    assert 0 < batch.synthetic.sum() <= 300
    assert not (batch.synthetic[1:] & batch.synthetic[:-1]).any()


@each(INTERPOLATING)
@pytest.mark.parametrize("frauds", range(1, 7))
def test_few_frauds(new, frauds):
    y = [1] * frauds + [0] * 100
    assert sum(new().fit_resample(blobs(len(y))[0], y)[1]) == (100 if frauds > 1 else 1)


@each(["borderline-smote", "borderline-2", "svm-smote", "adasyn"])
def test_with_no_seed_the_fallback_is_counted(new):
    y = (np.arange(3000) % 50 == 49).astype(int)
    X = blobs(3000)[0]
    if isinstance(new(), sr.ADASYN):  # no fraud has a legitimate neighbour
        X[y == 1] += 100
    else:  # every fraud is alone among legitimate events
        X = np.repeat(X[y == 1] * 100, 50, axis=0) + X / 100
    sampler = new(minority=1, scale=False, features=range(4), lookahead=400)
    made = sum(s.synthetic for s in run(sampler, X, y))
    assert sampler.counts.fallbacks == made > 0
    assert len(sampler.fit_resample(X, y)[1]) - len(y) == sampler.fallbacks_


@each(OVER)
def test_a_fractional_quota_is_met(new):
    y = (np.arange(10_000) % 10 == 0).astype(int)
    batch = new(majority_per_minority=9 / 1.3, minority=1).resample_many(blobs(len(y))[0], y)
    assert batch.synthetic.sum() == pytest.approx(300, abs=30)


def mixed_frame(count=1500):
    generator = np.random.default_rng(0)
    y = generator.random(count) < 0.1
    columns = {
        "id": 10**17 + np.arange(count),
        "at": np.datetime64("2024-01-01", "us") + np.arange(count) * 10**6,
        "size": np.where(y, generator.choice([10, 14], count), np.arange(count) % 5 + 10).astype(
            "u1"
        ),
        "flag": generator.integers(0, 2, count).astype(float),
        "online": generator.random(count) < 0.5,
        "amount": np.where(y, 1.0, generator.lognormal(size=count)),
        "country": np.where(y, "DE", generator.choice(["DE", "FR"], count)),
        "shop": generator.choice(["a", "b", "c"], count),
        "score": generator.normal(size=count).astype(np.float32),
    }
    return pd.DataFrame(columns), y


@each(INTERPOLATING)
@pytest.mark.parametrize(
    "container", [pd.DataFrame, pl.from_pandas, pa.table, lambda frame: frame.to_dict("records")]
)
def test_synthetic_events_keep_their_types(new, container):
    frame, y = mixed_frame()
    sources, sampler = (
        frame.to_dict("records"),
        new(k_neighbors=40) if "ADASYN" not in repr(new()) else new(n_neighbors=40),
    )
    made = [s for s in sampler.resample_many(container(frame), y) if s.synthetic]
    for sample in made:
        x, (first, second) = sample.x, (sources[i] for i in sample.parents)
        assert (x["id"], x["at"], sample.index) == (first["id"], first["at"], sample.parents[0])
        assert (type(x["size"]), type(x["online"]), x["country"]) == (int, bool, "DE")
        assert x["shop"] in (first["shop"], second["shop"])
        assert x["amount"] == 1 or not y[sample.parents[1]]
        if not isinstance(sampler, sr.SVMSMOTE):
            for name in ("size", "score"):
                assert min(first[name], second[name]) <= x[name] <= max(first[name], second[name])
    assert {s.x["flag"] for s in made} == {0, 1}
    assert {10, 12, 14} <= {s.x["size"] for s in made} <= set(range(10, 15))


def test_smote_events_lie_on_the_line_between_their_parents():
    X, y = blobs(2000)
    for batch in (sr.SMOTE(seed=0).resample_many(X, y), fitted(sr.SMOTE(seed=0), X, y)):
        first, second = X[batch.parents[batch.synthetic].T]
        gaps = (batch.X[batch.synthetic] - first) / (second - first)
        np.testing.assert_allclose(gaps, gaps[:, :1].repeat(4, axis=1), atol=1e-6)
        assert np.quantile(gaps[:, 0], [0, 0.5, 1]) == pytest.approx([0, 0.5, 1], abs=0.05)


def fitted(sampler, X, y):
    sampler.fit_resample(X, y)
    return sampler.batch_


def test_adasyn_shares_follow_difficulty():
    X, y = blobs(600, gap=2.5)
    batch = fitted(sr.ADASYN(scale=False, majority_per_minority=0.02, seed=0), X, y)
    order = ((X[:, None] - X) ** 2).sum(axis=2).argsort(axis=1)
    difficulty = (y[order[:, 1:6]] == 0).sum(axis=1) * y
    made = np.bincount(batch.index[batch.synthetic], minlength=len(y))
    np.testing.assert_allclose(made, difficulty / difficulty.sum() * made.sum(), rtol=0.25)


def test_svm_seeds_are_the_support_vectors():
    from sklearn.svm import SVC

    X, y = blobs(600, gap=3.5)
    batch = fitted(sr.SVMSMOTE(scale=False, seed=0, majority_per_minority=0.2), X, y)
    seeds = set(batch.index[batch.synthetic])
    support = set(SVC().fit(X - np.median(X, axis=0), y).support_) & set(np.flatnonzero(y))
    nearest = ((X[:, None] - X) ** 2).sum(axis=2).argsort(axis=1)[:, 1:11]
    noise = set(np.flatnonzero(y[nearest].sum(axis=1) == 0))
    assert len(seeds) < 0.7 * y.sum()
    assert seeds == support - noise


def test_a_chain_is_its_steps_one_after_another():
    events, labels = transactions(4000)
    options = {"minority": True, "window": 500}
    first = sr.RandomUnderSampler(majority_per_minority=6, lookahead=3, seed=1, **options)
    second = sr.SoftNearMiss(majority_per_minority=3, lookahead=5, seed=2, **options)
    third = sr.ClassWeights(**options)
    weights = np.arange(1.0, 4001)
    chained = run(first | second | third, events, labels, weights)

    expected = [
        sr.Sample(x, y, i, w)
        for i, (x, y, w) in enumerate(zip(events, labels, weights, strict=True))
    ]
    for step in (first, second, third):
        X, y, w = zip(*((s.x, s.y, s.base_weight) for s in expected), strict=True)
        arrivals, expected = expected, run(step, X, y, w)
        for sample in expected:
            before = arrivals[sample.index]
            sample.index = before.index
            sample.keep_probability *= before.keep_probability
            sample.log_odds_shift += before.log_odds_shift
    assert chained == expected


def test_under_sampling_then_smote():
    X, y = blobs(30_000, (0.99, 0.01))
    chain = sr.RandomUnderSampler(majority_per_minority=10, seed=0) | sr.SMOTE(
        majority_per_minority=2
    )
    batch = chain.resample_many(X, y)
    assert np.sum(batch.y == 0) == pytest.approx(10 * y.sum(), rel=0.15)
    assert np.sum(batch.y == 0) == pytest.approx(2 * np.sum(batch.y == 1), rel=0.15)
    assert y[batch.parents[batch.synthetic]].all()
    assert collections.Counter(chain.fit_resample(X, y)[1]) == {0: 10 * y.sum(), 1: 5 * y.sum()}


def test_chains_refuse_what_they_cannot_honour():
    with pytest.raises(sr.SettingsError, match="one minority"):
        sr.SMOTE(minority=1) | sr.TomekLinks(minority=2)
    used = sr.TomekLinks()
    used.resample_one({"a": 1}, 0)
    with pytest.raises(sr.SettingsError, match="already seen"):
        sr.SMOTE() | used
    with pytest.raises(sr.SettingsError, match="did you mean 'smote'"):
        build_sampler("random|smot")


def test_a_window_with_under_one_fraud_still_keeps_the_mix():
    y = blobs(300_000, (0.998, 0.002))[1]
    batch = sr.RandomUnderSampler(window=100, minority=1, seed=0).resample_many(y[:, None], y)
    assert np.sum(batch.y == 0) == pytest.approx(y.sum(), rel=0.35)


def test_a_hardness_estimator_sees_no_ignored_or_missing_field_and_is_not_shared():
    X, y = blobs(1500)
    noisy = [x | {"id": f"n{i}", "gap": math.nan} for i, x in enumerate(records(X))]
    step = sr.InstanceHardnessThreshold(estimator=naive_bayes.GaussianNB())
    expected = verdicts((sr.TomekLinks() | step).resample_many(X, y))
    chain = sr.TomekLinks(ignore="id") | step
    assert verdicts(chain.resample_many(noisy, y)) == expected
    assert verdicts(chain.clone().resample_many(noisy, y)) == expected


def test_options_cannot_change_under_a_live_stream():
    with pytest.raises(sr.SettingsError, match="clone"):
        sr.TomekLinks().window = 5
