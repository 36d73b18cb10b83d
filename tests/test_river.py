import pickle

import numpy as np
import pandas as pd
import pytest
from river import (
    base,
    checks,
    compose,
    ensemble,
    evaluate,
    forest,
    linear_model,
    metrics,
    naive_bayes,
    neighbors,
    preprocessing,
    tree,
)

import stream_resample as sr
from stream_resample import ResampledClassifier

from .samplers.streams import VARIANTS, blobs, each, make, records, run


class Recorder(base.Classifier):
    """Scores every event with the class shares of what it has learned."""

    def __init__(self):
        self.learned, self.totals = [], {}

    def learn_one(self, x, y, w=1.0):
        self.learned.append((x, y, w))
        self.totals[y] = self.totals.get(y, 0) + w

    def predict_proba_one(self, x):
        return {y: total / sum(self.totals.values()) for y, total in self.totals.items()}


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def replay(model, X, y, start):
    """Test, then train. Returns the scores of each class from `start` on."""
    scores = []
    for index, (x, label) in enumerate(zip(records(X), y.tolist(), strict=True)):
        if index >= start:
            probabilities = model.predict_proba_one(x)
            scores.append([probabilities.get(c, 0) for c in range(y.max() + 1)])
        model.learn_one(x, label)
    return np.array(scores)


@pytest.mark.parametrize("name", ["soft-nearmiss", "random", "enn", "smote-enn"])
@pytest.mark.parametrize(
    "classifier", [linear_model.LogisticRegression, tree.HoeffdingTreeClassifier]
)
def test_rivers_own_checks(name, classifier):
    checks.check_estimator(ResampledClassifier(make(name), classifier()))


@each(list(VARIANTS))
def test_the_classifier_learns_what_the_sampler_emits(new):
    X, y = blobs(600)
    w, labels = np.arange(1.0, 601), [None if i % 50 == 0 else c for i, c in enumerate(y.tolist())]
    expected = [(s.x, s.y, s.base_weight) for s in run(new(lookahead=4), X, labels, w)]
    model = ResampledClassifier(new(lookahead=4), Recorder())
    for x, label, weight in zip(records(X[:300]), labels, w, strict=False):
        model.learn_one(x, label, w=weight)
    model = pickle.loads(pickle.dumps(model))
    model.learn_many(pd.DataFrame(X[300:]), labels[300:], w=pd.Series(w[300:]))
    before = pickle.dumps(model)
    model.predict_proba_one({0: 1.0, "new": "field"})
    assert pickle.dumps(model) == before
    model.flush()
    assert model.classifier.learned == expected
    assert model.sampler.counts.unlabelled == 12


@each([name for name in VARIANTS if name != "chain"])
def test_scores_are_calibrated(new):
    X, y = blobs(16_000, (0.97, 0.03), gap=2)
    scores = replay(ResampledClassifier(new(), logistic()), X, y, 10_000)
    tolerance = 0.2 if isinstance(new(), sr.RandomUnderSampler | sr.SoftNearMiss) else 0.45
    assert scores[:, 1].mean() == pytest.approx(y[10_000:].mean(), rel=tolerance)


def test_without_calibration_scores_are_the_classifiers():
    X, y = blobs(8000, (0.98, 0.02))
    model = ResampledClassifier(sr.RandomUnderSampler(seed=0), Recorder(), calibrate=False)
    assert replay(model, X, y, 7000)[:, 1].mean() > 0.3


@each(["random", "soft-nearmiss"])
def test_calibration_allows_for_a_rate_that_changed(new):
    parts = blobs(15_000, (0.99, 0.01)), blobs(15_000, (0.9, 0.1), seed=1)
    X, y = map(np.concatenate, zip(*parts, strict=True))
    scores = replay(ResampledClassifier(new(window=3000), naive_bayes.GaussianNB()), X, y, 22_000)
    assert scores[:, 1].mean() == pytest.approx(0.1, rel=0.2)


@each(["random", "soft-nearmiss", "smote"])
def test_several_classes(new):
    shares = (0.65, 0.3, 0.04, 0.01)
    X, y = blobs(20_000, shares, gap=2)
    model = ResampledClassifier(new(), linear_model.SoftmaxRegression())
    assert replay(model, X, y, 12_000).mean(axis=0) == pytest.approx(
        np.bincount(y[12_000:]) / 8000, rel=0.15, abs=0.005
    )
    for x in records(X[:200]):
        probabilities = model.predict_proba_one(x)
        assert probabilities[model.predict_one(x)] == max(probabilities.values())


def test_in_a_pipeline_with_delayed_labels():
    X, y = blobs(6000, gap=3)
    model = preprocessing.StandardScaler() | ResampledClassifier(
        sr.SoftNearMiss(majority_per_minority=1, seed=0), linear_model.LogisticRegression()
    )
    stream = zip(records(X), y.astype(bool).tolist(), strict=True)
    assert evaluate.progressive_val_score(stream, model, metrics.F1(), delay=200).get() > 0.7


