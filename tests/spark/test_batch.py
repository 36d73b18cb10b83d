import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyspark.errors import PythonException
from pyspark.sql import functions as sql

import stream_resample as sr
from stream_resample.connectors.spark import census, resample
from stream_resample.errors import ResampleError, SettingsError

from .frames import (
    KEYS,
    assert_same_rows,
    by_file,
    by_sampler,
    payments,
    replaced,
    shards_of,
    verdicts,
    with_awkward_columns,
    write,
)

PAYMENTS = payments(12_000)


@pytest.fixture
def frame(spark, tmp_path):
    return lambda table, files=1: spark.read.parquet(write(table, tmp_path / f"in-{files}", files))


def test_each_shard_is_the_offline_run_however_the_input_lies(spark, frame, setting):
    expected = by_sampler(
        PAYMENTS, shards_of(spark, len(PAYMENTS), 3), lambda shard: sr.SoftNearMiss(seed=5 + shard)
    )
    sample = resample(frame(PAYMENTS), sr.SoftNearMiss(seed=5), **KEYS, shards=3)
    assert verdicts(sample.toArrow()) == expected
    setting("spark.sql.execution.arrow.maxRecordsPerBatch", 77)
    sample = resample(frame(PAYMENTS, 5).repartition(4), sr.SoftNearMiss(seed=5), **KEYS, shards=3)
    assert verdicts(sample.coalesce(1).toArrow()) == expected


def test_every_column_comes_out_bit_for_bit(frame):
    table = with_awkward_columns(payments(1500))
    given = frame(table)
    sample = resample(given, sr.SMOTE(lookahead=50), **KEYS)
    assert sample.schema.fields[:-4] == given.schema.fields
    rows = (
        sample.toDF(*map(str, range(len(sample.columns)))).toArrow().rename_columns(sample.columns)
    )
    assert_same_rows(rows.filter(~pc.field("_synthetic")).select(table.column_names), table)
    made = rows.filter(pc.field("_synthetic"))
    parents, copied = table.take(made["_index"]), ["zoned", "day", "items", "tags"]
    assert_same_rows(made.select(copied), parents.select(copied))


@pytest.mark.parametrize("large_types", [False, True])
def test_sparks_own_types_come_out_as_they_went_in(spark, setting, large_types):
    setting("spark.sql.execution.arrow.useLargeVarTypes", large_types)
    given = spark.range(300).selectExpr(
        "id",
        "int(id % 10 = 0) AS fraud",
        "sin(id) AS amount",
        """if(id = 5, NULL, parse_json(concat('{"n":', id, '}'))) AS variant""",
        "make_dt_interval(int(id)) AS wait",
        "collate(if(id % 2 = 0, 'a', 'A'), 'UTF8_LCASE') AS letter",
        "NULL AS nothing",
        "if(id % 3 = 0, NULL, named_struct('n', 1, 'all', array(id))) AS strict",
    )
    sample = resample(given, sr.SMOTE(), **KEYS).where("NOT _synthetic").select(given.columns)
    assert sample.schema == given.schema
    assert repr(sample.collect()) == repr(given.collect())


