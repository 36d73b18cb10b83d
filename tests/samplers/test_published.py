"""`fit_resample` against imbalanced-learn."""

import collections

import numpy as np
import pytest
from imblearn import over_sampling, under_sampling
from sklearn.datasets import make_classification

import stream_resample as sr

from .streams import OVER, UNDER_TO_A_MIX, blobs, each, make

DETERMINISTIC = [
    ("TomekLinks", {}),
    ("EditedNearestNeighbours", {}),
    ("EditedNearestNeighbours", {"kind_sel": "mode"}),
    ("EditedNearestNeighbours", {"kind_sel": "mode", "n_neighbors": 4}),
    ("NearMiss", {"version": 1}),
    ("NearMiss", {"version": 2, "n_neighbors": 4}),
    ("NearMiss", {"version": 3}),
    ("NearMiss", {"version": 3, "n_neighbors_ver3": 1}),
    ("RepeatedEditedNearestNeighbours", {}),
    ("RepeatedEditedNearestNeighbours", {"max_iter": 2, "kind_sel": "mode"}),
    ("AllKNN", {}),
    ("AllKNN", {"n_neighbors": 5}),
    ("NeighbourhoodCleaningRule", {}),
    ("NeighbourhoodCleaningRule", {"n_neighbors": 4, "threshold_cleaning": 3}),
]


@pytest.mark.filterwarnings("ignore:The number of the samples")
@pytest.mark.parametrize(("name", "options"), DETERMINISTIC)
@pytest.mark.parametrize("shares", [(0.93, 0.07), (0.35, 0.65), (0.25, 0.1, 0.65)])
def test_keeps_the_same_rows(name, options, shares):
    X, y = blobs(900, shares, seed=len(options))
    X[:, 3] = np.sort(X[:, 3])  # on a stream this would be left out as a clock
    theirs = getattr(under_sampling, name)(**options)
    theirs.fit_resample(X, y)
    rows = np.sort(theirs.sample_indices_)
    named = {"minority": np.bincount(y).argmin()} if len(shares) > 2 else {}
    X2, y2 = getattr(sr, name)(scale=False, window=5, **named, **options).fit_resample(X, y)
    np.testing.assert_array_equal(X2, X[rows])
    np.testing.assert_array_equal(y2, y[rows])


def test_tomek_can_remove_both_ends():
    X, y = blobs(900)
    theirs = under_sampling.TomekLinks(sampling_strategy="all")
    theirs.fit_resample(X, y)
    ours = sr.TomekLinks(scale=False, remove="both")
    ours.fit_resample(X, y)
    assert ours.batch_.index.tolist() == theirs.sample_indices_.tolist()


@pytest.mark.parametrize(("name", "rows"), [("random", 34), ("tomek", 994), ("enn", 978)])
def test_a_published_example(name, rows):
    X, y = make_classification(
        n_samples=1000,
        n_features=2,
        n_redundant=0,
        n_clusters_per_class=1,
        weights=[0.99],
        class_sep=2,
        random_state=1,
    )
    assert len(make(name, scale=False).fit_resample(X, y)[0]) == rows


def three_classes():
    return blobs(260)[0], np.random.default_rng(0).permutation([0] * 200 + [1] * 50 + [2] * 10)


@each(UNDER_TO_A_MIX)
def test_under_sampling_counts_are_exact(new):
    sampler = new(majority_per_minority=10, minority=2)
    assert collections.Counter(sampler.fit_resample(*three_classes())[1]) == {0: 100, 1: 50, 2: 10}
    assert len(set(sampler.batch_.index)) == 160


@each(OVER)
def test_over_sampling_counts_are_exact(new):
    X, y = three_classes()
    expected = collections.Counter(over_sampling.SMOTE().fit_resample(X, y)[1])
    assert collections.Counter(new().fit_resample(X, y)[1]) == expected
    got = new(majority_per_minority=5).fit_resample(X, y)[1]
    assert collections.Counter(got) == {0: 200, 1: 50, 2: 40}


def test_the_condensed_store_classifies_every_row():
    X, y = blobs(600, gap=2)
    X2, y2 = sr.CondensedNearestNeighbour(scale=False, seed=0).fit_resample(X, y)
    nearest = ((X[:, None] - X2) ** 2).sum(axis=2).argmin(axis=1)
    assert (y2[nearest] == y).all()
    assert len(y2) < 300


def test_a_mistyped_minority_is_refused():
    with pytest.raises(sr.SettingsError, match="did you mean 'fraud'"):
        sr.TomekLinks(minority="froud").fit_resample([[0], [1]], ["fraud", "fine"])
