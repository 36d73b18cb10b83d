"""How values are read, which fields count, and the options that name fields."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_resample as sr
from stream_resample import storage

from .streams import MEASURING, blobs, each, one_by_one, records, run, transactions, verdicts

CONTAINERS = [list, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist]


def uses(sampler, offline=False):
    return {name: f.use for name, f in (sampler.fields_ if offline else sampler.fields).items()}


def untidy(x, row):
    """The same values, nested and as text."""
    missing = ["N/A", "", "null", " ? ", "None"][row % 5]
    return {
        "id": x["id"],
        "tx": {"amount": repr(x["amount"]), "basket": {"items": f" {x['items']}"}},
        "score": missing if x["score"] is None else repr(x["score"]),
        "online": str(x["online"]),
        "card": {"country": x["country"] + " " * (row % 2)},
    }


@each(MEASURING)
@pytest.mark.parametrize("container", [*CONTAINERS, None])
def test_nested_fields_and_text_give_the_tidy_verdicts(new, container):
    events, labels = transactions(500)
    tidy = [{k: v for k, v in x.items() if k not in ("at", "note")} for x in events]
    given = [untidy(x, row) for row, x in enumerate(events)]
    before, sampler = copy.deepcopy(given), new(window=200)
    if container:
        samples = run(sampler, container(given), labels)
    else:
        samples = one_by_one(sampler, given, labels)
    expected = run(new(window=200), tidy, labels)
    assert verdicts(samples) == verdicts(expected)
    assert given == before
    for sample, clean in zip(samples, expected, strict=True):
        x = sample.x
        assert sample.synthetic or x == given[sample.index]
        assert float(x["tx"]["amount"]) == clean.x["amount"]
        assert int(x["tx"]["basket"]["items"]) == clean.x["items"]
        assert x["card"]["country"].strip() == clean.x["country"]
        assert x["online"] == str(clean.x["online"])


@pytest.mark.parametrize("container", [list, pd.DataFrame])
@pytest.mark.parametrize("numeric_at_first", [1, 700])
def test_many_values_settle_a_fields_type(container, numeric_at_first):
    generator = np.random.default_rng(0)
    X, y = blobs(3000)
    events = [
        {
            "amount": "pending" if i == 0 else a,
            "age": "unknown" if i % 6 == 5 else int(40 + 10 * b),
            "postcode": 1010 + i % 4 if i < numeric_at_first or i % 2 else f"N{i % 9} 9GU",
            "zip": f"{generator.integers(1, 12):05}",
            "day": "2024-01-02" if i else 5,
        }
        for i, (a, b) in enumerate(X[:, :2].tolist())
    ]
    sampler = sr.TomekLinks(window=1000)
    sampler.resample_many(container(events), y)
    assert sampler.counts[0].seen + sampler.counts[1].seen == 3000
    assert uses(sampler) == {
        "amount": "number",
        "age": "number",
        "postcode": "category",
        "zip": "category",
        "day": "unused",
    }


@pytest.mark.parametrize("container", [list, pd.DataFrame])
@pytest.mark.parametrize("cut", [0, 10, 64, 90])
def test_text_in_a_measurement_is_a_bad_event_wherever_the_chunk_ends(container, cut):
    events = [{"a": a} for a in blobs(100)[0][:, 0].tolist()]
    events[95]["a"] = "twelve"
    sampler = sr.TomekLinks()
    sampler.resample_many(container(events[:cut]), [0] * cut)
    sampler = storage.loads(storage.dumps(sampler))
    with pytest.raises(sr.BadEventError, match=f"row {95 - cut}, field 'a': 'twelve'"):
        sampler.resample_many(container(events[cut:]), [0] * (100 - cut))


def with_ids(count=20_000, rate=0.02):
    generator = np.random.default_rng(0)
    X, y = blobs(count, (1 - rate, rate), gap=0.5)

    def some(few, many, share=1.0):
        is_few = (y == 1) & (generator.random(count) < share)
        return np.where(
            is_few, generator.integers(0, few, count), generator.integers(0, many, count)
        )

    telling = {
        "account_age": some(60, 3650),
        "shop": np.char.add("s", some(5, 300).astype(str)),
        "merchant": np.char.add("m", some(40, 5000, 0.6).astype(str)),
        "terminal": some(30, 8000, 0.5) * 7919 % 8000,
        "device": np.where(y & (generator.random(count) < 0.6), None, np.arange(count) * 31 % 9973),
    }
    idle = {
        "row": np.arange(count),
        "clock": np.cumsum(generator.exponential(size=count)),
        "customer": generator.integers(0, 10**6, count),
        "token": np.char.add("t", generator.permutation(count).astype(str)),
    }
    return pd.DataFrame({"a": X[:, 0], **telling, **idle}), y, [*idle]


@each(["soft-nearmiss", "enn", "smote", "smote-tomek"])
def test_a_field_that_tells_the_classes_apart_is_never_an_id(new):
    frame, y, idle = with_ids()
    sampler = new(window=3000)
    sampler.resample_many(frame, y)
    sampler.fit_resample(frame[:8000], y[:8000])
    for found in (uses(sampler), uses(sampler, offline=True)):
        assert [name for name, use in found.items() if use == "unused"] == idle
        assert (found["account_age"], found["merchant"]) == ("number", "category")


@each(["soft-nearmiss", "enn", "smote"])
@pytest.mark.parametrize("direction", [1, -1])
def test_ids_and_clocks_stay_out_of_a_table_sorted_by_label(new, direction):
    frame, y, idle = with_ids(6000, 0.15)
    order = np.argsort(direction * y, kind="stable")
    sampler = new()
    sampler.fit_resample(frame.iloc[order].assign(numbered_after=np.arange(6000)), y[order])
    unused = [name for name, use in uses(sampler, offline=True).items() if use == "unused"]
    assert unused == [*idle, "numbered_after"]


def test_ids_that_smote_copies_do_not_seem_to_tell_the_classes_apart():
    frame, y, _ = with_ids(8000)
    kept = [
        sr.SMOTEENN(seed=0, window=2000).resample_many(frame[names], y).index[-3000:].tolist()
        for names in (["a"], ["a", "token"])
    ]
    assert len(set(kept[0]) ^ set(kept[1])) < 10


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("field", ["merchant", "gap"])
def test_thousands_of_categories_and_missing_values_raise_the_score(field, offline):
    generator = np.random.default_rng(0)
    merchants = generator.integers(0, 4000, 120_000)
    is_risky = merchants % 40 == 0
    y = generator.random(len(merchants)) < np.where(is_risky, 0.3, 0.003)
    frame = pd.DataFrame(generator.normal(size=(len(y), 3)))
    frame[field] = (
        np.char.add("m", merchants.astype(str))
        if field == "merchant"
        else np.where(is_risky, np.nan, generator.normal(size=len(y)))
    )
    sampler = sr.SoftNearMiss(seed=0)
    batch = sampler.fit_resample(frame, y) and sampler.batch_ if offline else None
    batch = batch or sampler.resample_many(frame, y)
    kept = batch.index[~batch.y & (batch.index > 40_000)]
    assert is_risky[kept].mean() > 8 * is_risky[~y].mean()
    assert batch.weight[~batch.y].sum() == pytest.approx(np.sum(~y), rel=0.1)


def test_a_field_named_categorical_is_used():
    events, labels = transactions(2000)
    sampler = sr.TomekLinks(categorical=["id", "note"])
    sampler.resample_many(events, labels)
    assert (uses(sampler)["id"], uses(sampler)["note"]) == ("category", "category")


def leaky():
    X, y = blobs(300)
    return [{"a": a, "review": {"leak": t, "by": "x"}} for a, t in zip(X[:, 0], y, strict=True)], y


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("options", "used"),
    [
        ({"ignore": "review"}, ["a"]),
        ({"ignore": " Review.LEAK"}, ["a", "review.by"]),
        ({"features": "review"}, ["review.by", "review.leak"]),
        ({"features": ["A", "review"], "ignore": "review.leak"}, ["a", "review.by"]),
    ],
)
def test_field_options_are_obeyed(container, options, used):
    events, y = leaky()
    sampler = sr.TomekLinks(**options)
    sampler.resample_many(container(events), y)
    assert sorted(name for name, use in uses(sampler).items() if use != "unused") == used


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("call", ["resample_many", "fit_resample"])
@pytest.mark.parametrize(
    "options",
    [
        {"ignore": "review.leek"},
        {"ignore": [1]},
        {"ignore": [False, True]},
        {"categorical": "reviews.by"},
        {"features": ["a", "review.lek"]},
    ],
)
def test_a_name_that_means_no_field_is_refused(container, call, options):
    events, y = leaky()
    sampler = sr.TomekLinks(**options)
    with pytest.raises(sr.SettingsError, match=f"{next(iter(options))} names .* is no field"):
        getattr(sampler, call)(container(events), y)
    assert sampler.is_fresh


def test_a_named_field_may_be_rare_among_single_events():
    X, y = blobs(300)
    events = [{f"v{j + 10}": v for j, v in x.items()} for x in records(X)]
    events[200] |= {"v1": 1, "refund": 2}
    sampler = sr.TomekLinks(ignore=["v1", "refund"])
    one_by_one(sampler, events, y)
    assert [name for name, use in uses(sampler).items() if use == "unused"] == ["v1", "refund"]
