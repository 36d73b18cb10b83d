"""A partition's state as records in the state topic, and the pointer that finds them again.

docs/kafka-operations.md describes the format. Every later release must read it.
"""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from stream_resample import storage
from stream_resample.errors import SavedStateError

from .. import envelope
from ..clients.base import Commit, Outgoing, Reader, Record
from ..errors import OffsetGoneError
from .job import Job
from .partition import State

MARK = b"SRKSTATE"
CHUNK_BYTES = 512 << 10  # half of a broker's default limit


class Snapshot(msgspec.Struct):
    reading: dict[str, Any]  # how events were read: the label and weight fields, and the format
    position: int
    next_index: int
    held: dict[int, Record]
    undecided: list[int]
    sampler: bytes


class Pointer(msgspec.Struct, tag_field="kind", tag="stream-resample"):
    """Stored as the committed offset's metadata. `first` and `last` are state topic offsets."""

    first: int
    last: int
    chunks: int
    crc32: int


def pack(state: State, reading: Mapping[str, Any]) -> bytes:
    progress = state.position, state.next_index, state.held, state.undecided
    return envelope.seal(MARK, Snapshot(dict(reading), *progress, storage.dumps(state.sampler)))


def unpack(data: bytes) -> tuple[State, dict[str, Any]]:
    saved = envelope.unseal(MARK, data, Snapshot)
    progress = saved.position, saved.next_index, saved.held, saved.undecided
    return State(storage.loads(saved.sampler), *progress), saved.reading


def pointer_in(commit: Commit | None) -> Pointer | None:
    """None where there is no commit, or another program made it."""
    try:
        return msgspec.json.decode(commit.metadata, type=Pointer) if commit else None
    except msgspec.DecodeError:
        return None


class SnapshotTopic:
    """Each snapshot reuses the keys of the one before, so compaction leaves only the newest."""

    def __init__(self, job: Job) -> None:
        self.topic = job.topics.state
        self._key_prefix = f"{job.group}/{job.topics.input}/".encode()

    def as_batches(self, partition: int, data: bytes, replaces: Commit | None) -> list[Outgoing]:
        """One batch a record, so that the writer reports the offset of each."""
        values: list[bytes | None] = [
            data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)
        ]
        if former := pointer_in(replaces):
            values += [None] * (former.chunks - len(values))
        records = [Record(self._key(number), value) for number, value in enumerate(values)]
        return [Outgoing(self.topic, partition, [record]) for record in records]

    def pointer_to(self, data: bytes, offsets: Sequence[int]) -> str:
        chunks = -(-len(data) // CHUNK_BYTES)
        pointer = Pointer(offsets[0], offsets[chunks - 1], chunks, zlib.crc32(data))
        return msgspec.json.encode(pointer).decode()

    def read(
        self, reader: Reader, partition: int, pointer: Pointer, check_in: Callable[[], None]
    ) -> bytes:
        records = self._scan(reader, partition, pointer.first, pointer.last, check_in)
        try:
            chunks = {r.key: r.value or b"" for r in records if r.offset <= pointer.last}
        except OffsetGoneError:
            chunks = {}
        if not chunks:
            raise SavedStateError(f"its snapshot is no longer in the topic {self.topic!r}")
        data = b"".join(chunks.get(self._key(number), b"") for number in range(pointer.chunks))
        if zlib.crc32(data) != pointer.crc32:
            raise SavedStateError(f"its snapshot in the topic {self.topic!r} is corrupt")
        return data

    def has_any(self, reader: Reader, partition: int, check_in: Callable[[], None]) -> bool:
        start, end = reader.bounds([partition])[partition]
        return start < end and any(self._scan(reader, partition, start, end - 1, check_in))

    def _scan(
        self, reader: Reader, partition: int, first: int, last: int, check_in: Callable[[], None]
    ) -> Iterator[Record]:
        """Our records from `first` on. Waits for any open transaction that stands before `last`."""
        reader.add(partition, first)
        try:
            position = first
            while position <= last:
                check_in()
                for fetched in reader.poll(0.02):
                    position = fetched.position
                    records = map(fetched.record, range(len(fetched.values)))
                    yield from (r for r in records if (r.key or b"").startswith(self._key_prefix))
                end = reader.high_watermark(partition)
                if end is not None and position >= end:
                    return
        finally:
            reader.remove(partition)

    def _key(self, chunk: int) -> bytes:
        return b"%s%d" % (self._key_prefix, chunk)
