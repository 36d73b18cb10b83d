"""SIGTERM and Ctrl-C as exceptions that always arrive, so that unfinished files are removed."""

import signal
import sys
import threading
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

SECONDS_UNTIL_REPEATED = 0.02
_SIGNALS = {SystemExit: signal.SIGTERM, KeyboardInterrupt: signal.SIGINT}


@contextmanager
def ending_by_exception() -> Iterator[None]:
    """Python drops an exception that is raised in a finaliser, or in one of LLVM's callbacks."""
    report = sys.unraisablehook

    def repeat(dropped: Any) -> None:
        if number := _SIGNALS.get(dropped.exc_type):
            threading.Timer(SECONDS_UNTIL_REPEATED, interrupt_main, [number]).start()
        else:
            report(dropped)

    with ExitStack() as stack:
        previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        stack.callback(signal.signal, signal.SIGTERM, previous)
        stack.callback(setattr, sys, "unraisablehook", report)
        sys.unraisablehook = repeat
        yield
