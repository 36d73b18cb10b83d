"""Makes a kafka-python consumer hand over whole record batches, which we then cut up.

The client builds two objects for every record, which is most of the cost of dropping an event.
It still checks each batch's CRC, skips aborted ones and tracks the position. This reaches into
its internals, so pyproject.toml admits only the minor version that the tests have run against.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from kafka.consumer.fetcher import Fetcher
from kafka.record.default_records import DefaultRecord, DefaultRecordBatch
from kafka.record.util import decode_varint
from numpy.typing import NDArray

from ..base import Fetched, Record

_WORTH_AN_ARRAY = 150  # records in a batch


def poll_whole_batches(consumer: Any) -> None:
    """From now on, each message that `consumer` polls stands for a batch."""
    consumer._fetcher.PartitionRecords = _PartitionRecords


def as_fetched(partition: int, messages: Sequence[Any], start: int, position: int) -> Fetched:
    """The records in `messages` from offset `start` on, which may lie inside the first batch."""
    values: list[bytes | None] = []
    homes: list[Any] = []
    places: list[int] = []
    for message in messages:
        if isinstance(message.value, _WholeBatch):
            message.value.cut(values, places)
        else:  # a single record, in a format from before Kafka 0.11
            values.append(message.value)
            places.append(-1)
        homes += [message] * (len(values) - len(homes))

    def record(row: int) -> Record:
        found = homes[row] if places[row] < 0 else homes[row].value.record_at(places[row])
        return Record(found.key, found.value, found.headers, found.timestamp, found.offset)

    def timestamps(start: int, stop: int) -> list[int]:
        stamps: list[int] = []
        while start < stop:
            home = homes[start]
            end = bisect_right(homes, home.offset, start, stop, key=attrgetter("offset"))
            is_single = places[start] < 0
            stamps += [home.timestamp] if is_single else home.value.timestamps(places[start:end])
            start = end
        return stamps

    first = bisect_left(range(len(values)), start, key=lambda row: record(row).offset)
    return Fetched(partition, values[first:], position, record, timestamps, first)


class _WholeBatch(DefaultRecordBatch):  # type: ignore[misc]
    """Iterates as one record, with the batch's last offset and the batch as its value."""

    __slots__ = ()

    def __iter__(self) -> Iterator[Any]:
        yield DefaultRecord(0, self.last_offset, 0, 0, None, self, [])

    def __len__(self) -> int:
        return int(self.records_count)

    def cut(self, values: list[bytes | None], places: list[int]) -> None:
        """Append each record's value, and its place for `record_at`."""
        self._maybe_uncompress()
        data, place = bytes(self._buffer), self._pos
        for _ in range(self.records_count):
            places.append(place)
            length, at = decode_varint(data, place)
            place = at + length
            at += 1  # a byte of attributes
            while data[at] > 0x7F:  # the timestamp and the offset, stepped over and not decoded
                at += 1
            at += 1
            while data[at] > 0x7F:
                at += 1
            length, at = decode_varint(data, at + 1)  # of the key, -1 for none
            length, at = decode_varint(data, at + length if length > 0 else at)
            values.append(data[at : at + length] if length >= 0 else None)

    def timestamps(self, places: list[int]) -> list[int]:
        if self.timestamp_type == self.LOG_APPEND_TIME:
            return [self.max_timestamp] * len(places)
        if len(places) >= _WORTH_AN_ARRAY:
            deltas = _timestamp_deltas(np.frombuffer(self._buffer, np.uint8), np.array(places))
            return (self.first_timestamp + deltas).tolist()  # type: ignore[no-any-return]
        data, first, stamps = self._buffer, self.first_timestamp, []
        for at in places:
            while data[at] > 0x7F:  # the record's length
                at += 1
            stamps.append(first + decode_varint(data, at + 2)[0])
        return stamps

    def record_at(self, place: int) -> Any:
        self._pos: int = place  # type: ignore[misc]
        return self._read_msg()


def _timestamp_deltas(data: NDArray[np.uint8], at: NDArray[np.int64]) -> NDArray[np.int64]:
    """Decodes the zigzag varint of every record at once, a byte at a time."""
    while (goes_on := data[at] > 0x7F).any():  # the record's length
        at += goes_on
    at += 2
    zigzag, shift, goes_on = np.zeros(len(at), np.int64), 0, np.ones(len(at), bool)
    while goes_on.any():
        byte = data[at] * goes_on
        zigzag |= (byte & 0x7F).astype(np.int64) << shift
        goes_on, shift = byte > 0x7F, shift + 7
        at += goes_on
    return (zigzag >> 1) ^ -(zigzag & 1)


class _WholeBatches:
    def __init__(self, records: Any) -> None:
        self._records = records

    def next_batch(self) -> Any:
        batch = self._records.next_batch()
        is_modern = isinstance(batch, DefaultRecordBatch)
        if is_modern and batch.records_count and not batch.is_control_batch:
            batch.__class__ = _WholeBatch
        return batch


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _unpack_records(self, partition: Any, records: Any, *deserializers: Any) -> Any:
        return super()._unpack_records(partition, _WholeBatches(records), *deserializers)

    def _contains_abort_marker(self, batch: Any) -> bool:
        """Compaction can empty a transaction marker. The client raises on one, at every retry."""
        return bool(batch.records_count and super()._contains_abort_marker(batch))
