"""Headers as public data sets have them: with a name twice, with odd names, or none at all."""

import gzip
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from .tables import csv_text, indexes, load, save, transactions

ROWS = transactions()
NAMES = list(ROWS[0])
ENN = ["--method", "enn"]


@pytest.fixture
def expected(cli):
    cli(
        "file", save(ROWS, "plain.csv"), "-o", "e.csv", "--label", "fraud", "--ignore", "city", *ENN
    )
    return indexes("e.csv")


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_name_twice(suffix, cli, expected):
    titles = [{"city": "amount", "id": "amount.1"}.get(name, name) for name in NAMES]
    Path("in.csv").write_text(csv_text(ROWS).replace(",".join(NAMES), ",".join(titles)), "utf-8")
    pq.write_table(pa.Table.from_pylist(ROWS).rename_columns(titles), "in.parquet")
    flags = ["--label", "fraud", "--ignore", "amount.2", *ENN]
    cli("file", f"in.{suffix}", "-o", "out.parquet", *flags)
    assert indexes("out.parquet") == expected
    for row in load("out.parquet"):
        given = ROWS[row["_index"]]
        assert (row["amount"], row["amount.2"]) == (given["amount"], given["city"])
    cli("file", "in.csv", "-o", "out.csv", *flags)
    assert Path("out.csv").read_text("utf-8").startswith(",".join(titles))


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    ("flags", "names"),
    [
        (["--no-header", "--label", 8, "--ignore", 5], list(map(str, range(9)))),
        (
            ["--no-header", "--columns", ",".join(NAMES), "--label", "fraud", "--ignore", "city"],
            NAMES,
        ),
        (["--columns", ",".join(NAMES), "--label", "fraud", "--ignore", "city"], NAMES),
    ],
)
def test_no_header(flags, names, delimiter, cli, expected):
    Path("in.txt").write_text(csv_text(ROWS, delimiter=delimiter).partition("\n")[2], "utf-8")
    cli("file", "in.txt", "-o", "out.csv", *flags, *ENN)
    assert indexes("out.csv", delimiter=delimiter) == expected
    assert list(load("out.csv", delimiter=delimiter)[0])[:9] == names


def test_the_way_out_is_named(cli):
    Path("in.csv").write_text("0,tcp,0.5,normal,20\n0,udp,0.1,neptune,15\n1,tcp,0,normal,3\n")
    for label in ("class", 3, 0, 20):
        message = cli("file", "in.csv", "-o", "out.csv", "--label", label, fails=True).stderr
        assert "--no-header" in message
    flags = ["--columns", "a,b,y", "--label", "y"]
    assert (
        "3 names, but the rows have 5"
        in cli("file", "in.csv", "-o", "-", *flags, fails=True).stderr
    )


def test_a_first_row_that_looks_like_positions_is_an_event(cli):
    Path("in.csv").write_text("0,1\n5,0\n")
    cli("file", "in.csv", "-o", "out.jsonl", "--no-header", "--label", 1, *ENN)
    assert [(row["0"], row["1"]) for row in load("out.jsonl")] == [(0, 1), (5, 0)]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("name", ["P(a|b)", "a;b;c;d;e", "sum, net", "a\tb", 'the "x"'])
def test_other_separators_in_a_name(name, delimiter, cli):
    Path("in.csv").write_text(csv_text([{"id": 1, name: 2, "y": 1}], delimiter=delimiter))
    cli("file", "in.csv", "-o", "out.jsonl", "--label", "y", "--method", "class-weights")
    assert load("out.jsonl")[0][name] == 2


def test_what_is_not_text_is_called_by_its_name(cli):
    with zipfile.ZipFile("book.csv", "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    Path("old.csv").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
    Path("packed.csv").write_bytes(gzip.compress(b"a,y\n"))
    save(ROWS, "in.parquet").rename("table.csv")
    kinds = {"book": "workbook", "old": "workbook", "packed": "gzip", "table": "--format parquet"}
    for name, kind in kinds.items():
        assert kind in cli("file", f"{name}.csv", "-o", "-", "--label", "y", fails=True).stderr


def test_names_for_a_file_that_has_its_own(cli):
    Path("in.csv").write_text("p,q,class\n1.5,x,0\nNA,z,1\n")
    flags = ["-o", "out.jsonl", "--columns", "a,,y", "--label", "y", "--method", "class-weights"]
    assert "--skip-rows 1" in cli("file", "in.csv", *flags, fails=True).stderr
    cli("file", "in.csv", *flags, "--skip-rows", 1)
    assert [(row["a"], row["column_2"]) for row in load("out.jsonl")] == [(1.5, "x"), (None, "z")]
    for name in ("in.parquet", "in.jsonl"):
        assert "for CSV" in cli("file", save([{"y": 1}], name), *flags, fails=True).stderr


def test_hints_for_a_position_from_the_end_and_for_packed_parquet(cli):
    Path("in.csv").write_text("5,6,0\n")
    flags = ["-o", "out.csv", "--label", -1]
    assert "last one is '2'" in cli("file", "in.csv", "--no-header", *flags, fails=True).stderr
    Path("in.parquet.gz").write_bytes(gzip.compress(save(ROWS, "in.parquet").read_bytes()))
    assert "unpack" in cli("file", "in.parquet.gz", *flags, fails=True).stderr
