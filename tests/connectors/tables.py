"""A small table of transactions, written and read back without the code under test."""

import csv
import io
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from stream_resample.simulator import simulate_transactions

FORMATS = ["csv", "jsonl", "parquet"]
ADDED = ["_index", "_weight", "_log_odds_shift", "_synthetic"]


def transactions(count=400):
    rows = []
    for number, (x, y) in enumerate(simulate_transactions(count, seed=3, fraud_rate=0.08)):
        rows.append(
            {
                "id": f"{number * 37 % count:06d}",
                "card": str(4_000_000_000_000_000_001 + number * 7_919),
                "amount": round(x["amount"] * 9 - 100, 2),
                "distance_km": x["distance_km"],
                "card_age_days": x["card_age_days"],
                "city": ["München", "São Paulo", "Lyon"][number % 3],
                "channel": x["channel"],
                "card_present": x["card_present"],
                "fraud": int(y),
            }
        )
    return rows


def csv_text(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **{"lineterminator": "\n"} | dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def jsonl_text(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def save(rows, name):
    path = Path(name)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        path.write_bytes((csv_text if path.suffix == ".csv" else jsonl_text)(rows).encode())
    return path


def load(name, **dialect):
    path = Path(name)
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(encoding="utf-8", newline="") as lines:
        if path.suffix == ".jsonl":
            return [json.loads(line) for line in lines]
        return list(csv.DictReader(lines, **dialect))


def indexes(name, **dialect):
    return [int(row["_index"]) for row in load(name, **dialect)]


def sample_in_python(sampler, rows):
    pairs = [({k: v for k, v in row.items() if k != "fraud"}, row["fraud"]) for row in rows]
    return [sample for x, y in pairs for sample in sampler.resample_one(x, y)] + list(
        sampler.flush()
    )
