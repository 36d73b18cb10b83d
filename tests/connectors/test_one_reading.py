"""The same records get the same verdicts from every connector. `tests/kafka` has the worker."""

import json

import pandas as pd
import pytest

import stream_resample as sr
from stream_resample.connectors.files import read_events, resample_file
from stream_resample.connectors.iterators import resample
from stream_resample.evaluation.models import build_model
from stream_resample.methods import build_sampler

from .records import LABEL, METHODS, OPTIONS, expected_samples, untidy_records
from .tables import load, save

RECORDS = untidy_records()


def verdict(sample):
    return sample.index, sample.weight, sample.synthetic


def as_text(value):
    if isinstance(value, dict):
        return {name: as_text(inner) for name, inner in value.items()}
    return value if value is None or isinstance(value, list) else str(value)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("target", ["jsonl", "parquet"])
def test_every_connector_gives_the_same_verdicts(method, target, tmp_path, small_chunks):
    expected = expected_samples(method, RECORDS)
    iterated = resample(build_sampler(method, **OPTIONS), RECORDS, label=LABEL)
    assert list(map(verdict, iterated)) == list(map(verdict, expected))

    texts = list(map(as_text, RECORDS))
    for source in (save(RECORDS, tmp_path / "in.jsonl"), save(texts, tmp_path / "in.parquet")):
        output, sampler = tmp_path / f"out.{target}", build_sampler(method, **OPTIONS)
        resample_file(sampler, source, output, label=LABEL)
        rows = load(output)
        assert [(r["_index"], r["_weight"], r["_synthetic"]) for r in rows] == [
            verdict(sample) for sample in expected
        ]
        for row, sample in zip(rows, expected, strict=True):
            tx = json.loads(row["tx"]) if isinstance(row["tx"], str) else row["tx"]
            assert (float(tx["amount"]), tx["tags"]) == (float(sample.x["tx"]["amount"]), ["a"])


@pytest.mark.parametrize("method", METHODS)
def test_a_csv_of_the_records_gives_those_verdicts_too(method, cli):
    flat = pd.json_normalize(list(map(as_text, RECORDS))).drop(columns=["tx.tags", "card"])
    flat.to_csv("in.csv", index=False)
    flags = ["--seed", 3, "--window", 400, "--lookahead", 5, "--ignore", "review"]
    cli(
        "file",
        "in.csv",
        "-o",
        "out.parquet",
        "--label",
        LABEL,
        "--method",
        method,
        *flags,
        "--missing",
        "unknown",
    )
    written = [(r["_index"], r["_weight"], r["_synthetic"]) for r in load("out.parquet")]
    # In a CSV file, a word among numbers is a bad cell unless it is named as missing.
    records = [x | {"age": None} if x["age"] == "unknown" else x for x in RECORDS]
    assert written == list(map(verdict, expected_samples(method, records)))


def test_compare_on_a_dump_predicts_the_stream(tmp_path):
    def compared(events, **options):
        sampler = sr.SoftNearMiss(**OPTIONS | {"lookahead": 0} | options)
        comparison = sr.compare(events, {"it": sampler}, seeds=[3])
        return comparison.results["it"].runs[0], comparison

    pairs = [(record, record["review"]["fraud"]) for record in RECORDS]
    direct, comparison = compared(pairs)
    dump = save(RECORDS, tmp_path / "dump.jsonl")
    dumped, _ = compared(read_events(dump, LABEL, ignore=["review"]))
    sampler = sr.SoftNearMiss(**OPTIONS | {"lookahead": 0})
    kept = len(list(resample(sampler, RECORDS, label=LABEL)))
    assert direct.share_kept == dumped.share_kept == kept / comparison.events
    assert direct.average_precision == pytest.approx(dumped.average_precision, abs=0.02)
    assert not comparison.leaks


def test_a_model_learns_one_class_from_many_spellings_and_reads_nested_events():
    model = sr.ResampledClassifier(sr.SoftNearMiss(**OPTIONS), build_model(ignore=["review", "id"]))
    for record in RECORDS:
        model.learn_one(record, record["review"]["fraud"])
    small, large = (model.predict_proba_one({"tx": {"amount": a}}) for a in ("5", "300"))
    assert small.keys() == {0, 1}
    assert large[1] > 5 * small[1]


def test_an_iterator_takes_a_default_label_and_otherwise_refuses_one_sided_labels():
    records = [{"a": row} | ({"y": 1} if row % 50 == 49 else {}) for row in range(1000)]
    with pytest.raises(sr.ResampleError, match="default_label=0"):
        list(resample(sr.RandomUnderSampler(), records, label="y"))
    kept = list(resample(sr.RandomUnderSampler(seed=0), records, label="y", default_label=0))
    assert 20 < sum(sample.y == 0 for sample in kept) < 70
