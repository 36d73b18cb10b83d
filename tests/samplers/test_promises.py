"""The promises that every sampler keeps."""

import copy
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from stream_resample import BadEventError, storage

from .streams import (
    MEASURING,
    OVER,
    UNDER_TO_A_MIX,
    VARIANTS,
    blobs,
    each,
    one_by_one,
    real_indexes,
    records,
    run,
    transactions,
    verdicts,
)

every_sampler = each(list(VARIANTS))
FRAMES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.Table.from_pylist}
SMALL = {"window": 300, "minority_window": 20}


def cuts(count, seed):
    points = np.sort(np.random.default_rng(seed).integers(0, count, 12)).tolist()
    return list(zip([0, *points], [*points, count], strict=True))


def without_missing(x):
    return {name: value for name, value in x.items() if not pd.isna(value)}


@every_sampler
@pytest.mark.parametrize("lookahead", [0, 9])
def test_one_stream_one_answer(new, lookahead):
    """Whatever the chunks and containers, and with saves and pickles in between."""
    events, labels = transactions(1300)
    whole = new(lookahead=lookahead, **SMALL)
    expected = [*one_by_one(whole, events, labels), *whole.flush()]

    sampler, got = new(lookahead=lookahead, **SMALL), []
    ways = [list, *FRAMES.values(), None]
    for number, (start, stop) in enumerate(cuts(len(events), lookahead)):
        container, X, y = ways[number % 5], events[start:stop], labels[start:stop]
        got += sampler.resample_many(container(X), y) if container else one_by_one(sampler, X, y)
        if number % 3 == 0:
            sampler = storage.loads(storage.dumps(sampler))
        elif number % 3 == 1:
            sampler = pickle.loads(pickle.dumps(sampler))
    got += sampler.flush()

    assert verdicts(got) == verdicts(expected)
    assert [without_missing(s.x) for s in got] == [without_missing(s.x) for s in expected]
    assert sampler.counts == whole.counts


@every_sampler
def test_names_and_order_of_fields_do_not_matter(new):
    X, y = blobs(1500, shares=(0.6, 0.32, 0.08))
    generator = np.random.default_rng(0)
    shuffled = [{f"f{3 - j}": row[j] for j in generator.permutation(4)} for row in X.tolist()]
    assert verdicts(run(new(**SMALL), X, y)) == verdicts(run(new(**SMALL), shuffled, y))


@every_sampler
@pytest.mark.parametrize("container", [*FRAMES, "numpy"])
def test_containers_and_types_come_back(new, container):
    X, y = blobs(400)
    if container == "numpy":
        X, y = X.astype(np.float32), y.astype(np.int8)
    else:
        X = FRAMES[container](transactions(400)[0])
        y = {"pandas": pd.Series, "polars": pl.Series, "arrow": lambda v: pa.chunked_array([v])}[
            container
        ](y)
    sampler = new(lookahead=5)
    batches = [sampler.resample_many(X[:250], y[:250]), sampler.resample_many(X[250:], y[250:])]
    batches.append(storage.loads(storage.dumps(sampler)).flush())
    sampler.fit_resample(X, y)

    def types(table):
        return type(table), str(
            next(
                getattr(table, a)
                for a in ("schema", "dtypes", "dtype", "type")
                if hasattr(table, a)
            )
        )

    for batch in (*batches, sampler.batch_):
        assert (types(batch.X), types(batch.y)) == (types(X), types(y))
        assert len(batch.X) == len(batch.y) == len(batch.weight) == len(batch)


@every_sampler
def test_events_come_out_as_they_went_in(new):
    events, labels = transactions(800)
    given, sampler, samples = copy.deepcopy(events), new(lookahead=3), []
    for index, (x, y) in enumerate(zip(given, labels, strict=True)):
        samples += copy.deepcopy(sampler.resample_one(x, y, w=index + 1))
        assert x == events[index]
        x["amount"] = -1  # the caller reuses its dict
    for sample in [*samples, *sampler.flush()]:
        assert sample.y is labels[sample.index]
        assert sample.x["id"] == events[sample.index]["id"]
        assert sample.x["amount"] > 0
        assert sample.synthetic or sample.x == events[sample.index]
        assert sample.weight == sample.base_weight / sample.keep_probability
        if not (sample.y and "Weights" in repr(sampler)):
            assert sample.base_weight == sample.index + 1


