"""`file` writes what the sampler would emit in Python, with the input's columns unchanged."""

import datetime
import decimal
import gzip
import json
import math
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_resample.connectors.files import FileError, resample_file
from stream_resample.methods import METHODS, build_sampler

from .tables import (
    ADDED,
    FORMATS,
    csv_text,
    indexes,
    jsonl_text,
    load,
    sample_in_python,
    save,
    transactions,
)

ROWS = transactions()
LABEL = ["--label", "fraud"]
DECIMALS = {"amount": 2, "distance_km": 1}
KEEP_ALL = ["--method", "class-weights"]


def like(model, cell):
    """A cell that may have been through CSV, in the type of `model`."""
    if cell in ("", None) or isinstance(model, str):
        return cell or None
    if isinstance(model, bool):
        return str(cell).lower() == "true"
    return float(cell)


def assert_same(written, samples):
    assert [int(row["_index"]) for row in written] == [sample.index for sample in samples]
    for row, sample in zip(written, samples, strict=True):
        shift = None if math.isnan(sample.log_odds_shift) else sample.log_odds_shift
        added = [sample.index, sample.weight, shift, sample.synthetic]
        expected = sample.x | {"fraud": sample.y} | dict(zip(ADDED, added, strict=True))
        expected |= {n: expected[n] and round(expected[n], d) for n, d in DECIMALS.items()}
        assert list(row) == list(expected)
        assert {name: like(expected[name], row[name]) for name in row} == expected


@pytest.mark.parametrize("method", [*METHODS, "random|smote"])
def test_every_method(method, cli, small_chunks):
    cli("file", save(ROWS, "in.csv"), "-o", "out.csv", *LABEL, "--method", method, "--seed", 1)
    assert_same(load("out.csv"), sample_in_python(build_sampler(method, seed=1), ROWS))


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("target", FORMATS)
def test_every_pair_of_formats_with_a_chain_and_lookahead(source, target, cli, small_chunks):
    flags = ["--method", "enn|smote", "--lookahead", 60, "--seed", 1]
    cli("file", save(ROWS, f"in.{source}"), "-o", f"out.{target}", *LABEL, *flags)
    samples = sample_in_python(build_sampler("enn|smote", lookahead=60, seed=1), ROWS)
    assert any(sample.synthetic for sample in samples)
    assert_same(load(f"out.{target}"), samples)


def test_rows_keep_their_spelling_and_new_numbers_follow_it(cli):
    rows = [row | {"amount": f"{row['amount']:.3f}".replace(".", ",")} for row in ROWS]
    Path("in.csv").write_bytes(csv_text(rows, delimiter=";").encode())
    cli("file", "in.csv", "-o", "out.csv", *LABEL, "--method", "smote", "--seed", 1)
    source = load("in.csv", delimiter=";")
    written = load("out.csv", delimiter=";")
    real = [
        {name: row[name] for name in rows[0]} for row in written if row["_synthetic"] == "false"
    ]
    made = [row for row in written if row["_synthetic"] == "true"]
    assert real == source
    assert len(made) > 100
    assert {row["card"] for row in made} <= {row["card"] for row in source}
    assert not any("." in row["amount"] for row in made)


def test_json_lines_keep_every_byte_of_their_fields(cli):
    line = (
        '{"price": 1.10, "big": 123456789012345678901234567890, "tags": [{"a": "\\u00e9"}], "y": 1'
    )
    Path("in.jsonl").write_text(line + "}\n")
    cli("file", "in.jsonl", "-o", "out.jsonl", "--label", "y")
    assert Path("out.jsonl").read_text().startswith(line + ',"_index":0,')


def test_a_field_first_seen_late_becomes_a_column(cli, small_chunks):
    rows = [*ROWS, ROWS[0] | {"memo": {"by": "a,b"}}]
    cli("file", save(rows, "in.jsonl"), "-o", "out.csv", *LABEL, *KEEP_ALL)
    assert [row["memo"] for row in load("out.csv")] == [""] * len(ROWS) + ['{"by":"a,b"}']


