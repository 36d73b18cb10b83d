"""What our samplers are timed against."""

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


def resample_chunks(sampler, X, y, chunk=CHUNK):
    """Standardise and resample each chunk. Returns how many events it could handle."""
    done = 0
    for start in range(0, len(y), chunk):
        rows = slice(start, start + chunk)
        try:
            with warnings.catch_warnings(action="ignore"):
                sampler.fit_resample(StandardScaler().fit_transform(X[rows]), y[rows])
        except (ValueError, RuntimeError):  # too few minority events in this chunk
            continue
        done += len(y[rows])
    return done


class Idle(base.Classifier):
    """Does nothing, so that only the sampler is timed."""

    def learn_one(self, x, y, w=1.0):
        pass

    def predict_proba_one(self, x):
        return {0: 0.5, 1: 0.5}
