"""An unreachable cluster is an error at the start, and is waited out afterwards."""

import logging
import time

from .errors import KafkaSetupError, OutageError
from .monitor import Monitor
from .stopping import StopFlag

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.2
LONGEST_PAUSE = 10.0
SECONDS_UNTIL_FORGOTTEN = 120


class Patience:
    def __init__(self, stopping: StopFlag, monitor: Monitor | None = None) -> None:
        self._stopping = stopping
        self._monitor = monitor
        self._has_connected = False
        self._pause = FIRST_PAUSE
        self._last_outage = time.monotonic()

    def connected(self) -> None:
        self._has_connected = True

    def wait_after(self, error: OutageError) -> None:
        if self._stopping.is_set():
            log.warning("Stopping during an outage; the next start redoes what is open: %s", error)
            return
        if not self._has_connected:
            raise KafkaSetupError(
                f"{error}; check the address, the security settings and that the broker is running"
            ) from None
        if time.monotonic() - self._last_outage > SECONDS_UNTIL_FORGOTTEN:
            self._pause = FIRST_PAUSE
        self._last_outage = time.monotonic()
        if self._monitor:
            self._monitor.outage()
        log.warning("Reconnecting in %.1f s: %s", self._pause, error)
        self._stopping.wait(self._pause)
        self._pause = min(self._pause * 2, LONGEST_PAUSE)
