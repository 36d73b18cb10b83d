"""What our samplers are timed against."""

import math
import time
import warnings

from imblearn import combine, over_sampling, under_sampling
from river import base
from sklearn.preprocessing import StandardScaler

from stream_resample.methods import METHODS

CHUNK = 10_000


def imbalanced_learn(method, **options):
    """The sampler of the same name, or None."""
    for module in (under_sampling, over_sampling, combine):
        if hasattr(module, METHODS[method]):
            return getattr(module, METHODS[method])(**options)
    return None


def seconds_an_event(sampler, X, y, chunk=CHUNK, prepare=lambda X: X):
    """The CPU time to standardise and resample, over the chunks that the sampler can handle."""
    seconds = events = 0
    for start in range(0, len(y), chunk):
        rows, began = slice(start, start + chunk), time.process_time()
        try:
            with warnings.catch_warnings(action="ignore"):
                sampler.fit_resample(StandardScaler().fit_transform(prepare(X[rows])), y[rows])
        except (ValueError, RuntimeError):  # too few minority events in this chunk
            continue
        seconds, events = seconds + time.process_time() - began, events + len(y[rows])
    return seconds / events if events else math.nan


def best_of_few(measure, events):
    """Up to five tries of `seconds_an_event`, within about a second."""
    times = [measure()]
    while len(times) < 5 and sum(times) * events < 1:
        times.append(measure())
    return min(times)


class Idle(base.Classifier):
    """Does nothing, so that only the sampler is timed."""

    def learn_one(self, x, y, w=1.0):
        pass

    def predict_proba_one(self, x):
        return {0: 0.5, 1: 0.5}
