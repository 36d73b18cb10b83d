"""`keep` and `size`, for every under-sampler that aims at a mix."""

import numpy as np
import pytest

import stream_resample as sr
from stream_resample import storage
from stream_resample.methods import build_sampler

METHODS = ["random", "soft-nearmiss", "guided", "nearmiss", "instance-hardness"]
BY_CHANCE = METHODS[:3]
RNG = np.random.default_rng(0)
COUNT = 40_000
# The minority's rate rises tenfold half way.
Y = (RNG.random(COUNT) < np.repeat([0.003, 0.03], COUNT // 2)).astype(int)
X = RNG.normal(size=(COUNT, 3)) + 1.5 * Y[:, None]


def check(batch, method):
    assert batch.y.sum() == Y.sum()
    if method in BY_CHANCE:
        assert batch.weight[batch.y == 0].sum() == pytest.approx((Y == 0).sum(), rel=0.15)
        assert np.isfinite(batch.log_odds_shift).all()


@pytest.mark.parametrize("method", METHODS)
def test_keep_is_a_share_whatever_the_labels_do(method):
    sampler = build_sampler(method, keep="5%", seed=1)
    batch = sampler.resample_many(X, Y)
    check(batch, method)
    halves = np.bincount(batch.index[batch.y == 0] // (COUNT // 2))
    np.testing.assert_allclose(halves, 0.05 * COUNT / 2, rtol=0.2)
    _, y = sampler.fit_resample(X, Y)
    assert (y == 0).sum() == int(0.05 * (Y == 0).sum())
    check(sampler.batch_, method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [3000, 30_000])
def test_size_is_met(method, size):
    sampler = build_sampler(method, size=size, seed=1)
    assert len(sampler.fit_resample(X, Y)[1]) == size
    check(sampler.batch_, method)
    sampler.trust_sizes({0: int((Y == 0).sum()), 1: int(Y.sum())})
    first = sampler.resample_many(X[:9000], Y[:9000])
    batch = storage.loads(storage.dumps(sampler)).resample_many(X[9000:], Y[9000:]).after(first)
    assert 0.99 * size <= len(batch) <= size
    check(batch, method)


def test_the_ends_of_size():
    minority = int(Y.sum())
    assert len(sr.RandomUnderSampler(size=10**6).fit_resample(X, Y)[1]) == COUNT
    assert sr.SoftNearMiss(size=minority).fit_resample(X, Y)[1].tolist() == [1] * minority
    with pytest.raises(sr.SettingsError, match=f"minority alone has {minority}"):
        sr.SoftNearMiss(size=minority - 1).fit_resample(X, Y)


def test_several_majority_classes():
    y = np.repeat(["big", "middle", "small", "fraud"], [5000, 3000, 100, 50])
    rows = np.zeros((len(y), 1))

    def sizes(**budget):
        kept = sr.RandomUnderSampler(minority="fraud", **budget).fit_resample(rows, y)[1].tolist()
        return [kept.count(label) for label in ("big", "middle", "small", "fraud")]

    assert sizes(keep=0.1) == [500, 300, 10, 50]
    assert sizes(size=860) == [500, 300, 10, 50]


def test_a_stream_cannot_have_a_size():
    with pytest.raises(sr.SettingsError, match="finished input"):
        sr.RandomUnderSampler(size=100).resample_one({}, 0)
    with pytest.raises(sr.SettingsError, match="finished input"):
        (sr.TomekLinks() | sr.RandomUnderSampler(size=100)).resample_many(X, Y)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": 0.1, "majority_per_minority": 5}, "exclude each other"),
        ({"keep": 0.1, "size": 5}, "exclude each other"),
        ({"keep": 0}, "greater than 0"),
        ({"keep": 2}, "less than or equal to 1"),
        ({"keep": "many%"}, "keep="),
        ({"size": 2.5}, "size="),
    ],
)
def test_bad_budgets(options, cause):
    with pytest.raises(sr.SettingsError, match=cause):
        sr.SoftNearMiss(**options)


def test_a_new_budget_displaces_the_old():
    sampler = sr.SoftNearMiss(majority_per_minority=3, seed=1).clone({"keep": 0.1})
    assert repr(sampler) == repr(sampler.clone()) == "SoftNearMiss(seed=1, keep=0.1)"
    assert repr(sampler.set_params(size=9)) == "SoftNearMiss(seed=1, size=9)"
    assert sampler.set_params(size=None).majority_per_minority == 5
    chain = build_sampler("random|smote", keep=0.1, majority_per_minority=2)
    assert repr(chain) == "RandomUnderSampler(keep=0.1) | SMOTE(majority_per_minority=2.0)"