@pytest.mark.parametrize("target", FORMATS)
def test_parquet_types_beyond_numbers_and_text(target, cli, small_chunks):
    when = datetime.datetime(2026, 1, 2, 3, 4, 5)
    rows = [
        row | {"when": when, "fee": decimal.Decimal(n % 9) / 4, "tags": [n], "blob": b"\xff"}
        for n, row in enumerate(ROWS)
    ]
    cli("file", save(rows, "in.parquet"), "-o", f"out.{target}", *LABEL, "--method", "smote")
    written = load(f"out.{target}")
    assert len(written) > len(rows)
    assert str(written[0]["when"]).replace("T", " ").startswith(str(when))
    assert all(0 <= float(row["fee"]) <= 2 for row in written)
    assert all(str(row["tags"]) == f"[{row['_index']}]" for row in written)
    if target == "parquet":
        assert all(isinstance(row["fee"], decimal.Decimal) for row in written)


@pytest.mark.parametrize("target", FORMATS)
def test_parquet_with_categoricals_and_narrow_types(target, cli, small_chunks):
    types = {
        "channel": pa.dictionary(pa.int8(), pa.string()),
        "city": pa.string_view(),
        "distance_km": pa.float16(),
        "card_age_days": pa.uint16(),
    }
    table = pa.Table.from_pylist(ROWS)
    columns = {n: table[n].cast(types.get(n, table[n].type)) for n in table.column_names}
    pq.write_table(pa.table(columns), "in.parquet", row_group_size=50)
    cli("file", "in.parquet", "-o", f"out.{target}", *LABEL, "--method", "smote", "--seed", 1)
    samples = sample_in_python(build_sampler("smote", seed=1), load("in.parquet"))
    assert [(row["channel"], int(row["card_age_days"])) for row in load(f"out.{target}")] == [
        (sample.x["channel"], sample.x["card_age_days"]) for sample in samples
    ]


def test_pipes_and_compression(cli):
    flags = [*LABEL, "--seed", 1]
    for suffix, text in [("csv", csv_text(ROWS)), ("jsonl", jsonl_text(ROWS))]:
        cli("file", save(ROWS, f"in.{suffix}"), "-o", f"out.{suffix}.gz", *flags)
        piped = cli("file", "-", "-o", "-", *flags, stdin=text.encode()).stdout_bytes
        assert piped == gzip.decompress(Path(f"out.{suffix}.gz").read_bytes())
        assert 30 < piped.count(b"\n") < len(ROWS)


@pytest.mark.parametrize("target", FORMATS)
def test_a_header_with_no_rows(target, cli):
    Path("in.csv").write_text("a,fraud\n")
    cli("file", "in.csv", "-o", f"out.{target}", *LABEL)
    assert load(f"out.{target}") == []


def test_summary(cli):
    labels = (["ok"] * 9 + ["fraud", "unkn", "", "NA"]) * 100
    rows = [{"n": n % 5, "day": "2026-01-02", "y": y} for n, y in enumerate(labels)]
    flags = ["--label", "y", "--unlabelled", "unkn", "--summary", "summary.json"]
    shown = cli("file", save(rows, "in.csv"), "-o", "out.csv", *flags).stderr
    summary = json.loads(Path("summary.json").read_text())
    assert [(c["label"], c["seen"]) for c in summary["classes"]] == [("ok", 900), ("fraud", 100)]
    assert summary["prior"] == pytest.approx(math.log(10 / 90))
    assert summary["rows_written"] == len(load("out.csv"))
    assert {row["y"] for row in load("out.csv")} == {"ok", "fraud"}
    for part in ["300 unlabelled", "prior log-odds: -2.197", "(a date or time): day"]:
        assert part in shown


def test_incoming_weights(cli):
    rows = [row | {"w": 1 + n % 3} for n, row in enumerate(ROWS)]
    flags = [*LABEL, "--method", "random", "--seed", 1]
    cli("file", save(rows, "in.csv"), "-o", "plain.csv", *flags)
    cli("file", "in.csv", "-o", "weighted.csv", *flags, "--weight", "w")
    for plain, weighted in zip(load("plain.csv"), load("weighted.csv"), strict=True):
        expected = float(plain["_weight"]) * int(plain["w"])
        assert float(weighted["_weight"]) == pytest.approx(expected)


def test_column_options_match_in_any_case_and_refuse_typos(cli):
    flags = [save(ROWS, "in.csv"), "-o", "out.csv", *LABEL, "--method", "enn"]
    cli("file", *flags, "--ignore", "AMOUNT")
    samples = sample_in_python(build_sampler("enn", ignore=["amount"]), ROWS)
    assert indexes("out.csv") == [sample.index for sample in samples]
    assert "did you mean 'amount'" in cli("file", *flags, "--ignore", "amont", fails=True).stderr


