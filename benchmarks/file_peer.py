"""The script that `stream-resample file` replaces: pandas and imbalanced-learn on chunks.

python benchmarks/file_peer.py IN OUT LABEL enn|random COLUMNS,TO,LEAVE,OUT
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.under_sampling import EditedNearestNeighbours, RandomUnderSampler
from sklearn.preprocessing import StandardScaler

CHUNK = 10_000


def chunks(path):
    if path.suffix == ".csv":
        return pd.read_csv(path, chunksize=CHUNK)
    if path.suffix == ".jsonl":
        return pd.read_json(path, lines=True, chunksize=CHUNK)
    import pyarrow.parquet as pq

    return (batch.to_pandas() for batch in pq.ParquetFile(path).iter_batches(CHUNK))


def sampled(chunk, label, method, ignore):
    if chunk[label].nunique() < 2:
        return chunk
    if method == "random":
        sampler, features = RandomUnderSampler(random_state=0), np.zeros((len(chunk), 1))
    else:
        numbers = pd.get_dummies(chunk.drop(columns=[label, *ignore])).fillna(0)
        sampler, features = EditedNearestNeighbours(), StandardScaler().fit_transform(numbers)
    sampler.fit_resample(features, chunk[label])
    return chunk.iloc[np.sort(sampler.sample_indices_)]


def write(parts, path):
    if path.suffix == ".parquet":
        pd.concat(parts).to_parquet(path, index=False)
        return
    with path.open("w") as out:
        for number, part in enumerate(parts):
            if path.suffix == ".csv":
                part.to_csv(out, header=number == 0, index=False)
            else:
                part.to_json(out, orient="records", lines=True)


if __name__ == "__main__":
    source, destination, label, method, ignored = sys.argv[1:]
    ignore = ignored.split(",") if ignored else []
    parts = (sampled(chunk, label, method, ignore) for chunk in chunks(Path(source)))
    write(parts, Path(destination))