def untidy(table):
    fraud, count = table["fraud"].to_numpy(), len(table)
    spelt = np.where(fraud, np.resize(["1", "TRUE", " 1.0"], count), np.resize(["0", "?"], count))
    review = pa.StructArray.from_arrays(
        [pa.array(spelt), table["distance"].combine_chunks()],
        ["fraud", "distance"],
        mask=pa.array((fraud == 0) & (np.arange(count) % 7 == 0)),
    )
    return pa.table(
        {
            "id": table["id"],
            "amount": [f"{amount:.2f}".replace(".", ",") for amount in table["amount"].to_pylist()],
            "price": pc.round(table["amount"], 2).cast(pa.decimal128(6, 2)),
            "country": table["country"],
            "day": pa.array(np.arange(count, dtype=np.int32) // 100, pa.date32()),
            "review": review,
            "cost": np.resize([1.0, 2.5], count),
        }
    )


@pytest.mark.parametrize(
    "sampler_for",
    [
        lambda seed: (
            sr.RandomUnderSampler(majority_per_minority=9, seed=seed) | sr.SMOTE(seed=seed)
        ),
        lambda seed: sr.EditedNearestNeighbours(lookahead=200, time="day", max_age="5d"),
        lambda seed: sr.GuidedUnderSampler(keep="10%", seed=seed),
    ],
    ids=["chain", "lookahead", "guided"],
)
def test_rows_are_read_and_made_as_by_file(spark, frame, tmp_path, sampler_for):
    table = untidy(PAYMENTS[:7000])
    options = {"label": "Review.Fraud", "weight": "cost", "default_label": 0}
    sample = resample(frame(table), sampler_for(1), order_by="id", shards=2, **options)
    shard_of = shards_of(spark, len(table), 2)
    expected = by_file(table, shard_of, lambda shard: sampler_for(1 + shard), tmp_path, **options)
    assert_same_rows(sample.toArrow(), expected)


def test_the_default_label_fills_a_struct_that_is_null(spark):
    review = "if(id % 10 = 0, named_struct('fraud', 1.0, 'by', 'bank'), NULL) AS review"
    given, options = (
        spark.range(20).selectExpr("id", review),
        {"order_by": "id", "default_label": 0},
    )
    sample = resample(given, sr.ClassWeights(), label="review.fraud", **options)
    assert [tuple(row.review) for row in sample.take(2)] == [(1, "bank"), (0, None)]


def test_ties_are_broken_by_content_and_not_by_arrival(frame):
    # Rows that only the place of a null or a map's values tell apart.
    count = 3000
    number, left = np.arange(count) // 4, np.arange(count) % 2 == 0
    table = pa.table(
        {
            "day": number // 400,
            "a": pa.array(number, mask=left),
            "b": pa.array(number, mask=~left),
            "m": pa.array([[("k", n % 4 // 2)] for n in range(count)], pa.map_("str", "i8")),
            "fraud": number % 25 == 0,
        }
    )
    first, second = (
        resample(frame(table, files), sr.RandomUnderSampler(seed=1), label="fraud", order_by="day")
        for files in (1, 3)
    )
    assert_same_rows(first.toArrow(), second.toArrow())


def test_a_sampler_with_no_seed_gives_one_sample_each_time_that_spark_computes_it(frame):
    given = frame(PAYMENTS)
    one, other = (resample(given, sr.RandomUnderSampler(), **KEYS) for _ in range(2))
    assert verdicts(one.toArrow()) == verdicts(one.toArrow()) != verdicts(other.toArrow())


def test_size_is_for_the_whole_frame(frame):
    given, frauds = frame(PAYMENTS), pc.sum(PAYMENTS["fraud"]).as_py()
    with pytest.warns(UserWarning, match="each of 9 shards has about 40 minority events"):
        sample = resample(given, sr.SoftNearMiss(size=1500, seed=1), **KEYS, shards=9).toArrow()
    assert 1485 <= len(sample) <= 1500
    assert pc.sum(sample["fraud"]).as_py() == frauds
    with pytest.raises(SettingsError, match=f"the minority alone has {frauds}"):
        resample(given, sr.SoftNearMiss(size=frauds - 1), **KEYS)


def test_the_default_gives_every_shard_enough_to_learn_from(frame, monkeypatch):
    given, sampler = frame(PAYMENTS), sr.RandomUnderSampler(seed=1)
    monkeypatch.setattr(census, "MINORITY_PER_SHARD", 100)
    assert resample(given, sampler, **KEYS).rdd.getNumPartitions() == 1
    monkeypatch.setattr(census, "ROWS_PER_SHARD", 1000)
    chosen, named = (resample(given, sampler, **KEYS, shards=n).toArrow() for n in (None, 2))
    assert_same_rows(chosen, named)


def test_an_order_that_groups_the_labels_is_mended(frame):
    table = replaced(PAYMENTS.sort_by("fraud"), "id", np.arange(len(PAYMENTS)))
    sample = resample(frame(table), sr.SoftNearMiss(seed=1), **KEYS, shards=2).toArrow()
    legitimate, frauds = np.bincount(sample["fraud"])
    assert frauds == pc.sum(table["fraud"]).as_py()
    assert legitimate == pytest.approx(5 * frauds, rel=0.15)


def test_roles_are_the_whole_frames_whatever_a_shard_sees(spark):
    # Merchant 0 has no fraud, 1 has little, and 2 has mostly fraud.
    given = spark.range(30_000).selectExpr(
        "id",
        "CASE WHEN id % 10 = 0 THEN 2 ELSE id % 2 END AS merchant",
        "if(merchant = 2 AND id % 70 > 0 OR id % 50 = 1, 'bad', 'good') AS fraud",
    )
    keys = spark.range(50).groupBy(sql.pmod(sql.xxhash64("id"), sql.lit(3))).min("id").collect()
    given = given.withColumn(
        "key", sql.lit([key for _, key in keys]).cast("array<long>")[given.merchant]
    )
    sample = resample(given, sr.RandomUnderSampler(seed=1), **KEYS, shards=3, shard_by="key")
    rows = sample.toArrow().to_pandas()
    assert (
        rows.groupby("merchant")._index.agg(lambda index: len(set(index % 3))).tolist() == [1] * 3
    )
    assert (rows.fraud == "bad").sum() == given.where("fraud = 'bad'").count()
    assert (rows.merchant == 0).sum() < 200
    apart = given.withColumn(
        "key", sql.expr(f"bigint(if(fraud = 'bad', {keys[0][1]}, {keys[1][1]}))")
    )
    with pytest.raises(SettingsError, match="sharding by key sets the minority apart"):
        resample(apart, sr.RandomUnderSampler(), **KEYS, shards=3, shard_by="key")


def test_an_empty_frame_gives_an_empty_sample(frame):
    sample = resample(frame(PAYMENTS).where("id < 0"), sr.SoftNearMiss(), **KEYS, prefix="s_")
    assert sample.columns[-4:] == ["s_index", "s_weight", "s_log_odds_shift", "s_synthetic"]
    assert sample.collect() == []


def test_a_sample_of_a_sample_stands_for_the_first_frame(frame):
    first = resample(frame(PAYMENTS), sr.RandomUnderSampler(keep=0.5, seed=1), **KEYS)
    second = resample(first, sr.RandomUnderSampler(keep=0.25, seed=2), **KEYS, shards=2).toArrow()
    assert second.column_names == first.columns
    assert second["_index"].to_pylist() == second["id"].to_pylist()
    assert pc.max(second["_weight"]).as_py() == 8


def test_a_frame_of_one_class_gets_a_warning(frame):
    with pytest.warns(UserWarning, match="every label is 0"):
        resample(frame(PAYMENTS).where("fraud = 0"), sr.RandomUnderSampler(), **KEYS)


def test_text_that_is_not_utf8_is_named(frame):
    given = frame(PAYMENTS).withColumn("note", sql.expr("if(id = 7, string(X'ff41'), 'fine')"))
    with pytest.raises(PythonException, match="the row with id=7: column 'note' is not UTF-8"):
        resample(given, sr.SoftNearMiss(), **KEYS).collect()


def test_a_bad_row_is_named_by_its_key(frame):
    table = PAYMENTS.append_column("cost", pa.array(np.where(np.arange(12_000) == 77, -1.0, 1.0)))
    with pytest.raises(PythonException, match=r"the row with id=77: field 'cost': -1.0 is not"):
        resample(frame(table), sr.RandomUnderSampler(), **KEYS, weight="cost").collect()


@pytest.mark.parametrize(
    ("label", "minority", "message"),
    [
        ("if(id % 50 = 0, 1, NULL)", None, "default_label=0"),
        ("if(id % 50 = 0, 'fraud', 'fine')", "fraudd", "did you mean 'fraud'"),
        ("int(NULL)", None, "none of the 2,000 rows has a label"),
        ("id / 7", None, "is it a continuous column"),
    ],
)
def test_labels_that_do_not_fit_are_refused_by_the_call(spark, label, minority, message):
    given = spark.range(2000).selectExpr("id", f"{label} AS fraud")
    with pytest.raises(ResampleError, match=message):
        resample(given, sr.RandomUnderSampler(minority=minority), **KEYS)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ([], {"label": "frod"}, "label names 'frod', which is no column; did you mean 'fraud'"),
        ([], {"order_by": ["id", "when"]}, "order_by names 'when'"),
        ([], {"order_by": []}, "order_by is empty"),
        ([], {"order_by": ["id", "FRAUD"]}, "order_by has the label"),
        ([], {"shard_by": "fraud"}, "shard_by has the label"),
        ([], {"shard_by": 3}, "shard_by takes column names"),
        ([], {"shards": 0}, "shards=0 cannot be used"),
        ([], {"default_label": "fine"}, "'fine' does not fit 'fraud', which is of type int"),
        ([], {"sampler": sr.SoftNearMiss(ignore="idd")}, "names 'idd'.* did you mean 'id'"),
        (["array(id) AS ids"], {"label": "ids"}, "label cannot be 'ids'.* array<bigint>"),
        (["map(1, 2) AS m"], {"order_by": "m"}, "order_by cannot be 'm'"),
        (["current_date() AS day"], {"weight": "day"}, "weight cannot be 'day'"),
        (["array(id) AS ids"], {"sampler": sr.SMOTE(ignore="id")}, "no column can enter"),
        (["1 AS _Weight"], {}, "already has a column '_Weight'"),
        (["array() AS none"], {}, "'none' is of type array<void>"),
        (["1 AS id"], {}, "two columns are called 'id'"),
        (["INTERVAL 1 MONTH AS term"], {}, "'term' is of type interval month"),
    ],
)
def test_mistakes_are_refused_before_any_job(spark, columns, options, message):
    given = spark.range(9).selectExpr("id", "int(raise_error('a job ran')) AS fraud", *columns)
    with pytest.raises(SettingsError, match=message):
        resample(given, **{"sampler": sr.SoftNearMiss()} | KEYS | options)
