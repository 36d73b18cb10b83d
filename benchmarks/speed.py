"""Time every sampler against imbalanced-learn and river, in one run.

python benchmarks/speed.py DATA_FOLDER [METHOD ...]
"""

import sys

from timing import cpu_seconds, print_header, print_row  # isort: skip

import numpy as np
from datasets import load
from peers import CHUNK, Idle, best_of_few, imbalanced_learn, seconds_an_event
from river import imblearn, linear_model, neighbors, preprocessing

from stream_resample import ResampledClassifier
from stream_resample.methods import METHODS, build_sampler

CASES = [(name, {}) for name in METHODS if name not in ("nearmiss", "class-weights", "guided")]
CASES += [("nearmiss", {"version": version}) for version in (1, 2, 3)]
# These peers take seconds or minutes for each chunk, so they get only the first few.
SLOW_PEERS = {"cnn": 1, "instance-hardness": 1, "renn": 6, "allknn": 6}
SLOW_PEERS |= {"smote-enn": 3, "smote-tomek": 3}


def stream_chunks(sampler, X, y):
    sampler = sampler.clone()
    for start in range(0, len(y), CHUNK):
        sampler.resample_many(X[start : start + CHUNK], y[start : start + CHUNK])


def time_chunks(X, y, method, options):
    """Seconds an event: ours, then the peer's."""
    same_work = {"minority_window": round(y.mean() * CHUNK)} if method == "nearmiss" else {}
    ours = build_sampler(method, seed=0, **options, **same_work)
    stream_chunks(ours, X[:3000], y[:3000])  # compiles
    our_time = cpu_seconds(lambda: stream_chunks(ours, X, y)) / len(y)
    peer = imbalanced_learn("enn" if method == "soft-nearmiss" else method, **options)
    stop = min(SLOW_PEERS.get(method, len(y)) * CHUNK, len(y))
    return our_time, best_of_few(lambda: seconds_an_event(peer, X[:stop], y[:stop]), stop)


def time_learning(make, events):
    def learn():
        model = make()
        for x, y in events:
            model.learn_one(x, y)

    return cpu_seconds(learn, budget=6, most=9) / len(events)


def time_lazy_search(events):
    search = neighbors.LazySearch(10_000)
    for event in events[:10_000]:
        search.append(event[0])
    queries = events[10_000:10_050]
    return cpu_seconds(lambda: [search.search(x, 3) for x, _ in queries]) / len(queries)


def print_times(*names, times):
    ours, peer = times
    print_row(*names, f"{ours * 1e6:.2f}", f"{peer * 1e6:,.2f}", f"{peer / ours:,.1f}x")


def compare_with_river(events):
    def logistic():
        return preprocessing.StandardScaler() | linear_model.LogisticRegression()

    def ours(method, classifier=Idle):
        return time_learning(
            lambda: ResampledClassifier(build_sampler(method, seed=0), classifier()), events
        )

    def rivers(kind):
        return time_learning(lambda: kind(Idle(), {0: 0.5, 1: 0.5}), events)

    print_header("`learn_one` on ULB", "peer", "ours, µs", "peer, µs", "ratio")
    print_times(
        "enn", "one `LazySearch(10_000)` query", times=(ours("enn"), time_lazy_search(events))
    )
    for method, kind in (
        ("random", imblearn.RandomUnderSampler),
        ("random-over", imblearn.RandomOverSampler),
    ):
        print_times(method, f"river's `{kind.__name__}`", times=(ours(method), rivers(kind)))
    times = ours("soft-nearmiss", logistic), time_learning(logistic, events)
    print_times("soft-nearmiss, scaler and logistic regression", "the model alone", times=times)


def main(folder, *methods):
    print_header("`resample_many`", "data", "ours, µs", "imbalanced-learn, µs", "ratio")
    for name in ("ulb_creditcard", "handbook_transactions"):
        frame, y = load(folder, name)
        X = np.ascontiguousarray(frame.to_numpy(np.float64))
        for method, options in CASES:
            if method in methods or not methods:
                title = " ".join(map(str, [method, *options.values()]))
                print_times(title, name.split("_")[0], times=time_chunks(X, y, method, options))
    if "river" in methods or not methods:
        frame, y = load(folder, "ulb_creditcard")
        print()
        compare_with_river(list(zip(frame.to_dict("records"), y.tolist(), strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
