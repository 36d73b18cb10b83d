"""Runs a command again and again, and kills it each time one step later.

    python killing.py FOLDER ARGUMENT...

A step is any change to a file system. What each kill leaves is kept as FOLDER-1 and so on.
"""

import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import stream_resample.connectors.files.state.runs  # noqa: F401 (once, for all the forks)
from stream_resample.connectors.cli import main

CHANGES = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.truncate", "os.chmod"}


def run(arguments, fatal_step):
    steps = itertools.count(1)

    def watch(event, details):
        writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in CHANGES) and next(steps) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)
    main(arguments, standalone_mode=False)
    os._exit(0)


if __name__ == "__main__":
    folder, *arguments = sys.argv[1:]
    sys.dont_write_bytecode = True
    start = Path(folder).rename(f"{folder}.start")
    for step in itertools.count(1):
        shutil.copytree(start, folder)
        if not (child := os.fork()):
            os.chdir(folder)
            run(arguments, step)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        Path(folder).rename(f"{folder}-{step}")
        if status != -signal.SIGKILL:
            sys.exit(status)
