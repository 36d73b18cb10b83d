"""A request to stop that a signal handler can make."""

import time


class StopFlag:
    """Like `threading.Event`, whose `set` deadlocks if the signal lands inside its `wait`."""

    def __init__(self) -> None:
        self._is_set = False

    def set(self) -> None:
        self._is_set = True

    def is_set(self) -> bool:
        return self._is_set

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._is_set and (remaining := deadline - time.monotonic()) > 0:
            time.sleep(min(remaining, 0.05))