def test_a_bad_chunk_teaches_nothing():
    model = ResampledClassifier(sr.TomekLinks(), Recorder())
    before = pickle.dumps(model)
    with pytest.raises(sr.BadEventError, match="row 99, field 'a'"):
        model.learn_many([{"a": n / 8} for n in range(99)] + [{"a": "one"}], [0, 1] * 50)
    with pytest.raises(sr.BadEventError, match="label"):
        model.learn_one({"a": 1}, [0])
    assert pickle.dumps(model) == before


def test_minus_one_is_calibrated_as_zero_is():
    X, y = blobs(4000, (0.97, 0.03), gap=2)
    models = [ResampledClassifier(sr.RandomUnderSampler(seed=0), logistic()) for _ in range(2)]
    for model, labels in zip(models, (y, 2 * y - 1), strict=True):
        model.learn_many(X, labels)
    np.testing.assert_array_equal(*(model.predict_proba_many(X)[True] for model in models))


@pytest.mark.parametrize("label", ["frod", 2])
def test_a_binary_model_refuses_a_third_label(label):
    model = ResampledClassifier(sr.RandomUnderSampler(seed=0), logistic())
    model.learn_many(*blobs(200))
    before = pickle.dumps(model)
    with pytest.raises(sr.BadEventError, match="takes the labels 0 and 1"):
        model.learn_one({0: 1.0}, label)
    with pytest.raises(sr.BadEventError, match="takes the labels 0 and 1"):
        model.learn_many([{0: 1.0}] * 2, [1, label])
    assert pickle.dumps(model) == before


@each(["random", "random-over"])
def test_text_that_the_classifier_cannot_take_is_named(new):
    model = ResampledClassifier(new(), linear_model.LogisticRegression())
    model.learn_many([{"shop": 1.0}] * 2000, blobs(2000)[1])
    for call in (model.predict_proba_one, *[lambda x: model.learn_one(x, 1)] * 3):
        with pytest.raises(sr.ResampleError, match=r"\['shop'\] are not numbers"):
            call({"shop": "web"})


def test_a_classifier_with_no_probabilities_still_predicts():
    class Stubborn(base.Classifier):
        def learn_one(self, x, y):
            self.label = y

        def predict_one(self, x):
            return self.label

    model = ResampledClassifier(sr.RandomUnderSampler(), Stubborn())
    model.learn_one({}, "a")
    assert model.predict_one({}) == "a"


@pytest.mark.parametrize(
    "classifier",
    [
        logistic(),
        tree.HoeffdingTreeClassifier(),
        naive_bayes.GaussianNB(),
        neighbors.KNNClassifier(engine=neighbors.LazySearch(50)),
        forest.ARFClassifier(n_models=2, seed=0),
        forest.AMFClassifier(n_estimators=2, seed=0),
        ensemble.SRPClassifier(n_models=2, seed=0),
        ensemble.BaggingClassifier(linear_model.LogisticRegression(), n_models=2, seed=0),
        ensemble.BaggingClassifier(naive_bayes.GaussianNB(), n_models=2, seed=0),
        ensemble.ADWINBaggingClassifier(linear_model.LogisticRegression(), n_models=2, seed=0),
        ensemble.AdaBoostClassifier(linear_model.LogisticRegression(), n_models=2, seed=0),
        ensemble.LeveragingBaggingClassifier(linear_model.LogisticRegression(), n_models=2, seed=0),
        ensemble.VotingClassifier(
            [linear_model.LogisticRegression(), tree.HoeffdingTreeClassifier()]
        ),
        compose.Select(0) | naive_bayes.GaussianNB(),
    ],
    ids=str,
)
def test_weights_are_refused_exactly_where_river_would_lose_them(classifier):
    X, y = blobs(80, (0.5, 0.5))

    def scores(weight):
        model = classifier.clone()
        for x, label in zip(records(X), y.astype(bool).tolist(), strict=True):
            model.learn_one(x, label, w=weight if label else 1.0)
        return [model.predict_proba_one(x) for x in records(X)]

    try:
        honours_weights = scores(1.0) != scores(20.0)
    except TypeError:
        honours_weights = False
    if honours_weights:
        ResampledClassifier(sr.ClassWeights(), classifier)
        return
    with pytest.raises(sr.SettingsError, match="weights"):
        ResampledClassifier(sr.TomekLinks() | sr.ClassWeights(), classifier)
    with pytest.raises(sr.SettingsError, match="weights"):
        ResampledClassifier(sr.TomekLinks(), classifier).learn_one({0: 1.0}, True, w=2)
