"""Untidy records, and the verdicts that every connector must reach on them."""

import numpy as np

from stream_resample.methods import build_sampler

from ..samplers.streams import transactions

LABEL = "review.fraud"
METHODS = ["soft-nearmiss", "enn", "random", "nearmiss", "enn|smote"]
OPTIONS = {"seed": 3, "window": 400, "lookahead": 5, "ignore": ["review"]}


def untidy_records(count=2500):
    generator = np.random.default_rng(0)

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    records = []
    for row, (x, y) in enumerate(zip(*transactions(count), strict=True)):
        label = pick(1, "1", True, "TRUE", 1.0) if y else pick(0, "0", False, " false")
        records.append(
            {
                "id": f"tx-{x['id']}",
                "paid": f"2026-01-{1 + row // 100:02} 10:{row % 60:02}",
                "tx": {"amount": pick(x["amount"], repr(x["amount"])), "tags": ["a"]},
                "score": "N/A" if row == 0 or x["score"] is None else x["score"],
                "age": "unknown" if row % 7 == 3 else 20 + row * 7 % 60 - 15 * y,
                "postcode": 1010 + row % 3 if row < 600 or row % 2 else f"N{row % 5} 9GU",
                "online": pick(x["online"], str(x["online"])),
                "card": None if row % 50 == 0 else {"country": x["country"]},
                "review": {"fraud": pick("?", None, "n/a") if row % 97 == 5 else label, "leak": y},
            }
        )
    return records


def expected_samples(method, records):
    sampler = build_sampler(method, **OPTIONS)
    labels = [record["review"]["fraud"] for record in records]
    return [*sampler.resample_many(records, labels), *sampler.flush()]
