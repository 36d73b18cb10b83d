"""Events to sample, and what sampling them without Spark gives."""

import decimal
import itertools
import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import functions as sql

from stream_resample.connectors.files import resample_file
from stream_resample.connectors.spark import resample

KEYS = {"label": "fraud", "order_by": "id"}


def payments(count, rate=0.03, seed=0):
    generator = np.random.default_rng(seed)
    fraud = generator.random(count) < rate
    return pa.table(
        {
            "id": np.arange(count),
            "amount": generator.normal(2 * fraud),
            "distance": generator.normal(fraud).astype(np.float32),
            "country": generator.choice(["DE", "FR", "BR"], count),
            "fraud": fraud.astype(np.int32),
        }
    )


def with_awkward_columns(table):
    """Values that pandas, Python's dates or a careless cast would change."""
    far = [-(2**59), 2**59 + 1, None, 1_774_747_800_000_001, -12_219_292_800_000_001]
    item = pa.struct({"n": pa.int64(), "at": pa.timestamp("us", "UTC")})
    columns = {
        "long id": pa.array([2**53 + 1, None, -(2**63), 2**63 - 1]),
        "a.b": pa.array([float("nan"), None, -0.0, float("inf"), 5e-324]),
        "`tick`": pa.array(["", None, " é\x00", "NA", "𝄞"]),
        "zoned": pa.array(far, pa.timestamp("us", "UTC")),
        "unzoned": pa.array(far, pa.timestamp("us")),
        "day": pa.array([-800_000, 3_000_000, None, -141_428], pa.date32()),
        "exact": pa.array([decimal.Decimal("9" * 20 + "." + "9" * 18), None, 0]),
        "raw": pa.array([b"\xff\x00", None, b""]),
        "flag": pa.array([True, None, False]),
        "items": pa.array([[{"n": 2**53 + 1, "at": far[0]}, None], [], None], pa.list_(item)),
        "tags": pa.array([[("b", None), ("a", float("nan"))], [], None], pa.map_("str", "f8")),
        "card": pa.array([{"x.y": {"n": 2**60 + 1, "at": far[1]}}, {"x.y": None}, None]).cast(
            pa.struct({"x.y": item})
        ),
    }
    for name, values in columns.items():
        table = table.append_column(name, values.take(np.arange(len(table)) % len(values)))
    return table


def replaced(table, name, values):
    return table.set_column(table.column_names.index(name), name, pa.chunked_array([values]))


def write(table, folder, files=1, name="part"):
    """In a random order."""
    folder.mkdir(exist_ok=True)
    shuffled = np.random.default_rng(files).permutation(len(table))
    for number, rows in enumerate(np.array_split(shuffled, files)):
        pq.write_table(table.take(rows), folder / f"{name}-{number}.parquet")
    return str(folder)


def shards_of(spark, count, shards):
    """Each id's shard, by the manual's formula."""
    return spark.range(count).select(sql.pmod(sql.xxhash64("id"), sql.lit(shards))).toArrow()[0]


def by_file(table, shard_of, sampler_for, folder, **options):
    """Each shard's rows through `file`."""
    parts, shards = [], pc.max(shard_of).as_py() + 1
    for shard in range(shards):
        pq.write_table(table.filter(pc.equal(shard_of, shard)), source := folder / "shard.parquet")
        sample = folder / "sample.parquet"
        resample_file(sampler_for(shard), source, sample, **{"label": "fraud"} | options)
        part = pq.read_table(sample)
        parts.append(replaced(part, "_index", part["_index"].to_numpy() * shards + shard))
    return pa.concat_tables(parts)


def by_sampler(table, shard_of, sampler_for):
    """The id and the weight of what each shard's sampler emits, with no connector."""
    emitted = []
    for shard in range(pc.max(shard_of).as_py() + 1):
        rows = table.filter(pc.equal(shard_of, shard))
        batch = sampler_for(shard).resample_many(rows.drop_columns("fraud"), rows["fraud"])
        emitted += zip(rows["id"].take(batch.index).to_pylist(), batch.weight, strict=True)
    return sorted(emitted)


def verdicts(sample):
    return sorted(zip(sample["id"].to_pylist(), sample["_weight"].to_pylist(), strict=True))


def bits(column):
    """Plain values that differ wherever a bit does."""
    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind, valid = column.type, column.is_valid().to_pylist()
    if pa.types.is_struct(kind):
        values = zip(*map(bits, column.flatten()), strict=True)
    elif pa.types.is_nested(kind):
        items = bits(column.values)
        values = (items[a:b] for a, b in itertools.pairwise(column.offsets.to_pylist()))
    elif pa.types.is_floating(kind) or pa.types.is_temporal(kind):
        values = column.view(f"int{kind.bit_width}").to_pylist()
    else:
        values = column.to_pylist()
    return [value if present else None for value, present in zip(values, valid, strict=True)]


def assert_same_rows(actual, expected):
    assert actual.column_names == expected.column_names
    assert len(actual) == len(expected) > 0
    left, right = (
        sorted(zip(*map(bits, t.columns), strict=True), key=repr) for t in (actual, expected)
    )
    for one, other in zip(left, right, strict=True):
        assert one == other


class Stream:
    """A folder of files, each a micro-batch, sampled into another."""

    def __init__(self, spark, folder):
        self.spark, self.folder = spark, folder
        self.source, self.sink = str(folder / "source"), str(folder / "sink")
        self.files = 0

    def add(self, table):
        self.files += 1
        write(table, self.folder / "source", name=self.files)
        os.utime(f"{self.source}/{self.files}-0.parquet", (self.files,) * 2)  # Spark's order

    def run(self, sampler, then=lambda sample: sample, **options):
        """Returns all that has been committed, in this run or before."""
        read = self.spark.read.option("mergeSchema", True).parquet
        rows = self.spark.readStream.schema(read(self.source).schema).option(
            "maxFilesPerTrigger", 1
        )
        sample = then(resample(rows.parquet(self.source), sampler, **KEYS | options))
        writer = sample.writeStream.option("checkpointLocation", str(self.folder / "checkpoint"))
        writer.trigger(availableNow=True).start(self.sink).awaitTermination()
        parts = [
            pq.read_table(name.removeprefix("file://")) for name in read(self.sink).inputFiles()
        ]
        return pa.concat_tables(parts, promote_options="default")
