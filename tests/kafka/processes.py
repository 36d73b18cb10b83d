"""`stream-resample` commands as real processes, which tests signal and kill."""

import multiprocessing
import os
import re
import signal
import time
from contextlib import closing
from http.client import HTTPConnection

import psutil
from prometheus_client.parser import text_string_to_metric_families

from stream_resample.connectors.cli import main

PATIENCE = 180  # seconds; only a failing test waits this long

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([f"{__package__}.preload"])


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


class Command:
    """`faults` are called in the new process, before the command."""

    def __init__(self, arguments, log_path, faults=(), environment=None):
        self._log_path = log_path
        log_path.touch()
        work = (list(map(str, arguments)), log_path, faults, environment or {})
        self._process = _context.Process(target=_run, args=work)
        self._process.start()
        self.pid = self._process.pid

    @property
    def log(self):
        return self._log_path.read_text()

    @property
    def is_running(self):
        return self._process.is_alive()

    def signal(self, number):
        if self.is_running:
            os.kill(self.pid, number)

    def wait(self):
        self._process.join(PATIENCE)
        assert not self.is_running, f"still running:\n{self.log}"
        return self._process.exitcode

    def succeeds(self):
        assert self.wait() == 0, self.log
        return self.log

    def fails(self):
        """The error message, which must be one line and no traceback."""
        assert self.wait() == 1, self.log
        assert "Traceback" not in self.log, self.log
        return self.log.splitlines()[-1]

    def is_killed(self):
        assert self.wait() == -signal.SIGKILL, self.log

    def terminate(self):
        self.signal(signal.SIGTERM)
        return self.succeeds()

    def wait_for(self, condition, what):
        def holds():
            was_running = self.is_running
            result = condition()
            assert result or was_running, f"it ended before {what}:\n{self.log}"
            return result

        return wait_until(holds, what)

    def wait_for_log(self, text, times=1):
        self.wait_for(lambda: self.log.count(text) >= times, repr(text))

    def get(self, path):
        """The status and text of an answer from its `--metrics-port`."""
        port = self.wait_for(lambda: re.search(r"health on 127.0.0.1:(\d+)", self.log), "a port")[1]
        with closing(HTTPConnection("127.0.0.1", int(port), timeout=PATIENCE)) as connection:
            connection.request("GET", path)
            answer = connection.getresponse()
            return answer.status, answer.read().decode()

    def metrics(self):
        """By the short name, and then the values of the labels in the order of their names."""
        found = {}
        for family in text_string_to_metric_families(self.get("/metrics")[1]):
            for name, labels, value, *_ in family.samples:
                short_name = name.removeprefix("stream_resample_")
                found[short_name, *map(labels.get, sorted(labels))] = value
        return found

    def wait_until_frozen(self):
        self.wait_for(lambda: psutil.Process(self.pid).status() == psutil.STATUS_STOPPED, "SIGSTOP")


def _run(arguments, log_path, faults, environment):
    with log_path.open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    os.environ.update(environment)
    os.chdir(log_path.parent)
    for install in faults:
        install()
    main(arguments)
