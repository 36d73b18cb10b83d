import html.parser
import random

import pytest
from river import base, compose, linear_model, optim, preprocessing
from sklearn import metrics

from stream_resample import (
    SMOTE,
    RandomUnderSampler,
    ResampledClassifier,
    ResampleError,
    SettingsError,
    compare,
)
from stream_resample.evaluation.models import MODELS, NumericInputs, build_model
from stream_resample.simulator import simulate_transactions

EVENTS = list(simulate_transactions(3_000, fraud_rate=0.05))
NUMERIC = [({k: x[k] for k in ("amount", "payments_last_hour")}, y) for x, y in EVENTS]


def logistic():
    return preprocessing.StandardScaler() | linear_model.LogisticRegression()


def precisions(comparison):
    return [result.values("average_precision") for result in comparison.results.values()]


@pytest.mark.parametrize("delay", [0, 300])
def test_figures_equal_those_of_a_plain_loop(delay):
    comparison = compare(
        iter(NUMERIC), ["smote"], model=logistic(), seeds=[7], label_delay=delay, warm_up=0.5
    )
    sampler = SMOTE(majority_per_minority=5, seed=7)
    models = {"no sampling": logistic(), "smote": ResampledClassifier(sampler, logistic())}
    for name, model in models.items():
        scores = []
        for index, (x, _) in enumerate(NUMERIC):
            scores.append(model.predict_proba_one(x)[True])
            if index >= delay:
                model.learn_one(*NUMERIC[index - delay])
        truth, scores = [y for _, y in NUMERIC[1_500:]], scores[1_500:]
        [run] = comparison.results[name].runs
        assert run.average_precision == pytest.approx(
            metrics.average_precision_score(truth, scores)
        )
        assert run.log_loss == pytest.approx(metrics.log_loss(truth, scores))
        assert run.score_over_rate == pytest.approx(sum(scores) / sum(truth))
    assert run.share_kept == pytest.approx(1 + sampler.counts[True].synthetic / (3_000 - delay))


def test_text_labels_and_unlabelled_events_change_nothing():
    def chain(**options):
        return {"chain": RandomUnderSampler(majority_per_minority=4, **options) | SMOTE()}

    worded = [pair for x, y in EVENTS for pair in [(x, ["ok", "fraud"][y]), (x, "?"), (x, None)]]
    comparison = compare(worded, chain(minority="fraud", unlabelled="?"), seeds=2)
    assert (comparison.minority, comparison.unlabelled) == (("fraud",), 6_000)
    assert precisions(comparison) == precisions(compare(EVENTS, chain(minority=True), seeds=2))
    assert len(set(precisions(comparison)[1])) == 2


def test_methods_given_by_name_get_one_mix():
    results = compare(EVENTS, ["random", "soft-nearmiss", "nearmiss", "enn"], seeds=1).results
    shares = [results[name].mean("share_kept") for name in ("random", "soft-nearmiss", "nearmiss")]
    assert shares == pytest.approx([6 * sum(y for _, y in EVENTS) / len(EVENTS)] * 3, rel=0.15)


def test_a_field_that_looks_like_an_id_reaches_the_model_if_it_tells():
    rng = random.Random(0)
    events = [
        ({"id": i, "shop": rng.randrange(8) * 997 if y else rng.randrange(8000), "n": 1.5}, y)
        for i, (_, y) in enumerate(EVENTS)
    ]
    model = NumericInputs() | linear_model.LogisticRegression(optim.SGD(0.5), intercept_lr=0.1)
    comparison = compare(events, [], model=model, seeds=1)
    assert comparison.unused == ("id",)
    assert precisions(comparison)[0][0] > 0.8


@pytest.mark.parametrize("wild", [99_999_999_999, 1e308, -1e308])
@pytest.mark.parametrize("position", [0, 5, 700])
def test_built_in_models_shrug_off_a_wild_value(wild, position):
    events = list(NUMERIC)
    events[position] = (events[position][0] | {"amount": wild}, events[position][1])
    clean, spoilt = (precisions(compare(each, [], warm_up=0.5))[0][0] for each in (NUMERIC, events))
    assert spoilt == pytest.approx(clean, abs=0.015)


