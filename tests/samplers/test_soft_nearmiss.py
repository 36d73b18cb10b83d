import copy
import itertools
import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import stream_resample as sr
from stream_resample import storage

from .streams import blobs, one_by_one, records, verdicts


def test_an_events_own_label_does_not_change_its_probability():
    X, y = blobs(3000, (0.97, 0.03))
    sampler = sr.SoftNearMiss(majority_per_minority=15, window=1000, seed=0)
    compared = []
    for start in range(0, 3000, 60):
        sampler.resample_many(X[start : start + 59], y[start : start + 59])
        x = records(X[[start + 59]])[0]
        (as_fraud,) = copy.deepcopy(sampler).resample_one(x, 1)
        assert as_fraud.keep_probability == 1
        for as_legitimate in sampler.resample_one(x, 0):
            assert as_legitimate.log_odds_shift == as_fraud.log_odds_shift
            assert as_legitimate.keep_probability == pytest.approx(
                math.exp(-as_fraud.log_odds_shift)
            )
            compared.append(as_fraud.log_odds_shift)
    assert np.count_nonzero(compared) >= 5


@pytest.mark.parametrize("finished", [False, True])
def test_weights_are_unbiased_and_the_shift_recovers_the_true_model(finished):
    X, y = blobs(300_000, (0.99, 0.01), gap=2)
    sampler = sr.SoftNearMiss(seed=0)
    if finished:
        sampler.fit_resample(X, y)
    batch = sampler.batch_ if finished else sampler.resample_many(X, y)
    legitimate = batch.y == 0
    assert batch.weight[legitimate].sum() == pytest.approx(np.sum(y == 0), rel=0.05)
    assert np.average(batch.X[legitimate, 0], weights=batch.weight[legitimate]) == pytest.approx(
        0, abs=0.06
    )
    assert batch.X[legitimate, 0].mean() > 0.8
    # The true log-odds of these two Gaussians are 2 x0 - 2 + log(1/99). The shift adds to them.
    terms = np.column_stack([batch.X[:, 0], batch.log_odds_shift])
    model = LogisticRegression(C=1e6).fit(terms, batch.y)
    assert model.coef_[0] == pytest.approx([2, 1], abs=0.2)
    assert model.intercept_[0] == pytest.approx(-2 + math.log(1 / 99), abs=0.5)


def test_telling_fields_count_for_more():
    generator = np.random.default_rng(0)
    y = generator.random(20_000) < 0.02
    events = [
        {f"noise {j}": value for j, value in enumerate(row)}
        | {
            "flag": bool(row[0] > 1 - 2 * fraud),
            "shop": "a" if fraud and row[1] < 1 else str(generator.choice(["a", "b", "c", "d"])),
        }
        for row, fraud in zip(generator.normal(size=(len(y), 40)).tolist(), y, strict=True)
    ]
    sampler = sr.SoftNearMiss(seed=0)
    sampler.resample_many(events, y)
    emphasis = {name: field.emphasis for name, field in sampler.fields.items()}
    assert min(emphasis.pop("flag"), emphasis.pop("shop")) > 4 * max(emphasis.values())


def test_a_wild_value_does_not_disturb_the_mix():
    X, y = blobs(20_000, (0.98, 0.02))
    X[[3, 5000, np.flatnonzero(y)[100]], 1] = 1e308
    for scale in (True, False):
        batch = sr.SoftNearMiss(seed=0, scale=scale).resample_many(X, y)
        assert np.isfinite(batch.log_odds_shift).all()
        assert np.sum(batch.y == 0) == pytest.approx(5 * y.sum(), rel=0.15)


def share_scored(sampler):
    """Of the last window's majority events."""
    scores = sampler.snapshot().tree["stages"][0]["scores"]
    return np.mean(~np.isnan(scores))


def test_the_screen_spares_most_events_and_gives_one_answer():
    X, y = blobs(90_000, (0.99, 0.01), gap=3)
    whole = sr.SoftNearMiss(seed=0, lookahead=3)
    expected = verdicts(whole.resample_many(X, y))
    assert share_scored(whole) < 0.2
    sampler, got = whole.clone(), []
    for number, rows in enumerate(np.array_split(np.arange(len(y)), 13)):
        if number == 7:
            got += one_by_one(sampler, records(X[rows]), y[rows].tolist())
        else:
            got += sampler.resample_many(X[rows], y[rows], on_dropped=len if number % 2 else None)
        sampler = storage.loads(storage.dumps(sampler))
    assert verdicts(got) == expected


def test_probabilities_through_the_screen_are_the_true_ones():
    X, y = blobs(200_000, (0.99, 0.01), gap=2.5)
    sampler, dropped = sr.SoftNearMiss(seed=0), []
    kept = sampler.resample_many(X, y, on_dropped=dropped.append)
    assert share_scored(sampler) < 0.3
    chances = kept.keep_probability[kept.y == 0], dropped[0].keep_probability
    for low, high in itertools.pairwise([0, 0.01, 0.03, 0.1, 0.3, 1]):
        taken, left = (p[(low < p) & (p <= high)] for p in chances)
        expected = taken.sum() + left.sum()
        assert abs(len(taken) - expected) < 4 * math.sqrt(expected)


def test_the_screen_stays_open_where_no_line_finds_the_minority():
    generator = np.random.default_rng(0)
    y = generator.random(60_000) < 0.01
    X = generator.normal(size=(len(y), 3))
    X[y] *= 3.5 / np.linalg.norm(X[y], axis=1)[:, None]  # a shell around the majority
    sampler = sr.SoftNearMiss(seed=0)
    batch = sampler.resample_many(X, y)
    assert share_scored(sampler) > 0.95
    assert np.median(batch.log_odds_shift[batch.y & (batch.index > 30_000)]) < 0.1


def test_a_long_stream_follows_a_new_kind_of_fraud_and_a_burst():
    X, y = blobs(1_500_000, (0.995, 0.005), gap=3)
    sampler = sr.SoftNearMiss(seed=0)
    sampler.resample_many(X, y)
    X, y = blobs(60_000, (0.96, 0.04), gap=3, seed=1)
    batch = sampler.resample_many(-X, y)
    late = batch.index >= 1_530_000
    assert np.mean(batch.y[late]) == pytest.approx(1 / 6, rel=0.1)
    assert np.median(batch.log_odds_shift[late & (batch.y == 1)]) < 0.1
