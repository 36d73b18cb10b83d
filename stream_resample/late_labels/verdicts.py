"""The labels that are held, by key, and what is known of each."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from .counts import DELAY_QUANTILES, LabelCounts
from .keys import Key
from .times import NEVER, SECOND

FORGOTTEN_DELAYS_KEPT = 10_000


class Verdict(msgspec.Struct, gc=False):
    """`rank` breaks ties in time. One that is `behind` came after its time had matured.

    `delay` is the time since its event, once that has been seen.
    """

    time: int
    rank: int
    label: Any
    behind: bool = False
    delay: int | None = None


class Verdicts:
    def __init__(self, wait: int) -> None:
        self._wait = wait
        # Nearly every key has one verdict, and a list round it would take a third more memory.
        self._by_key: dict[Key, Verdict | list[Verdict]] = {}
        self._whole_keys: NDArray[np.int64] | None = None
        self.settled = LabelCounts()
        """The counts that no held verdict shows."""
        self.counted_until = NEVER
        self._forgotten_delays = deque[int](maxlen=FORGOTTEN_DELAYS_KEPT)

    def __len__(self) -> int:
        return len(self._by_key)

    def __iter__(self) -> Iterator[tuple[Key, list[Verdict]]]:
        return ((key, self.of(key)) for key in self._by_key)

    def of(self, key: Key) -> list[Verdict]:
        """In their order."""
        held = self._by_key.get(key, [])
        return held if isinstance(held, list) else [held]

    def add(self, key: Key, verdict: Verdict) -> None:
        if key not in self._by_key:
            self._by_key[key], self._whole_keys = verdict, None
            return
        self._by_key[key] = history = self.of(key)
        history.append(verdict)
        history.sort(key=lambda each: (each.time, each.rank))

    def rows_among(self, keys: NDArray[np.int64] | list[Key]) -> list[int]:
        """The places of the keys that have verdicts."""
        if isinstance(keys, list):
            held = self._by_key
            return [row for row, key in enumerate(keys) if key in held]
        if self._whole_keys is None:
            whole = (key for key in self._by_key if isinstance(key, int) and abs(key) < 2**63)
            self._whole_keys = np.sort(np.fromiter(whole, np.int64))
        if not len(self._whole_keys):
            return []
        nearest = self._whole_keys.take(self._whole_keys.searchsorted(keys), mode="clip")
        return np.flatnonzero(nearest == keys).tolist()

    def match(self, key: Key, time: int) -> Verdict | None:
        """The verdict that stands at the end of the wait, for an event of this key and time."""
        standing = None
        for verdict in self.of(key):
            delay = verdict.time - time if verdict.time > NEVER else NEVER
            verdict.delay = delay if verdict.delay is None else min(delay, verdict.delay)
            if delay <= self._wait:
                standing = verdict
        return standing

    def forget(self, before: int) -> None:
        """Drop the keys that have had no verdict since."""
        for key in [key for key, history in self if NEVER < history[-1].time < before]:
            self._forgotten_delays += self._count(self.of(key), self.settled, before)
            del self._by_key[key]
        self._whole_keys = None

    def counts(self, due: float) -> LabelCounts:
        """A label with no event so far is unmatched if its time is up to `due`."""
        counts = replace(self.settled)
        held = (delay for _, history in self for delay in self._count(history, counts, due))
        delays = np.append(np.fromiter(held, float), self._forgotten_delays) / SECOND
        if len(delays):
            quantiles = np.quantile(delays, DELAY_QUANTILES, method="inverted_cdf").tolist()
            counts.delays = dict(zip(DELAY_QUANTILES, quantiles, strict=True))
        return counts

    def unmatched_times(self) -> NDArray[np.int64]:
        verdicts = (verdict for _, history in self for verdict in history)
        return np.fromiter((v.time for v in verdicts if self._is_unmatched(v)), np.int64)

    def capture(self) -> dict[str, Any]:
        held = [[key, *msgspec.structs.astuple(v)] for key, history in self for v in history]
        return {"held": held, "settled": vars(self.settled), "delays": [*self._forgotten_delays]}

    def restore(self, state: dict[str, Any]) -> None:
        for key, *fields in state["held"]:
            self.add(key, Verdict(*fields))
        self.settled = LabelCounts(**state["settled"])
        self._forgotten_delays += state["delays"]

    def _is_unmatched(self, verdict: Verdict) -> bool:
        is_counted = NEVER < verdict.time <= self.counted_until
        return verdict.delay is None and not (verdict.behind or is_counted)

    def _is_late(self, verdict: Verdict) -> bool:
        return verdict.behind if verdict.delay is None else verdict.delay > self._wait

    def _count(self, history: list[Verdict], counts: LabelCounts, due: float) -> list[int]:
        """Add one key's verdicts to `counts`, and give their delays."""
        delays, before = [], None
        for verdict in history:
            if self._is_late(verdict):
                counts.too_late += 1
            elif verdict.delay is not None:
                counts.matched += 1
            elif self._is_unmatched(verdict):
                counts.unmatched += verdict.time <= due
                counts.waiting += verdict.time > due
            if verdict.delay is not None and verdict.time > NEVER:
                delays.append(verdict.delay)
            if before:
                counts.repeated += verdict.label == before.label
                counts.reversed += verdict.label != before.label
            before = verdict
        return delays
