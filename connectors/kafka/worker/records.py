"""Kafka records as a sampler's `originals`, so that it holds them back and saves them."""

from functools import cached_property
from typing import Any

from msgspec.structs import astuple

from stream_resample.events.tables import ListTable, Table
from stream_resample.kernels.structs import Array

from ..clients.base import Fetched, Record


def as_original(record: Record) -> list[Any]:
    return list(astuple(record))


class LazyRecords(ListTable):
    """Each entry is a row of `fetched`, or an original. Most are dropped, and so never built."""

    def __init__(self, fetched: Fetched, entries: list[Any]) -> None:
        self._fetched = fetched
        self._entries = entries

    @cached_property
    def native(self) -> list[Any]:
        record = self._fetched.record
        return [as_original(record(e)) if type(e) is int else e for e in self._entries]

    def __len__(self) -> int:
        return len(self._entries)

    def take(self, rows: Array) -> ListTable:
        entries = list(map(self._entries.__getitem__, rows.tolist()))
        return LazyRecords(self._fetched, entries) if entries else ListTable([])

    def after(self, earlier: Table) -> Table:
        return LazyRecords(self._fetched, earlier.rows() + self._entries)
