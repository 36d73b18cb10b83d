"""Runs a client on a thread of its own, so that its caller can always stop waiting.

Both libraries have calls that take no timeout, and calls that have been seen to ignore theirs.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from queue import SimpleQueue
from typing import Any

from ..errors import OutageError
from ..stopping import StopFlag
from ..waits import Cause, Waits

# With five clients to close, these two keep a stop under 30 seconds.
SECONDS_TO_FINISH_AFTER_STOP = 15
SECONDS_TO_CLOSE = 2
SECONDS_BETWEEN_LOOKS = 0.25


class Supervised:
    """Has the methods of the client that `make` returns. After a missed deadline, only close it.

    If `close_interrupts`, the client's `close` is safe during another call, and ends that call.
    """

    def __init__(
        self,
        make: Callable[[], Any],
        name: str,
        seconds: float,
        stopping: StopFlag,
        waits: Waits,
        close_interrupts: bool = False,
    ) -> None:
        self._name = name
        self._seconds = seconds
        self._stopping = stopping
        self._waits = waits
        self._close_interrupts = close_interrupts
        self._calls: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        threading.Thread(target=self._serve, name=f"kafka-{name}", daemon=True).start()
        self._made = self._latest = self._submit(make)
        try:
            self._await("connect")
        except BaseException:
            self.close()
            raise

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            self._latest = self._submit(partial(getattr(self._made.result(), method), *arguments))
            return self._await(method.replace("_", " "))

        return call

    def close(self) -> None:
        closed: Future[None] = Future()
        close = partial(_settle, closed, lambda: self._made.result().close())
        if self._close_interrupts and self._made.done() and not self._latest.done():
            threading.Thread(target=close, daemon=True).start()
        else:
            self._calls.put(close)
        self._calls.put(None)
        wait([closed], SECONDS_TO_CLOSE)

    def _serve(self) -> None:
        while call := self._calls.get():
            call()

    def _submit(self, call: Callable[[], Any]) -> Future[Any]:
        outcome: Future[Any] = Future()
        self._calls.put(partial(_settle, outcome, call))
        return outcome

    def _await(self, doing: str) -> Any:
        began, what = time.monotonic(), f"{self._name}: {doing}"
        with self._waits.ending(Cause.CLUSTER):
            while not wait([self._latest], SECONDS_BETWEEN_LOOKS).done:
                waited = time.monotonic() - began
                must_stop = self._stopping.seconds_since_set > SECONDS_TO_FINISH_AFTER_STOP
                if waited > self._seconds or must_stop:
                    raise OutageError(f"no answer from the cluster in {waited:.0f} s ({what})")
                self._waits.note(Cause.CLUSTER, what)
        return self._latest.result()


def _settle(outcome: Future[Any], call: Callable[[], Any]) -> None:
    try:
        outcome.set_result(call())
    except BaseException as error:
        outcome.set_exception(error)
