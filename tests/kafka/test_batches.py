"""Our reading of a record batch, against the client's own writer."""

from types import SimpleNamespace

import numpy as np
import pytest
from kafka.record.default_records import DefaultRecordBatchBuilder

from stream_resample.connectors.kafka.clients.kafka_python import batches


@pytest.mark.parametrize("count", [1, 20, 1000])
def test_values_and_timestamps_are_those_that_were_written(count):
    generator = np.random.default_rng(count)
    stamps = [2 * 10**12 + int(generator.normal(0, 10 ** (n % 12))) for n in range(count)]
    values = [b"x" * int(size) for size in generator.choice([0, 1, 70, 9000], count)]
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 2**24)
    for offset, (stamp, value) in enumerate(zip(stamps, values, strict=True)):
        builder.append(offset, stamp, None, value, [])
    message = SimpleNamespace(value=batches._WholeBatch(bytes(builder.build())), offset=count - 1)
    fetched = batches.as_fetched(0, [message], 0, count)
    assert (fetched.values, fetched.timestamps()) == (values, stamps)
