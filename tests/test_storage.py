import datetime as dt
import decimal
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

from .samplers.streams import VARIANTS, blobs, make, run, transactions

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
        tree = storage.unpack(saved.read_bytes())
        change(tree)
        with pytest.raises(sr.SavedStateError, match="does not fit"):
            storage.loads(storage.pack(tree))


def test_what_needs_code_is_refused_and_the_old_file_survives(saved):
    before = saved.read_bytes()
    holding = sr.TomekLinks(lookahead=1)
    holding.resample_one({"range": range(3)}, 0)
    for sampler in (holding, sr.InstanceHardnessThreshold(estimator=naive_bayes.GaussianNB())):
        with pytest.raises(sr.SavedStateError, match="use pickle"):
            sampler.save(saved)
        assert pickle.loads(pickle.dumps(sampler)).counts == sampler.counts
    assert [path.read_bytes() for path in saved.parent.iterdir()] == [before]


@pytest.mark.parametrize("name", VARIANTS)
def test_format_1_opens_whole(name):
    """The files hold the first 150 of these events, with the settings below."""
    events, labels = transactions(400)
    fresh = make(name, window=40, minority_window=8, lookahead=2)
    fresh.resample_many(events[:150], labels[:150])
    opened = sr.load(RELEASED / "format-1" / f"{name}.sampler")
    assert (opened.settings, opened.counts) == (fresh.settings, fresh.counts)
    rest = events[150:], labels[150:]
    assert [(s.index, s.parents) for s in run(opened, *rest)] == [
        (s.index, s.parents) for s in run(fresh, *rest)
    ]
