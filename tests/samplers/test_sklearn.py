"""Samplers behave as scikit-learn and imbalanced-learn expect."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from imblearn.pipeline import make_pipeline
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import stream_resample as sr
from stream_resample.methods import METHODS, build_sampler

RNG = np.random.default_rng(0)
Y = (RNG.random(2000) < 0.03).astype(int)
X = pd.DataFrame(RNG.normal(size=(2000, 2)) + Y[:, None], columns=["a", "b"])


@pytest.mark.parametrize("method", [*METHODS, "random|smote"])
def test_parameters(method):
    sampler = build_sampler(method, seed=1, ignore=["a"])
    assert clone(sampler).settings == sampler.settings
    assert type(sampler)(**sampler.get_params()).settings == sampler.settings
    assert sampler.set_params(seed=2) is sampler
    assert (sampler.get_params()["seed"], sampler.ignore) == (2, ("a",))
    with pytest.raises(sr.SettingsError, match="use seed"):
        sampler.set_params(random_state=0)
    assert sampler.seed == 2


def test_set_params_starts_afresh():
    sampler = sr.RandomUnderSampler(seed=1)
    sampler.resample_many(X, Y)
    sampler.set_params(keep=1)
    assert [s.index for s in sampler.resample_one({}, 0)] == [0]
    assert len(sampler.resample_many(X, Y)) == len(Y)


def test_a_grid_search_tunes_a_sampler_in_a_pipeline():
    pipeline = make_pipeline(sr.SoftNearMiss(seed=0), LogisticRegression())
    grid = [{"softnearmiss__majority_per_minority": [1, 3]}, {"softnearmiss__keep": [0.9]}]
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2, error_score="raise")
    assert search.fit(X, Y).best_params_ == {"softnearmiss__keep": 0.9}
    assert len(search.predict(X)) == len(X)
    assert "SoftNearMiss" in search._repr_html_()


@pytest.mark.parametrize("labels", [pd.DataFrame({"y": Y}), pl.DataFrame({"y": Y}), Y[:, None]])
def test_labels_in_one_column(labels):
    sampler = sr.RandomUnderSampler(seed=0)
    kept, y = sampler.fit_resample(X, labels)
    assert (type(y), y.shape) == (type(labels), (2 * Y.sum(), 1))
    np.testing.assert_array_equal(np.ravel(y), Y[sampler.sample_indices_])
    pd.testing.assert_frame_equal(kept, X.iloc[sampler.sample_indices_])
    assert sampler.resample_many(X, labels).y.sum() == Y.sum()


@pytest.mark.parametrize("kind", [sr.SMOTE, sr.RandomOverSampler])
@pytest.mark.parametrize("index", [5 * X.index, X.index.astype(str), X.index // 2])
def test_over_sampled_frames_join(kind, index):
    rows, y = kind(seed=0).fit_resample(X.set_axis(index), pd.Series(Y, index, name="y"))
    assert rows.index.is_unique
    assert rows.join(y)["y"].tolist() == y.tolist()
    if index[1] == 5:
        assert rows.index[: len(X)].equals(index)
