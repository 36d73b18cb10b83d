"""Cells with two readings, and values at the edge of their type, come out as they went in."""

import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from .tables import load, save

KEEP_ALL = ["--label", "y", "--method", "class-weights"]
SMOTE = ["--label", "y", "--method", "smote", "--seed", 1]
LABELS = [int(n % 9 == 0) for n in range(400)]


@pytest.mark.parametrize("target", ["jsonl", "parquet"])
@pytest.mark.parametrize(
    ("lines", "flags", "expected"),
    [
        (["a;b;y", "12,50;52.520;0", "3,25;48.137;1"], [], [(12.5, "52.520"), (3.25, "48.137")]),
        (["a;b;y", "12,5;1,234;0", "1.234,5;2;1"], [], [(12.5, 1.234), (1234.5, 2)]),
        (["a;b;y", "12,5;52.520;0"], ["--decimal", ","], [(12.5, 52_520)]),
        (["a,b,y", '12.50,"1,2",0', '3.25,"3,10",1'], [], [(12.5, "1,2"), (3.25, "3,10")]),
        (["a,b,y", '"12,5",7,0'], [], [(12.5, 7)]),
        (["a,b,y", "(3.20),(1),0", "1.5,(2),1"], [], [(-3.2, "(1)"), (1.5, "(2)")]),
        (["a,b,y", "1.5,1.5,0", '"1,234","1,234.5",1'], [], [("1.5", 1.5), ("1,234", 1234.5)]),
        (["a,b,y", "250.10,250.10,0"], ["--categorical", "A"], [("250.10", 250.1)]),
    ],
)
def test_a_guess_is_never_written(lines, flags, expected, target, cli):
    Path("in.csv").write_text("\n".join(lines))
    cli("file", "in.csv", "-o", f"out.{target}", *KEEP_ALL, *flags)
    assert [(row["a"], row["b"]) for row in load(f"out.{target}")] == expected


@pytest.mark.parametrize(
    ("kind", "count", "texts"),
    [
        (
            pa.timestamp("us"),
            2**63 - 1,
            ["294247-01-10 04:00:54.775807", "1970-01-01 00:00:00.000000"],
        ),
        (
            pa.timestamp("us", "Asia/Tokyo"),
            -(2**63),
            ["-290308-12-21 19:59:05.224192Z", "1970-01-01 00:00:00.000000Z"],
        ),
        (pa.date32(), 2**31 - 1, ["5881580-07-11", "1970-01-01"]),
        (pa.time64("us"), 86_400 * 10**6, ["24:00:00.000000", "00:00:00.000000"]),
    ],
)
def test_the_ends_of_time(kind, count, texts, cli):
    times = pa.array([count, 0, None], f"int{kind.bit_width}").view(kind)
    pq.write_table(pa.table({"at": times, "y": [0, 1, 1]}), "in.parquet")
    cli("file", "in.parquet", "-o", "out.csv", *KEEP_ALL)
    assert [row["at"] for row in load("out.csv")] == [*texts, ""]


@pytest.mark.parametrize("method", ["class-weights", "enn"])
@pytest.mark.parametrize("is_nested", [False, True])
def test_parquet_text_that_is_not_utf8(method, is_nested, cli):
    text = pa.array([b"caf\xe9"] * 400).view(pa.string())
    text = pa.StructArray.from_arrays([text], ["name"]) if is_nested else text
    pq.write_table(pa.table({"shop": text, "y": LABELS}), "in.parquet")
    flags = ["-o", "out.csv", "--label", "y", "--method", method]
    assert (
        "'shop' holds text that is not UTF-8"
        in cli("file", "in.parquet", *flags, fails=True).stderr
    )


@pytest.mark.parametrize(
    "values",
    [
        pa.array([1, 2, 2**62 + 1], pa.timestamp("ns")),
        pa.array([1, 2, 2**63 - 1], pa.timestamp("us", "UTC")),
        pa.array([1, 2, 2**31 - 1], pa.date32()),
        pa.array([1, 2, 3], pa.time64("ns")),
        pa.array(["{}", "[1]", "2"], pa.json_()),
        pa.array([bytes([n] * 16) for n in range(3)], pa.uuid()),
        pa.array([0.5] * 30 + [0.123456]),
    ],
    ids=lambda values: str(values.type),
)
def test_any_parquet_type_as_a_category(values, cli):
    rng = random.Random(0)
    kinds = values.take([rng.randrange(len(values)) for _ in LABELS])
    table = pa.table({"kind": kinds, "a": [rng.random() for _ in LABELS], "y": LABELS})
    pq.write_table(table, "in.parquet")
    cli("file", "in.parquet", "-o", "out.parquet", *SMOTE, "--categorical", "kind")
    written = pq.read_table("out.parquet")["kind"].combine_chunks()
    assert len(written) > len(LABELS)
    assert all(any(map(cell.equals, values)) for cell in written)


@pytest.mark.parametrize(
    "values",
    [
        pa.array([2**63 - 1], pa.timestamp("us")),
        pa.array([2**31 - 1], pa.date32()),
        pa.array([1], pa.duration("ns")),
        pa.array([[1]], pa.list_(pa.timestamp("ns"))),
    ],
    ids=lambda values: str(values.type),
)
def test_a_feature_that_has_no_distance_is_named(values, cli):
    pq.write_table(pa.table({"k": values.take([0] * 400), "y": LABELS}), "in.parquet")
    failed = cli("file", "in.parquet", "-o", "out.csv", *SMOTE, "--features", "k", fails=True)
    assert "column 'k'" in failed.stderr
    assert "cannot enter a distance" in failed.stderr


def test_a_late_key_is_not_taken_for_a_misspelling(cli, small_chunks):
    rows = [{"feature_1": n / 7, "y": y} for n, y in enumerate(LABELS)]
    source = save([*rows, {"feature_1": 0.5, "feature_10": 1, "y": 0}], "in.jsonl")
    cli("file", source, "-o", "out.jsonl", *SMOTE, "--ignore", "feature_10")
    assert [row["feature_10"] for row in load("out.jsonl") if "feature_10" in row] == [1]


def test_a_struct_with_a_name_twice(cli):
    both = pa.StructArray.from_arrays([pa.array([1]), pa.array([2])], ["a", "a"])
    pq.write_table(pa.table({"s": both, "y": [1]}), "in.parquet")
    cli("file", "in.parquet", "-o", "out.jsonl", *KEEP_ALL)
    assert load("out.jsonl")[0]["s"] == {"a": 1, "a.1": 2}


def test_synthetic_floats_have_their_columns_decimals(cli):
    rng = random.Random(0)
    amounts = [rng.randrange(100, 30_000) / 100 for _ in LABELS]
    pq.write_table(pa.table({"a": amounts, "y": LABELS}), "in.parquet")
    cli("file", "in.parquet", "-o", "out.parquet", *SMOTE)
    made = {row["a"] for row in load("out.parquet")} - set(amounts)
    assert len(made) > 100
    assert all(amount == round(amount, 2) for amount in made)
