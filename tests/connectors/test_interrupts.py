"""A signal ends a command even if it lands where Python drops exceptions."""

import ctypes
import signal
import time

import pytest

from stream_resample.connectors.cli.interrupts import ending_by_exception


def test_sigterm_inside_a_callback_from_compiled_code_still_ends_the_run():
    callback = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))

    def run():
        with ending_by_exception():
            callback()  # as LLVM calls Numba during a compile
            for _ in range(6000):
                time.sleep(0.01)

    with pytest.raises(SystemExit, match="143"):
        run()