def test_rare_classes_count_together():
    events = [(x, x["channel"] if y else "ok") for x, y in EVENTS]
    comparison = compare(events, ["random"], seeds=1)
    assert set(comparison.minority) == {"shop", "online", "cash machine"}
    assert comparison.scored_minority == sum(y for _, y in EVENTS[600:])


def test_ids_clocks_and_ignored_leaks_do_not_reach_the_model():
    leaky = [(x | {"refunded": y}, y) for x, y in EVENTS]
    assert list(compare(leaky, [], seeds=1).leaks) == ["refunded"]
    comparison = compare(leaky, ["random"], seeds=1, ignore=["refunded"])
    assert (comparison.leaks, comparison.unused) == ({}, ("refunded", "transaction_id", "time"))
    assert precisions(comparison) == precisions(compare(EVENTS, ["random"], seeds=1))


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ([], {}, "two classes are needed"),
        (sorted(EVENTS, key=lambda event: not event[1]), {}, "sorted by label"),
        (EVENTS, {"warm_up": 1}, "warm_up"),
        (EVENTS, {"seeds": 0}, "seeds"),
        (EVENTS, {"label_delay": 3_000}, "label_delay"),
        (EVENTS, {"model": logistic()}, "numbers only"),
        ([({}, n) for n in range(2_000)], {}, "continuous"),
    ],
)
def test_refusals(events, options, message):
    with pytest.raises(ResampleError, match=message):
        compare(events, ["random"], **options)


def test_the_report_is_self_contained_and_users_text_stays_text(tmp_path):
    hostile = '<script src="x">"&</script>'
    events = [(x | {hostile: y}, hostile if y else "ok") for x, y in EVENTS]
    compare(events, {hostile: SMOTE()}, seeds=1).save_report(tmp_path / "r.html", title=hostile)
    tags, attributes, texts = [], set(), []

    class Collector(html.parser.HTMLParser):
        def handle_starttag(self, tag, pairs):
            tags.append(tag)
            attributes.update(name for name, _ in pairs)

        def handle_data(self, data):
            texts.append(data)

    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    Collector().feed(page)
    assert "script" not in tags
    assert not attributes & {"src", "href"}
    assert tags.count("section") == 4
    assert any(text.startswith(f"Likely leak: {hostile}") for text in texts)
    assert "nan" not in page


@pytest.mark.parametrize("name", MODELS)
def test_built_in_models_learn_from_raw_events(name):
    model = build_model(name, seed=1, ignore=["transaction_id", "time"])
    assert build_model(name).clone()._get_params() == build_model(name)._get_params()
    scores = []
    for x, y in EVENTS[:1_500]:
        scores.append(model.predict_proba_one(x | {"tags": [1]}).get(True, 0))
        model.learn_one(x, y)
    assert metrics.roc_auc_score([y for _, y in EVENTS[750:1_500]], scores[750:]) > 0.6


def test_models_by_import_path():
    assert isinstance(build_model(f"{__name__}:logistic"), compose.Pipeline)
    assert isinstance(build_model("river.tree:HoeffdingTreeClassifier"), base.Classifier)
    for path, message in [
        ("no_such_module:x", "cannot load"),
        ("math:pi", "not a river classifier"),
    ]:
        with pytest.raises(SettingsError, match=message):
            build_model(path)


def test_the_simulator_is_seeded_and_drifts():
    assert list(simulate_transactions(500, fraud_rate=0.05)) == EVENTS[:500]
    assert list(simulate_transactions(500, seed=1, fraud_rate=0.05)) != EVENTS[:500]
    labels = [y for _, y in simulate_transactions(20_000, fraud_rate=0.1, drift_period=20_000)]
    assert sum(labels) == pytest.approx(2_000, rel=0.1)
    assert sum(labels[:10_000]) > 1.5 * sum(labels[10_000:])
