"""A request to stop that a signal handler can make."""

import time


class StopFlag:
    """Like `threading.Event`, whose `set` deadlocks if the signal lands inside its `wait`."""

    def __init__(self) -> None:
        self._set_at: float | None = None

    def set(self) -> None:
        self._set_at = self._set_at or time.monotonic()

    def is_set(self) -> bool:
        return self._set_at is not None

    @property
    def seconds_since_set(self) -> float:
        return 0.0 if self._set_at is None else time.monotonic() - self._set_at

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.is_set() and (remaining := deadline - time.monotonic()) > 0:
            time.sleep(min(remaining, 0.05))
