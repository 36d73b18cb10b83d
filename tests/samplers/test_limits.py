"""Settings that allocate are checked before they do, and a refusal harms nothing."""

import numpy as np
import pytest

import stream_resample as sr

from .streams import blobs, records, verdicts


@pytest.mark.parametrize(
    "sampler",
    [
        sr.TomekLinks(window=10**7),
        sr.SoftNearMiss(minority_window=10**7),
        sr.NearMiss(minority_window=10**7),
        sr.SMOTE(minority_window=10**7),
        sr.GuidedUnderSampler(lookahead=10**7),
        sr.RandomUnderSampler() | sr.ADASYN(minority_window=10**7),
    ],
    ids=repr,
)
def test_windows_that_would_not_fit(sampler):
    X, y = blobs(50, width=100)
    with pytest.raises(sr.LimitError, match="GiB"):
        sampler.resample_many(X, y)
    with pytest.raises(sr.LimitError, match="GiB"):
        sampler.resample_one(records(X)[0], 0)
    assert sampler.is_fresh


def test_each_class_needs_a_minority_window():
    X, y = blobs(300, width=100)
    sampler = sr.NearMiss(minority_window=100_000)
    sampler.resample_many(X, y)
    with pytest.raises(sr.LimitError, match="minority_window"):
        sampler.resample_many(X, np.arange(300))
    assert len(sampler.resample_many(X, y))


@pytest.mark.parametrize("kind", [sr.SMOTE, sr.RandomOverSampler])
def test_too_many_synthetic_events_at_once(kind):
    X, y = blobs(100_000, width=20)
    sampler = kind(majority_per_minority=0.001, seed=0)
    for call in (sampler.resample_many, sampler.fit_resample):
        with pytest.raises(sr.LimitError, match="majority_per_minority"):
            call(X, y)
    expected = sampler.clone().resample_many(X[:40], y[:40])
    assert verdicts(sampler.resample_many(X[:40], y[:40])) == verdicts(expected)
