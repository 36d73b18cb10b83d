"""Join chargebacks to transactions in Spark SQL, by the rules for late labels, and sample them.

spark-submit examples/spark_late_labels.py TRANSACTIONS CHARGEBACKS SAMPLE [--wait 30d]

All three are Parquet. Transactions have `transaction_id` and `time`. Chargebacks have
`transaction_id`, `reported_at` and `fraud`, which is 0 for a reversal. Times are timestamps or Unix
seconds.
"""

import argparse

from pyspark.sql import SparkSession

from stream_resample import SoftNearMiss
from stream_resample.connectors.spark import resample
from stream_resample.durations import duration_seconds

# Keys compare as ids: 1001, "1001" and 1001.0 match, and 19 digits stay exact.
KEY = r"""
    CASE WHEN typeof(transaction_id) NOT IN ('float', 'double')
         THEN regexp_replace(trim(string(transaction_id)), '^(0|-?[1-9]\\d*)[.]0+$', '$1')
         WHEN abs(double(transaction_id)) >= pow(2, 53) THEN raise_error('an id has lost digits')
         ELSE string(bigint(transaction_id)) END
"""
TABLES = f"""
    WITH events AS (
        SELECT *, {KEY} AS _key, timestamp(time) AS _at,
               timestamp(time) + make_dt_interval(0, 0, 0, :wait) AS _due
        FROM transactions
        WHERE assert_true(transaction_id IS NOT NULL AND time IS NOT NULL, 'no id or time') IS NULL
    ),
    reports AS (
        SELECT {KEY} AS _key, timestamp(reported_at) AS _reported, int(fraud) AS verdict
        FROM chargebacks
    ),
    -- Labels are known up to the latest report. The clock matures nothing.
    known AS (
        SELECT coalesce(timestamp(:as_of), max(_reported)) AS until
        FROM reports WHERE _reported <= now()
    ),
    verdicts AS (SELECT * FROM reports WHERE _key IS NOT NULL AND verdict IS NOT NULL)
"""
# The last verdict within the wait, or else 0. An immature event waits even if it is known to be
# fraud, or the newest weeks would be all fraud. Of two verdicts at one time, fraud wins.
LABELLED = f"""
    {TABLES},
    histories AS (
        SELECT _key, sort_array(collect_list(struct(_reported, verdict))) AS _history
        FROM verdicts GROUP BY _key
    )
    SELECT * EXCEPT (_key, _at, _due, _history),
           coalesce(try_element_at(filter(_history, v -> v._reported <= _due), -1).verdict, 0)
           AS fraud
    FROM events LEFT JOIN histories USING (_key)
    WHERE _due <= (SELECT until FROM known)
"""
COUNTS = f"""
    {TABLES},
    sequenced AS (
        SELECT *, lag(verdict) OVER (PARTITION BY _key ORDER BY _reported, verdict) AS before
        FROM verdicts
    )
    SELECT count_if(_reported <= _due) AS matched,
           count_if(_reported > _due) AS too_late,
           count_if(_due IS NULL) AS with_no_event,
           count_if(verdict = before) AS repeated,
           count_if(verdict <> before) AS reversed,
           percentile(round((double(_reported) - double(_at)) / 86400, 1), array(.5, .9, .99))
           AS days_of_delay
    FROM sequenced LEFT JOIN (SELECT _key, _at, _due FROM events) USING (_key)
"""

parser = argparse.ArgumentParser(description=__doc__)
for name in ("transactions", "chargebacks", "sample"):
    parser.add_argument(name)
parser.add_argument("--wait", type=duration_seconds, default="30d")
parser.add_argument("--as-of", help="the time up to which the chargebacks are complete")
given = parser.parse_args()
values = {"wait": given.wait, "as_of": given.as_of}

spark = SparkSession.builder.getOrCreate()
spark.read.parquet(given.transactions).drop("fraud").createOrReplaceTempView("transactions")
spark.read.parquet(given.chargebacks).createOrReplaceTempView("chargebacks")

counts = spark.sql(COUNTS, values).first()
print(counts.asDict())
if counts.too_late + counts.with_no_event > counts.matched:
    raise SystemExit("Most chargebacks match nothing or are too late: check the ids and --wait.")

# Cached, since `resample` reads it twice.
labelled = spark.sql(LABELLED, values).cache()
sampler = SoftNearMiss(ignore=["transaction_id", "time"], seed=1)
sample = resample(labelled, sampler, label="fraud", order_by=["time", "transaction_id"])
sample.write.parquet(given.sample)