@every_sampler
def test_counts_add_up_and_unlabelled_events_are_skipped(new):
    X, y = blobs(900)
    labels = [
        [None, math.nan, "?"][i // 10 % 3] if i % 10 == 0 else int(c) for i, c in enumerate(y)
    ]
    sampler = new(lookahead=20, unlabelled="?")
    samples = list(sampler.resample_many(X, labels))
    assert sampler.counts.unlabelled == 90
    assert sum(counts.pending for counts in sampler.counts.values()) >= 20
    for flushed in (False, True):
        for label, counts in sampler.counts.items():
            emitted = [s for s in samples if s.y == label]
            assert counts.seen == labels.count(label)
            assert counts.kept == len(real_indexes(emitted))
            assert counts.synthetic == len(emitted) - counts.kept
            assert counts.dropped >= 0
            assert not (flushed and counts.pending)
        samples += sampler.flush()
    labelled = [i for i in range(900) if i % 10]
    plain = run(new(lookahead=20), X[labelled], y[labelled])
    assert [s.index for s in samples] == [labelled[s.index] for s in plain]


def awkward_labels():
    usual = blobs(2000, shares=(0.97, 0.03))[1].tolist()
    third = blobs(2500, shares=(0.7, 0.3))[1].tolist()
    return {
        "first fraud comes late": [0] * 5000 + [1] + usual,
        "burst longer than the window": usual[:800] + [1] * 1500 + usual,
        "opens with fraud": [1] * 400 + usual,
        "first frauds are a burst": [0] * 500 + [1] * 100 + usual,
        "typos beside a large minority": third + [2] * 4 + third,
        "early typos beside a large minority": [
            2 if i in (101, 201, 301) else c for i, c in enumerate(third)
        ],
        "burst longer than the history": usual + [1] * 11_000 + usual,
        "one class": [1] * 700,
    }


@every_sampler
@pytest.mark.parametrize("case", awkward_labels())
def test_no_real_minority_event_is_dropped(new, case):
    y = np.array(awkward_labels()[case])
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    kept = real_indexes(run(new(**SMALL), X, y))
    assert [i for i in kept if y[i]] == np.flatnonzero(y).tolist()


def mix(samples, start, stop):
    """Majority weight for each unit of minority weight, between two real events."""
    weights, position = [0.0, 0.0], 0
    for sample in samples:
        position = position if sample.synthetic else sample.index
        if start <= position < stop:
            weights[sample.y != 0] += sample.base_weight
    return weights[0] / weights[1]


@each([*UNDER_TO_A_MIX, *OVER, "class-weights"])
@pytest.mark.parametrize("rates", [(0.01, 0.1), (0.1, 0.01)])
def test_the_mix_follows_the_stream(new, rates):
    before, after = (blobs(16_000, (1 - rate, rate), seed=n) for n, rate in enumerate(rates))
    X, y = map(np.concatenate, zip(before, after, strict=True))
    y[25_000] = 7  # a typo
    samples = run(new(window=3000, majority_per_minority=2, minority_window=30), X, y)
    assert mix(samples, 6000, 16_000) == pytest.approx(2, rel=0.25)
    assert mix(samples, 22_000, 32_000) == pytest.approx(2, rel=0.25)


@each(UNDER_TO_A_MIX)
def test_a_stretch_with_no_fraud_lets_some_events_through(new):
    X, y = blobs(22_000, (0.95, 0.05))
    y[2000:] = 0
    kept = [s for s in run(new(window=1000), X, y) if s.index > 4000]
    assert 10 < len(kept) < 500


@each(UNDER_TO_A_MIX)
def test_duplicates_keep_the_mix(new):
    y = blobs(20_000, (0.97, 0.03))[1]
    samples = run(new(window=2000, majority_per_minority=2), np.ones((len(y), 2)), y)
    assert mix(samples, 4000, 20_000) == pytest.approx(2, rel=0.2)


@every_sampler
def test_state_is_bounded(new):
    sampler, sizes = new(window=200, minority_window=20, lookahead=5), []
    for part in range(4):
        X, y = blobs(3000, seed=part)
        events = [x | {"merchant": f"m{part}{i:05}"} for i, x in enumerate(records(X))]
        one_by_one(sampler, events[:1500], y[:1500])
        sampler.resample_many(events[1500:], y[1500:])
        sizes.append((len(storage.dumps(sampler)), sampler._raw_memory_usage))
    assert np.all(np.array(sizes[-1]) < 1.15 * np.array(sizes[1]))


BAD_ANYWHERE = [
    ({"y": ["fraud"]}, "label"),
    ({"y": math.inf}, "label"),
    ({"w": -1}, "weight"),
    ({"w": math.nan}, "weight"),
    ({"w": "heavy"}, "weight"),
]
BAD_IF_READ = [
    ({"x": {"fresh": 1, "amount": "twelve"}}, "amount"),
    ({"x": {"amount": [1, 2]}, "y": "new label"}, "amount"),
]


def assert_harmless(sampler, change, field):
    events, labels = transactions(320)
    sampler.resample_many(events[:300], labels[:300])
    before = storage.dumps(sampler)
    bad = {"x": events[0], "y": False, "w": 1.0} | change
    with pytest.raises(BadEventError, match=field):
        sampler.resample_one(**bad)
    with pytest.raises(BadEventError, match=f"row 20.*{field}"):
        sampler.resample_many(
            [{"extra": 1} | x for x in events[300:]] + [bad["x"]],
            [None, "other", *labels[302:], bad["y"]],
            [1.0] * 20 + [bad["w"]],
        )
    assert storage.dumps(sampler) == before


@every_sampler
def test_a_bad_label_or_weight_harms_nothing(new):
    for change, field in BAD_ANYWHERE:
        assert_harmless(new(lookahead=2), change, field)


@each(MEASURING)
def test_a_bad_value_harms_nothing(new):
    for change, field in BAD_IF_READ:
        assert_harmless(new(lookahead=2), change, field)


@every_sampler
def test_label_types_keep_the_same_rows(new):
    X, y = blobs(700)
    expected = real_indexes(run(new(), X, y))
    for labels in (
        (2 * y - 1).tolist(),
        y.astype(bool),
        list(y.astype(bool)),
        np.where(y, "true", "false"),
        pd.Series(y, dtype="Int64"),
        pd.Series(y, dtype="boolean"),
        pd.Series(np.where(y, "1", "0"), dtype="category"),
    ):
        batch = new().resample_many(X, labels)
        assert real_indexes(batch) == expected
        assert type(batch.y) is type(labels)
        assert getattr(batch.y, "dtype", None) == getattr(labels, "dtype", None)
        assert list(batch.y) == [labels[i] for i in batch.index]


@every_sampler
def test_every_way_of_being_missing_is_the_same(new):
    X, y = blobs(600)
    gaps = np.random.default_rng(1).random(X.shape) < 0.2
    absent = [{j: v for j, v in x.items() if not gaps[i, j]} for i, x in enumerate(records(X))]
    expected = verdicts(run(new(), absent, y))
    for missing in (None, math.nan, math.inf, -math.inf, pd.NA):
        events = [dict.fromkeys(range(4), missing) | x for x in absent]
        assert verdicts(run(new(), events, y)) == expected
    assert verdicts(run(new(), np.where(gaps, math.nan, X), y)) == expected


@every_sampler
def test_empty_input(new):
    sampler = new(lookahead=2)
    assert len(sampler.flush()) == len(sampler.resample_many(np.zeros((0, 3)), [])) == 0
    assert sampler.fit_resample([], []) == ([], [])
    assert sampler.fit_resample([{"a": 1}, {"a": 2}], [0, 0]) == ([{"a": 1}, {"a": 2}], [0, 0])
    assert real_indexes(run(sampler, [{}] * 5, [0] * 5)) == [0, 1, 2, 3, 4]


@every_sampler
def test_fit_resample_and_clone_leave_the_stream_alone(new):
    X, y = blobs(500)
    sampler = new()
    first = verdicts(sampler.resample_many(X, y))
    before = storage.dumps(sampler)
    sampler.fit_resample(X, y)
    assert set(np.flatnonzero(y)) <= set(sampler.batch_.index)
    assert storage.dumps(sampler) == before
    assert verdicts(sampler.clone().resample_many(X, y)) == first
    assert storage.dumps(sampler.clone(include_attributes=True)) == before
