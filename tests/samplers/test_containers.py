"""Data frames as they really come: odd types, and types that change from chunk to chunk."""

import decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import stream_resample as sr
from stream_resample import storage

from .streams import blobs

LONG_ID = 2**60 + 1


def odd_frame(count=400):
    generator = np.random.default_rng(0)
    X, y = blobs(count)
    columns = {
        0: X[:, 0],
        "code": pd.Categorical(generator.choice([5411, 5812, 7995], count)),
        "band": pd.cut(X[:, 1], 3),
        "id": pd.Series([LONG_ID + i if i % 7 else None for i in range(count)], dtype=object),
        "flag": pd.Series([[True, False, None][i % 3] for i in range(count)], dtype=object),
        "items": pd.array([i % 9 or None for i in range(count)], "Int64"),
        "price": [decimal.Decimal(int(v)) / 4 for v in generator.integers(400, size=count)],
        "sparse": pd.arrays.SparseArray(X[:, 2] > 1),
        "nested": [{"a": [i]} for i in range(count)],
        "at": pd.date_range("2024", periods=count, freq="s", tz="Europe/Berlin"),
    }
    index = pd.MultiIndex.from_product([["a", "b"], range(count // 2)], names=["shop", "n"])
    return pd.DataFrame(columns).set_axis(index), y


def test_held_pandas_rows_survive_a_save():
    frame, y = odd_frame()
    sampler = sr.ClassWeights(lookahead=20)
    sampler.resample_many(frame, y)
    pd.testing.assert_frame_equal(storage.loads(storage.dumps(sampler)).flush().X, frame[-20:])


def test_smote_keeps_odd_column_types():
    frame, y = odd_frame()
    sampler = sr.SMOTE(seed=0)
    sampler.resample_many(frame[:200], y[:200])
    batch = sampler.resample_many(frame[200:], y[200:])
    made = batch.X[batch.synthetic]
    assert made.dtypes.tolist() == frame.dtypes.tolist()
    assert set(made["code"]) == {5411, 5812, 7995}
    assert set(map(type, made["flag"])) == {bool, type(None)}
    assert set(map(type, made["price"])) == {decimal.Decimal}
    assert made["id"].tolist() == frame["id"].iloc[batch.index[batch.synthetic]].tolist()


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    ("held", "following"),
    [([LONG_ID], [0.5]), ([True], ["text"]), ([LONG_ID, None], [3]), (["a"], [None]), ([1], [2.5])],
)
@pytest.mark.parametrize("one_by_one", [False, True])
def test_held_values_survive_a_chunk_of_another_type(container, held, following, one_by_one):
    sampler = sr.ClassWeights(lookahead=len(held))
    if one_by_one or None in held:
        for value in held:
            sampler.resample_one({"v": value}, 0)
    else:
        sampler.resample_many(container({"v": held}), [0])
    samples = [*sampler.resample_many(container({"v": following}), [0]), *sampler.flush()]
    assert [None if pd.isna(s.x["v"]) else s.x["v"] for s in samples] == held + following


@pytest.mark.parametrize("dtype", [">f8", "f2", "u1", object])
def test_any_numeric_array_can_be_interpolated(dtype):
    X, y = blobs(300)
    X2, y2 = sr.SMOTE(seed=0).fit_resample((X * 10 + 100).astype(dtype), pd.Categorical(y))
    assert X2.dtype.kind == np.dtype(dtype).kind
    assert len(np.unique(X2[y2 == 1].astype(float), axis=0)) > 3 * y.sum()


@pytest.mark.parametrize(
    "container",
    [
        pd.DataFrame,
        lambda events: pd.DataFrame(events, dtype=object),
        pl.DataFrame,
        pa.Table.from_pylist,
    ],
)
def test_numbers_in_text_are_blended_as_in_dicts(container):
    X, y = blobs(600)
    events = [{"step": str(round(a)), "amount": f"{b:.2f}"} for a, b, *_ in X.tolist()]
    expected = sr.SMOTE(seed=0).resample_many(events, y)
    batch = sr.SMOTE(seed=0).resample_many(container(events), y)
    assert type(batch.X) is type(container(events))
    assert [sample.x for sample in batch] == expected.X
    assert len({x["amount"] for x in expected.X}) > 600


def test_arrow_decimals_in_pandas_keep_their_scale():
    prices = [decimal.Decimal(n * 37 % 1009) / 100 for n in range(400)]
    frame = pd.DataFrame({"price": pd.array(prices, pd.ArrowDtype(pa.decimal128(12, 2)))})
    made, _ = sr.SMOTE(seed=1).fit_resample(frame, np.arange(400) % 10 == 0)
    assert made.dtypes.equals(frame.dtypes)
    assert set(made.price[400:]) - set(prices)


def test_polars_integers_that_numpy_lacks():
    frame, y = pl.DataFrame({"a": np.arange(400) * 37 % 1009}), np.arange(400) % 10 == 0
    wide, _ = sr.SMOTE(seed=1).fit_resample(frame.cast(pl.Int128), y)
    assert wide.equals(sr.SMOTE(seed=1).fit_resample(frame, y)[0].cast(pl.Int128))
