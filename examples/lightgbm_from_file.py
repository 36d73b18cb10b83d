"""Sample a file, train LightGBM on the sample, and serve calibrated scores with no sampler.

The first step is the same as:

    stream-resample file history.csv -o sample.parquet --label is_fraud --summary summary.json

Needs lightgbm, pandas and scikit-learn. The transactions are simulated.
"""

import tempfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from stream_resample import SoftNearMiss
from stream_resample.connectors.files import resample_file
from stream_resample.simulator import simulate_transactions

NUMBERS = ["amount", "distance_km", "card_age_days", "payments_last_hour", "card_present"]
CATEGORIES = ["country", "channel", "merchant"]
SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "lambda_l2": 1,
    "max_delta_step": 2,
    "min_data_in_leaf": 10,
    "num_threads": 1,
    "verbose": -1,
}


def features(frame):
    return frame[NUMBERS + CATEGORIES].astype(dict.fromkeys(CATEGORIES, "category"))


def train(frame, init_score):
    data = lightgbm.Dataset(features(frame), frame["is_fraud"], init_score=init_score)
    return lightgbm.train(SETTINGS, data, num_boost_round=150)


def serve(model, prior, frame):
    return 1 / (1 + np.exp(-(prior + model.predict(features(frame), raw_score=True))))


def main():
    events = pd.DataFrame(x | {"is_fraud": y} for x, y in simulate_transactions(100_000, seed=1))
    history, future = events[:60_000], events[60_000:]
    with tempfile.TemporaryDirectory() as folder:
        source, destination = Path(folder, "history.csv"), Path(folder, "sample.parquet")
        history.to_csv(source, index=False)
        prior = resample_file(SoftNearMiss(seed=1), source, destination, label="is_fraud").prior
        sample = pd.read_parquet(destination)

    # The shift says how far sampling raised each row's odds, so the trees need not learn that.
    models = {
        f"sample of {len(sample):,}": train(sample, prior + sample["_log_odds_shift"]),
        f"all {len(history):,}": train(history, np.full(len(history), prior)),
    }
    for name, model in models.items():
        scores = serve(model, prior, future)
        print(
            f"{name}: average precision {average_precision_score(future['is_fraud'], scores):.3f}, "
            f"mean score over fraud rate {scores.mean() / future['is_fraud'].mean():.2f}"
        )


if __name__ == "__main__":
    main()