def test_added_columns_never_overwrite_the_inputs(cli):
    command = ["file", save([row | {"_weight": 2} for row in ROWS], "in.csv"), "-o", "out.csv"]
    assert "--prefix" in cli(*command, *LABEL, fails=True).stderr
    cli(*command, *LABEL, "--prefix", "sample_")
    assert {"_weight", "sample_weight"} < load("out.csv")[0].keys()


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("target", FORMATS)
@pytest.mark.parametrize("method", ["random", "enn"])
def test_a_sample_of_a_sample_stands_for_the_first_input(source, target, method, cli):
    once, twice, flags = f"once.{source}", f"twice.{target}", [*LABEL, "--seed", 1]
    cli("file", save(ROWS, "in.csv"), "-o", once, *flags, "--method", "random", "--keep", 0.7)
    first = load(once)
    budget = ["--majority-per-minority", 2] * (method == "random")
    cli("file", once, "-o", twice, *flags, "--method", method, *budget)

    options = {"majority_per_minority": 2} if budget else {}
    kept = [ROWS[int(row["_index"])] for row in first]
    second = sample_in_python(build_sampler(method, seed=1, **options), kept)
    assert len(second) < len(first) < len(ROWS)
    for row, sample in zip(load(twice), second, strict=True):
        earlier = first[sample.index]
        assert list(row) == list(earlier)
        assert (int(row["_index"]), row["id"]) == (int(earlier["_index"]), earlier["id"])
        assert float(row["_weight"]) == float(earlier["_weight"]) * sample.weight
        shift = float(earlier["_log_odds_shift"]) + sample.log_odds_shift
        assert like(0.0, row["_log_odds_shift"]) == (None if math.isnan(shift) else shift)


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize(
    ("method", "target"), [("soft-nearmiss", "csv"), ("enn|smote", "parquet"), ("smote", "jsonl")]
)
def test_each_row_is_kept_or_dropped(source, method, target, cli, small_chunks):
    flags = ["--method", method, "--lookahead", 20, "--dropped", f"dropped.{target}"]
    cli("file", save(ROWS, f"in.{source}"), "-o", "out.csv", *LABEL, *flags, "--seed", 1)
    kept = [int(row["_index"]) for row in load("out.csv") if row["_synthetic"] == "false"]
    dropped = load(f"dropped.{target}")
    assert bool(dropped) == (method != "smote")
    assert sorted(kept + indexes(f"dropped.{target}")) == list(range(len(ROWS)))
    for row in dropped:
        given = ROWS[int(row["_index"])]
        assert list(row) == [*given, "_index", "_keep_probability"]
        assert {name: like(given[name], row[name]) for name in given} == given
        chance = float(row["_keep_probability"])
        assert 0 < chance < 1 if method == "soft-nearmiss" else chance == 0


def test_a_dropped_row_has_the_chance_that_it_had(cli):
    flags = [*LABEL, "--method", "random", "--keep", 0.25, "--minority", 1]
    command = ["file", save(ROWS, "in.csv"), "-o", "out.csv", *flags, "--dropped"]
    cli(*command, "dropped.parquet")
    assert {row["_keep_probability"] for row in load("dropped.parquet")} == {0.25}
    assert "is also" in cli(*command, "in.csv", fails=True).stderr


def test_another_prefix_leaves_an_earlier_sample_as_it_is(cli):
    cli("file", save(ROWS, "in.csv"), "-o", "once.csv", *LABEL, "--method", "smote")
    again = ["file", "once.csv", "-o", "twice.csv", *LABEL]
    assert "leave out --weight" in cli(*again, "--weight", "card_age_days", fails=True).stderr
    shown = cli(*again, "--prefix", "again_").stderr
    assert "earlier run): _index, _weight, _log_odds_shift, _synthetic" in shown
    once = load("once.csv")
    assert all(row.items() > once[int(row["again_index"])].items() for row in load("twice.csv"))


def test_a_sampler_can_go_on_to_a_second_file_unless_it_holds_rows(tmp_path):
    first, second = save(ROWS[:200], tmp_path / "1.csv"), save(ROWS[200:], tmp_path / "2.csv")
    sampler, output = build_sampler("enn"), tmp_path / "out.csv"
    for source in (first, second):
        resample_file(sampler, source, output, label="fraud")
    whole = sample_in_python(build_sampler("enn"), ROWS)
    assert indexes(output) == [sample.index - 200 for sample in whole if sample.index >= 200]

    sampler = build_sampler("smote")
    resample_file(sampler, first, output, label="fraud")
    with pytest.raises(FileError, match="clone"):
        resample_file(sampler, second, output, label="fraud")
