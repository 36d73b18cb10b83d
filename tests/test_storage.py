import dataclasses
import datetime as dt
import decimal
import json
import pickle
import uuid
import zoneinfo
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from river import naive_bayes

import stream_resample as sr
from stream_resample import storage
from stream_resample.pipeline.saved import header

from .samplers.streams import blobs, make, records, run, transactions

RELEASED = Path(__file__).parent / "saved"


@pytest.fixture
def saved(tmp_path):
    sampler = sr.SMOTE(lookahead=3, window=50, seed=0)
    sampler.resample_many(*blobs(200))
    sampler.save(tmp_path / "sampler")
    return tmp_path / "sampler"


def test_held_values_come_back_as_given(tmp_path):
    x = {
        "amount": decimal.Decimal("12.50"),
        "card": 2**70,
        "at": dt.datetime(2024, 3, 31, 3, tzinfo=zoneinfo.ZoneInfo("Europe/Berlin")),
        "naive": dt.datetime(2024, 1, 1, 0, 0, 0, 5),
        "others": [dt.date(2024, 1, 2), dt.time(3), dt.timedelta(1, 2), uuid.UUID(int=5), b"\xff"],
        ("a", 1): {1: (2, {3})},
        "numpy": np.float32(1.5),
        "pandas": pd.Timestamp("2024-01-01 00:00:00.000000001"),
        "missing": pd.NA,
        "half a character": "\ud83d",
    }
    sampler = sr.TomekLinks(lookahead=1)
    sampler.resample_one(x, np.int8(1))
    sampler.save(tmp_path / "sampler")
    (sample,) = sr.load(tmp_path / "sampler").flush()
    assert repr((sample.x, sample.y)) == repr((x, np.int8(1)))


def test_any_damage_is_named(saved):
    whole = saved.read_bytes()
    damaged = [b"", whole[:10], whole[:-1], whole + b"\0", pickle.dumps(sr.TomekLinks())]
    for place in [*range(40), *np.random.default_rng(0).integers(len(whole), size=40)]:
        damaged.append(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
    for data in damaged:
        saved.write_bytes(data)
        with pytest.raises(sr.SavedStateError, match=r"sampler: .*(damaged|upgrade)"):
            sr.load(saved)


def test_state_that_does_not_fit_its_settings_is_refused(saved):
    for change in (
        lambda tree: tree["settings"].update(sampler="load"),
        lambda tree: tree["settings"]["options"].update(window=2),
        lambda tree: tree["state"]["stages"][0]["stored"]["events"]["code"].fill(9),
    ):
        _, tree = header.unpack(saved.read_bytes())
        change(tree)
        with pytest.raises(sr.SavedStateError, match="does not fit"):
            storage.loads(header.pack(tree))


def test_what_needs_code_is_refused_and_the_old_file_survives(saved):
    before = saved.read_bytes()
    holding = sr.TomekLinks(lookahead=1)
    holding.resample_one({"range": range(3)}, 0)
    for sampler in (holding, sr.InstanceHardnessThreshold(estimator=naive_bayes.GaussianNB())):
        with pytest.raises(sr.SavedStateError, match="use pickle"):
            sampler.save(saved)
        assert pickle.loads(pickle.dumps(sampler)).counts == sampler.counts
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


def test_originals_are_held_and_saved_with_their_events():
    X, y = blobs(300)
    sampler = sr.TomekLinks(lookahead=7) | sr.SMOTE(lookahead=3, seed=0)
    messages = [[b"key", row] for row in range(300)]
    samples = list(sampler.resample_many(X[:200], y[:200], originals=messages[:200]))
    sampler = storage.loads(storage.dumps(sampler))
    assert (
        [s.original for s in sampler.pending] == [messages[s.index] for s in sampler.pending] != []
    )
    samples += [
        *sampler.resample_many(X[200:], y[200:], originals=messages[200:]),
        *sampler.flush(),
    ]
    assert [s.original for s in samples] == [messages[s.index] for s in samples]


def outcomes(sampler):
    return [dataclasses.astuple(counts) for counts in sampler.counts.values()]


RANKING = ("nearmiss", "nearmiss-2", "nearmiss-3", "instance-hardness", "soft-nearmiss")


@pytest.mark.parametrize("name", json.loads((RELEASED / "format-1/expected.json").read_text()))
def test_format_1_opens_whole(name):
    """The files hold the first 150 of these events. The release that wrote them gave `expected`."""
    events, labels = transactions(400)
    expected = json.loads((RELEASED / "format-1/expected.json").read_text())[name]
    opened = sr.load(RELEASED / "format-1" / f"{name}.sampler")
    assert opened.settings == make(name, window=40, minority_window=8, lookahead=2).settings
    assert sorted(outcomes(opened), reverse=True) == list(map(tuple, expected["counts"]))
    samples = run(storage.loads(storage.dumps(opened)), events[150:], labels[150:])
    assert all(s.synthetic or s.x == events[s.index] for s in samples)
    assert {i for i in range(150, 400) if labels[i]} <= {s.index for s in samples}
    if name not in RANKING:  # whose rules are no longer those of that release
        assert [s.index for s in samples[:120]] == expected["next"]


@pytest.mark.parametrize("container", ["dicts", "array", "frame"])
def test_pickled_samplers_of_format_1_open_whole(container):
    saved = pickle.loads((RELEASED / "format-1/samplers-and-model.pickle").read_bytes())
    sampler = saved[container]
    assert outcomes(sampler) == saved["counts"][container]
    X, y = blobs(150) if container == "array" else transactions(400)
    events = records(X) if container == "array" else X
    assert sampler.pending_indexes >= {148, 149}
    for sample in sampler.flush():
        assert sample.y == y[sample.index]
        assert sample.synthetic or pd.Series(sample.x).dropna().equals(
            pd.Series(events[sample.index]).dropna()
        )


def test_a_pickled_model_of_format_1_scores_as_it_did():
    saved = pickle.loads((RELEASED / "format-1/samplers-and-model.pickle").read_bytes())
    model, (events, labels) = saved["model"], transactions(400)
    assert [model.predict_proba_one(x)[True] for x in events[150:160]] == pytest.approx(
        saved["scores"]
    )
    model.learn_many(events[150:], labels[150:])
    assert model.sampler.counts[True].seen == sum(labels)


def test_spellings_that_were_classes_in_format_1_become_one():
    """Of 150 events, two were labelled "?", and the others in two letter cases."""
    events, labels = transactions(400)
    sampler = sr.load(RELEASED / "format-1/spellings.sampler")
    assert {label: counts.seen for label, counts in sampler.counts.items()} == {
        "fine": 134,
        "fraud": 14,
        "?": 2,
    }
    pending = sampler.pending_indexes
    samples = run(sampler, events[150:], ["FRAUD" if y else "?" for y in labels[150:]])
    assert pending <= {s.index for s in samples}
    assert (sampler.counts["fraud"].kept, sampler.counts["?"].seen) == (sum(labels), 2)
