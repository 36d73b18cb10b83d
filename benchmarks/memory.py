"""Peak memory after 1 million and 10 million events, each method in a process of its own.

python benchmarks/memory.py
"""

import concurrent.futures
import resource

from timing import print_header, print_row  # isort: skip

import numpy as np
import pandas as pd

from stream_resample.methods import build_sampler

CHUNK = 10_000


def peak_megabytes(method):
    """The stream has 30 numbers, 1% minority, and a merchant that never repeats."""
    sampler, generator, peaks = build_sampler(method, lookahead=100), np.random.default_rng(0), []
    for start in range(0, 10_000_000, CHUNK):
        frame = pd.DataFrame(generator.random((CHUNK, 30))).add_prefix("f")
        frame["merchant"] = pd.RangeIndex(start, start + CHUNK).astype(str)
        sampler.resample_many(frame, generator.random(CHUNK) < 0.01)
        if start + CHUNK in (1_000_000, 10_000_000):
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    return peaks


if __name__ == "__main__":
    print_header("method", "1 million, MB", "10 million, MB")
    with concurrent.futures.ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in ("random", "enn", "nearmiss", "soft-nearmiss", "smote"):
            print_row(name, *pool.submit(peak_megabytes, name).result())
