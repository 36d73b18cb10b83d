"""Writes events to a topic as JSON, for trying things out and for tests."""

import json
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import islice
from typing import Any

import pydantic_core

from stream_resample.errors import SettingsError

from .clients import Clients
from .clients.base import Outgoing, Record, checked_topic
from .clients.cluster import Cluster, as_cluster

MAX_PARTITIONS = 10_000  # as many as a controller makes at once
EVENTS_PER_SEND = 2000
SENDS_PER_SECOND = 20  # under a rate limit


def replay(
    events: Iterable[Mapping[str, Any] | bytes],
    cluster: Cluster | str,
    topic: str,
    *,
    partitions: int = 1,
    key: str | None = None,
    rate: float | None = None,
) -> int:
    """Write `events`, as dicts or as JSON, and say how many there were.

    A missing topic is created with `partitions`. Events go to the partitions in turn, or by the
    field `key`, which may be a dotted path. `rate` limits the events a second.
    """
    if not 1 <= partitions <= MAX_PARTITIONS:
        raise SettingsError(f"partitions must be from 1 to {MAX_PARTITIONS:,}")
    if rate is not None and not rate > 0:
        raise SettingsError("rate must be above 0")
    checked_topic(topic)
    clients = Clients(as_cluster(cluster))
    with closing(clients.admin()) as admin:
        count = (
            admin.describe(topic) or clients.provide_topic(admin, topic, partitions)
        ).partitions

    portion = int(min(rate / SENDS_PER_SECOND + 1, EVENTS_PER_SEND)) if rate else EVENTS_PER_SEND
    records = (_as_record(event, key) for event in events)
    written, began = 0, time.monotonic()
    with closing(clients.writer()) as writer:
        while some := list(islice(records, portion)):
            if rate:
                time.sleep(max(began + written / rate - time.monotonic(), 0))
            if key:
                writer.send([Outgoing(topic, None, some)])
            else:
                turns = range(min(count, len(some)))
                writer.send(Outgoing(topic, (written + t) % count, some[t::count]) for t in turns)
            written += len(some)
    return written


def _as_record(event: Mapping[str, Any] | bytes, key: str | None) -> Record:
    if isinstance(event, bytes):
        return Record(None if key is None else _key_of(json.loads(event), key), event)
    try:
        value = pydantic_core.to_json(event, inf_nan_mode="null", bytes_mode="base64")
    except pydantic_core.PydanticSerializationError as error:
        raise SettingsError(f"an event cannot be written as JSON: {error}") from None
    return Record(None if key is None else _key_of(event, key), value)


def _key_of(event: Mapping[str, Any], path: str) -> bytes | None:
    field: Any = event
    for name in [path] if path in event else path.split("."):
        if not isinstance(field, Mapping) or name not in field:
            raise SettingsError(f"an event has no field {path!r} to use as its key")
        field = field[name]
    return None if field is None else str(field).encode()
