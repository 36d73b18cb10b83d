"""Draw what each method does to one small stream, into docs/images.

python docs/gallery.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from stream_resample.methods import METHODS, build_sampler

CASES = [(name, {}) for name in METHODS if name != "nearmiss"]
CASES[2:2] = [("nearmiss", {"version": version}) for version in (1, 2, 3)]
MAJORITY, MINORITY, SYNTHETIC, DROPPED = "#3b6ea5", "#c8371e", "#f2a900", "#d5d5d5"


def stream(count=1500):
    generator = np.random.default_rng(3)
    y = (generator.random(count) < 0.05).astype(int)
    centres = np.array([[2.1, 1.2], [-0.4, 2.4]])[generator.integers(2, size=count)]
    noise = generator.normal(size=(count, 2))
    return np.where(y[:, None], centres + 0.55 * noise, noise), y


def draw(axes, X, y, method=None, options=None):
    axes.set(xticks=[], yticks=[], xlim=(-3.4, 3.8), ylim=(-3.2, 4))
    if method is None:
        kept, labels, weights, made, title = X, y, np.ones(len(y)), np.zeros(len(y), bool), "input"
    else:
        sampler = build_sampler(method, seed=0, minority=1, **options)
        batch = sampler.resample_many(X, y)
        kept, labels, weights, made = batch.X, batch.y, batch.base_weight, batch.synthetic
        title = " ".join(map(str, [method, *options.values()]))
    axes.scatter(*X.T, s=5, color=DROPPED, linewidths=0)
    for rows, colour, size in (
        (labels == 0, MAJORITY, 6),
        (made, SYNTHETIC, 22 if method == "random-over" else 5),
        ((labels == 1) & ~made, MINORITY, 8),
    ):
        axes.scatter(*kept[rows].T, s=size * weights[rows] ** 0.5, color=colour, linewidths=0)
    axes.set_title(f"{title}: {len(labels):,} events", fontsize=10)


def sheet(path, cases, columns):
    rows = -(-len(cases) // columns)
    figure = Figure(figsize=(2.7 * columns, 2.8 * rows), layout="constrained")
    for place, case in enumerate(cases, 1):
        draw(figure.add_subplot(rows, columns, place), *stream(), *case)
    figure.savefig(path, dpi=80, metadata={"Software": None})


def main(folder=Path(__file__).parent / "images"):
    Path(folder).mkdir(exist_ok=True)
    sheet(Path(folder) / "gallery.png", [(), *CASES], 4)
    headline = [(), ("soft-nearmiss", {}), ("enn", {}), ("smote", {})]
    sheet(Path(folder) / "overview.png", headline, 4)


if __name__ == "__main__":
    main(*sys.argv[1:])
