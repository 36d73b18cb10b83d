"""`GuidedUnderSampler`, on events whose true odds are known."""

import importlib.util

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import stream_resample as sr
from stream_resample import storage

COUNT = 60_000
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(COUNT, 3)), columns=list("abc"))
X["shop"] = RNG.choice(["kiosk", "web", "fuel", None], COUNT)
LOG_ODDS = (2.5 * X.a + 2 * (X.shop == "web") - 8.5).to_numpy()
Y = (RNG.random(COUNT) < expit(LOG_ODDS)).astype(int)
# The majority events that a model can learn most from.
HARD = (Y == 0) & (np.quantile(LOG_ODDS, 0.99) < LOG_ODDS)


def sample(score=None, offline=False, **options):
    sampler = sr.GuidedUnderSampler(score=None if score is None else "s", seed=1, **options)
    events = X if score is None else X.assign(s=score)
    if offline:
        sampler.fit_resample(events, Y)
        return sampler.batch_
    return sampler.resample_many(events, Y)


def effective_share(batch):
    """Kish's effective size of the later majority rows, over their number. 1 if uniform."""
    weight = batch.weight[(Y[batch.index] == 0) & (batch.index > COUNT // 3)]
    return weight.sum() ** 2 / (weight**2).sum() / len(weight)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("score", [None, LOG_ODDS, -LOG_ODDS], ids=["pilot", "score", "backwards"])
def test_keeps_the_hard_events_with_known_probabilities(score, offline):
    batch = sample(score, offline)
    majority = Y[batch.index] == 0
    assert (~majority).sum() == Y.sum()
    assert majority.sum() / Y.sum() == pytest.approx(5, rel=0.1)
    assert HARD[batch.index].sum() > 0.8 * HARD.sum()  # uniform sampling keeps 4% of them
    assert batch.weight[majority].sum() == pytest.approx((Y == 0).sum(), rel=0.15)
    assert batch.keep_probability.min() > 0.02 * majority.sum() / COUNT
    # Taking the shift off is right if adding it to the true odds explains the sample.
    expected = expit(LOG_ODDS[batch.index] + batch.log_odds_shift).sum()
    assert expected == pytest.approx(Y.sum(), rel=0.1)


def test_only_the_order_of_a_score_matters():
    first = sample(LOG_ODDS)
    for rescaled in (expit(LOG_ODDS), 1e6 * LOG_ODDS + 3, np.exp(LOG_ODDS), LOG_ODDS.astype(str)):
        batch = sample(rescaled)
        np.testing.assert_array_equal(batch.index, first.index)
        np.testing.assert_array_equal(batch.log_odds_shift, first.log_odds_shift)


@pytest.mark.parametrize(
    "score",
    [X.b, 0.5, np.nan, "broken", np.where(X.c > 0, X.b, np.nan), np.arange(COUNT)],
    ids=["stale", "constant", "missing", "text", "half missing", "rising"],
)
def test_a_useless_score_is_nearly_uniform(score):
    batch = sample(score)
    assert (Y[batch.index] == 0).sum() / Y.sum() == pytest.approx(5, rel=0.15)
    assert effective_share(batch) > 0.85


def test_a_score_of_few_values():
    batch = sample((np.quantile(LOG_ODDS, 0.98) < LOG_ODDS).astype(int))
    assert HARD[batch.index].sum() > 0.8 * HARD.sum()


@pytest.mark.parametrize("method", ["guided", "guided|tomek", "tomek|guided"])
def test_a_score_by_any_route(method):
    from stream_resample.methods import build_sampler

    events, y = X.assign(**{"model.risk": LOG_ODDS})[:6000], Y[:6000]
    options = {"score": "model.risk", "ignore": "model", "seed": 1}
    whole = build_sampler(method, **options).resample_many(events, y)
    sampler, indexes = build_sampler(method, **options), []
    for row, (x, label) in enumerate(zip(events.to_dict("records"), y, strict=True)):
        x["model"] = {"risk": x.pop("model.risk")}
        indexes += [s.index for s in sampler.resample_one(x, label)]
        if row % 2500 == 0:
            sampler = storage.loads(storage.dumps(sampler))
    assert indexes == whole.index.tolist()


def test_an_events_own_label_does_not_decide_its_shift():
    kept = sample(keep=0.05)
    row = int(kept.index[Y[kept.index] == 0][-1])
    flipped = Y.copy()
    flipped[row] = 1
    other = sr.GuidedUnderSampler(keep=0.05, seed=1).resample_many(X, flipped)
    assert other.log_odds_shift[other.index == row] == kept.log_odds_shift[kept.index == row]


def test_a_mistyped_score_is_refused_and_nothing_is_lost():
    sampler = sr.GuidedUnderSampler(score="risc")
    with pytest.raises(sr.SettingsError, match="did you mean 'risk'"):
        sampler.resample_many(X.assign(risk=1), Y)
    with pytest.raises(sr.SettingsError, match="did you mean 'risk'"):
        sampler.resample_one({"risk": 1}, 0)
    assert sampler.resample_one({"risc": 1}, 1)[0].index == 0


def test_only_the_pilot_needs_lightgbm(monkeypatch):
    monkeypatch.setitem(importlib.sys.modules, "lightgbm", None)
    with pytest.raises(sr.SettingsError, match=r"stream-resample\[lightgbm\]"):
        sr.GuidedUnderSampler()
    assert len(sample(LOG_ODDS)) < COUNT / 10
