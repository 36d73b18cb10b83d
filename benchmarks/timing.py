"""Timing on one thread. Import this before NumPy."""

import os
import time

for _pool in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
    os.environ[f"{_pool}_NUM_THREADS"] = "1"
os.environ["POLARS_MAX_THREADS"] = "1"
# These pin OpenBLAS to an older kernel on some machines, which would slow the peers.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)


def cpu_seconds(work, budget=1.0, most=5):
    """The least CPU time that `work()` takes, in as many tries as fit the budget."""
    times = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def print_header(*names):
    print("| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|")


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
