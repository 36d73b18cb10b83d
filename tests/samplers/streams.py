"""Generated streams, and the samplers that the shared checks run on."""

import functools

import numpy as np
import pytest

from stream_resample.methods import METHODS, build_sampler

VARIANTS = {name: (name, {}) for name in METHODS} | {
    "nearmiss-2": ("nearmiss", {"version": 2}),
    "nearmiss-3": ("nearmiss", {"version": 3}),
    "enn-mode": ("enn", {"kind_sel": "mode"}),
    "borderline-2": ("borderline-smote", {"kind": "borderline-2"}),
    "chain": ("tomek|random|smote", {}),
}
OVER = ["random-over", "smote", "borderline-smote", "borderline-2", "svm-smote", "adasyn"]
UNDER_TO_A_MIX = ["random", "soft-nearmiss", "nearmiss", "nearmiss-2", "instance-hardness"]
LABELS_ONLY = ["random", "random-over", "class-weights"]
MEASURING = [name for name in VARIANTS if name not in LABELS_ONLY]


def make(name, **options):
    method, own = VARIANTS[name]
    return build_sampler(method, **{"seed": 7, **own, **options})


def each(names):
    """Run a test once per sampler. Its `new` argument makes one from options."""
    return pytest.mark.parametrize("new", [functools.partial(make, n) for n in names], ids=names)


def blobs(count, shares=(0.9, 0.1), width=4, seed=0, gap=1.5):
    generator = np.random.default_rng(seed)
    y = generator.choice(len(shares), count, p=shares)
    return generator.normal(size=(count, width)) + gap * (y[:, None] == np.arange(width) + 1), y


def transactions(count, rate=0.08, seed=0):
    """Dicts with an id, a clock, numbers, a flag, categories and missing values."""
    generator = np.random.default_rng(seed)
    labels = (generator.random(count) < rate).tolist()
    events = [
        {
            "id": 5000 + i,
            "at": 1.7e9 + 3.5 * i,
            "amount": float(generator.lognormal(3 + fraud)),
            "score": float(generator.normal(fraud)) if generator.random() < 0.9 else None,
            "items": int(generator.integers(1, 6)),
            "online": bool(generator.random() < 0.3 + 0.4 * fraud),
            "country": str(generator.choice(["DE", "FR", "US"])),
            "note": f"note {generator.integers(10**9)}",
        }
        for i, fraud in enumerate(labels)
    ]
    return events, labels


def records(X):
    return [dict(enumerate(row)) for row in X.tolist()]


def one_by_one(sampler, events, labels):
    return [s for x, y in zip(events, labels, strict=True) for s in sampler.resample_one(x, y)]


def run(sampler, X, y, w=None):
    return [*sampler.resample_many(X, y, w), *sampler.flush()]


def verdicts(samples):
    """Everything but `x`, in a form where NaN equals NaN."""
    return [
        (s.index, s.y, s.base_weight, s.keep_probability, repr(s.log_odds_shift), s.parents)
        for s in samples
    ]


def real_indexes(samples):
    return [s.index for s in samples if not s.synthetic]
