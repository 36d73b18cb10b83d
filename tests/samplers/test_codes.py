"""Synthetic events hold only codes that exist, and still blend quantities."""

import numpy as np
import pandas as pd
import pytest

from .streams import OVER, blobs, each

INTERPOLATING = [name for name in OVER if name != "random-over"]


def table(count=6000):
    generator = np.random.default_rng(1)
    X, y = blobs(count, (0.95, 0.05))
    postcodes = np.rint(generator.beta(2, 5, 40_000) * 89_000 + 10_000).astype(int)
    shares = 1 / np.arange(1, 111)
    merchants = generator.integers(700, 9999, 110)
    is_declined = y & (generator.random(count) < 0.2)
    codes = {
        "mcc": generator.choice([742, 4829, 5411, 5812, 7995], count),
        "many": generator.choice(merchants, count, p=shares / shares.sum()),
        "postcode": generator.choice(postcodes, count),
        "home": generator.choice(generator.integers(1000, 99_999, 500), count),
        "with_gaps": generator.choice([1.0, 2.0, 5.0, 9.0, np.nan], count),
        "response": np.where(is_declined, 99, generator.integers(0, 4, count)),
        "short_postcode": np.where(
            generator.random(count) < 0.08,
            generator.integers(501, 9999, count),
            generator.choice(postcodes, count),
        ),
        "diagnosis": generator.choice([250.01, 401.9, 428.0], count),
        "channel": generator.integers(1, 4, count),
    }
    cents = np.rint(generator.lognormal(8 + y, 1)).astype(int)
    return pd.DataFrame(codes | {"a": X[:, 0], "cents": cents}), y, list(codes)


@each(INTERPOLATING)
@pytest.mark.parametrize("finished", [False, True])
def test_no_code_is_invented(new, finished):
    X, y, codes = table()
    made = new().fit_resample(X, y)[0] if finished else new().resample_many(X, y).X
    assert len(made) > 1.5 * len(X)
    assert [name for name in codes if not made[name].isin(X[name]).all()] == []
    assert np.mean(~made["cents"].isin(X["cents"])) > 0.1
