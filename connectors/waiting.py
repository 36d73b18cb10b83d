"""Events that wait for their labels, from a source that cannot be read again."""

import pickle
import tempfile
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

import zstandard

EVENTS_PER_BLOCK = 1_000
DEFAULT_MEMORY_LIMIT = 64 << 20
SPILL_FILE_BYTES = 64 << 20


class _SpillFile:
    """Has no name, and gives its space back when its last block is taken."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.size = 0
        weakref.finalize(self, self._file.close)

    def append(self, block: bytes) -> tuple["_SpillFile", int, int]:
        self._file.seek(start := self.size)
        self.size += self._file.write(block)
        return self, start, len(block)

    def read(self, start: int, size: int) -> bytes:
        self._file.seek(start)
        return self._file.read(size)


class WaitingEvents:
    """A queue, held as compressed blocks. Past `memory_limit` bytes, they go to temporary files.

    It can be pickled, to be saved with a `LabelJoin` and a sampler.
    """

    def __init__(self, memory_limit: int = DEFAULT_MEMORY_LIMIT) -> None:
        self.memory_limit = memory_limit
        self.bytes_in_memory = self.bytes_on_disk = 0
        self._oldest: deque[Any] = deque()
        self._blocks: deque[bytes | tuple[_SpillFile, int, int]] = deque()
        self._newest: list[Any] = []
        self._spill: _SpillFile | None = None

    def __len__(self) -> int:
        return len(self._oldest) + len(self._blocks) * EVENTS_PER_BLOCK + len(self._newest)

    def __iter__(self) -> Iterator[Any]:
        yield from self._oldest
        for block in self._blocks:
            yield from _opened(block)
        yield from self._newest

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.memory_limit,), None, iter(self)

    def append(self, event: Any) -> None:
        self._newest.append(event)
        if len(self._newest) < EVENTS_PER_BLOCK:
            return
        # Copied, as the compressor leaves its result in a buffer of the input's size.
        block = bytes(bytearray(zstandard.compress(pickle.dumps(self._newest), 1)))
        if self.bytes_in_memory + len(block) <= self.memory_limit:
            self._blocks.append(block)
            self.bytes_in_memory += len(block)
        else:
            if self._spill is None or self._spill.size > SPILL_FILE_BYTES:
                self._spill = _SpillFile()
            self._blocks.append(self._spill.append(block))
            self.bytes_on_disk += len(block)
        self._newest = []

    def extend(self, events: Iterator[Any]) -> None:
        for event in events:
            self.append(event)

    def first(self) -> Any:
        if not self._oldest:
            self._refill()
        return self._oldest[0]

    def popleft(self) -> Any:
        self.first()
        return self._oldest.popleft()

    def _refill(self) -> None:
        if not self._blocks:
            self._oldest, self._newest = deque(self._newest), []
            return
        self._oldest = deque(_opened(block := self._blocks.popleft()))
        if isinstance(block, bytes):
            self.bytes_in_memory -= len(block)
        else:
            self.bytes_on_disk -= block[2]


def _opened(block: bytes | tuple[_SpillFile, int, int]) -> Any:
    data = block if isinstance(block, bytes) else block[0].read(*block[1:])
    return pickle.loads(zstandard.decompress(data))
