"""Sample a file, train LightGBM on the sample, and save a model that serves with no sampler.

The first step is the same as:

    stream-resample file history.csv -o sample.parquet --label is_fraud --method guided

Needs the `lightgbm` extra and pandas. The transactions are simulated.
"""

import tempfile
from pathlib import Path

import lightgbm
import pandas as pd
from sklearn.metrics import average_precision_score

from stream_resample import GuidedUnderSampler, ResampledEstimator
from stream_resample.connectors.files import resample_file
from stream_resample.simulator import simulate_transactions

NUMBERS = ["amount", "distance_km", "card_age_days", "payments_last_hour", "card_present"]
CATEGORIES = ["country", "channel", "merchant"]
ADDED = ["_index", "_weight", "_log_odds_shift", "_synthetic"]
LIGHTGBM = lightgbm.LGBMClassifier(
    n_estimators=150, learning_rate=0.05, reg_lambda=1, max_delta_step=2, n_jobs=1, verbose=-1
)


def features(frame, *more):
    return frame[[*NUMBERS, *CATEGORIES, *more]].astype(dict.fromkeys(CATEGORIES, "category"))


def main():
    events = pd.DataFrame(x | {"is_fraud": y} for x, y in simulate_transactions(100_000, seed=1))
    history, future = events[:60_000], events[60_000:]
    with tempfile.TemporaryDirectory() as folder:
        source, destination = Path(folder, "history.csv"), Path(folder, "sample.parquet")
        history.to_csv(source, index=False)
        resample_file(GuidedUnderSampler(seed=1), source, destination, label="is_fraud")
        sample = pd.read_parquet(destination)

        # The added columns say how the sample was drawn. They do not become features.
        fitted = ResampledEstimator(None, LIGHTGBM).fit(
            features(sample, *ADDED), sample["is_fraud"]
        )
        fitted.export().booster_.save_model(Path(folder, "model.txt"))
        served = lightgbm.Booster(model_file=Path(folder, "model.txt"))

    everything = LIGHTGBM.fit(features(history), history["is_fraud"]).booster_
    models = {f"sample of {len(sample):,}": served, f"all {len(history):,}": everything}
    for name, model in models.items():
        scores = model.predict(features(future))
        print(
            f"{name}: average precision {average_precision_score(future['is_fraud'], scores):.3f}, "
            f"mean score over fraud rate {scores.mean() / future['is_fraud'].mean():.2f}"
        )


if __name__ == "__main__":
    main()
