"""The input topic as the worker, the trainer and the source all read it."""

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Collection, Mapping

from .clients import client_for
from .clients.base import RECORDS_PER_POLL, Bounds, Fetched
from .clients.cluster import Cluster
from .errors import OffsetGoneError, OutageError

POLL_SECONDS = 0.1
FIRST_PORTION = 32
SECONDS_PER_PORTION = 0.25


class Feed:
    """Hands out records in portions that take the caller well under a second.

    However slow the sampler or model, the caller thus gets back to its group and to signals in
    time.
    """

    def __init__(self, cluster: Cluster, topic: str, group: str | None = None) -> None:
        self.ends: dict[int, int] | None = None
        self.positions: dict[int, int] = {}
        self._cluster = cluster
        self._reader = client_for(cluster).Reader(cluster, topic, group)
        self._reading: set[int] = set()
        self._waiting: deque[Fetched] = deque()
        self._portion = FIRST_PORTION
        self._handed_out_at = time.monotonic()

    def bounds(self, partitions: Collection[int]) -> dict[int, Bounds]:
        return self._reader.bounds(partitions)

    def stop_at(self, extent: Mapping[int, Bounds]) -> None:
        """Read nothing past these ends, and nothing of partitions added later."""
        self.ends = {partition: bounds.end for partition, bounds in extent.items()}

    def start(self, positions: Mapping[int, int]) -> None:
        """Read these partitions from these offsets, and no others."""
        for partition in self._reading:
            self._reader.remove(partition)
        self._waiting.clear()
        self.positions = dict(positions)
        self._reading = {p for p in positions if not self.has_ended(p)}
        for partition in self._reading:
            self._reader.add(partition, positions[partition])

    def has_ended(self, partition: int) -> bool:
        return self.ends is not None and self.positions[partition] >= self.ends.get(partition, 0)

    @property
    def exhausted(self) -> bool:
        return self.ends is not None and all(map(self.has_ended, self.positions))

    def lag(self) -> dict[int, int]:
        marks = {p: self._reader.high_watermark(p) for p in self._reading}
        return {p: max((marks.get(p) or 0) - offset, 0) for p, offset in self.positions.items()}

    def poll(self, timeout: float = POLL_SECONDS) -> Fetched | None:
        busy = time.monotonic() - self._handed_out_at
        if not self._waiting:
            self._fetch(timeout)
        if not self._waiting:
            return None
        factor = 2 if busy < SECONDS_PER_PORTION else 0.5
        self._portion = max(1, min(int(self._portion * factor), RECORDS_PER_POLL))
        fetched = self._waiting.popleft()
        if len(fetched.values) > self._portion:
            self._waiting.appendleft(_tail(fetched, self._portion))
            fetched = _head(fetched, self._portion, fetched.record(self._portion).offset)
        self.positions[fetched.partition] = fetched.position
        self._handed_out_at = time.monotonic()
        return fetched

    def close(self) -> None:
        self._reader.close()

    def _fetch(self, timeout: float) -> None:
        if not self._reading:
            time.sleep(timeout)
            return
        try:
            self._waiting.extend(map(self._within_end, self._reader.poll(timeout)))
        except OffsetGoneError as error:
            raise OutageError(str(error)) from None  # on starting again, `check_position` says why
        if time.monotonic() - self._handed_out_at > self._cluster.session_timeout / 2:
            # Both clients are silent about a dead broker, so ask it something that needs an answer.
            self._reader.bounds([min(self.positions)])
            self._handed_out_at = time.monotonic()

    def _within_end(self, fetched: Fetched) -> Fetched:
        if self.ends is None or fetched.position < (end := self.ends[fetched.partition]):
            return fetched
        self._reader.remove(fetched.partition)
        self._reading.remove(fetched.partition)
        rows = range(len(fetched.values))
        return _head(fetched, bisect_left(rows, end, key=lambda r: fetched.record(r).offset), end)


def _head(fetched: Fetched, count: int, position: int) -> Fetched:
    return fetched._replace(values=fetched.values[:count], position=position)


def _tail(fetched: Fetched, skip: int) -> Fetched:
    return fetched._replace(values=fetched.values[skip:], first_row=fetched.first_row + skip)


def check_position(topic: str, partition: int, position: int, bounds: Bounds) -> None:
    """Refuse to resume where that would silently skip or repeat events."""
    place = f"partition {partition} of {topic!r} was read up to offset {position}"
    if position < bounds.start:
        raise OffsetGoneError(f"{place}, but the events before {bounds.start} have expired")
    if position > bounds.end:
        raise OffsetGoneError(f"{place}, but it ends at {bounds.end}: the topic was replaced")
