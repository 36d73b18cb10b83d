"""Faults to install in a worker's process. They only choose a moment: the broker is real."""

import dataclasses
import importlib
import itertools
import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from stream_resample.connectors.kafka import OutageError, feed, waits
from stream_resample.connectors.kafka.worker import partition, restore, session, state_log

STEPS = ("begun", "half sent", "sent", "offsets sent", "committed")


def kill():
    signal.raise_signal(signal.SIGKILL)


def freeze():
    signal.raise_signal(signal.SIGSTOP)


def fail():
    raise OutageError("a send failed")


def before(owner, name, action):
    """Call `action` ahead of every call of a function or method."""
    original = getattr(owner, name)

    def wrapper(*arguments, **keywords):
        action()
        return original(*arguments, **keywords)

    setattr(owner, name, wrapper)


def on_call(number, action):
    calls = itertools.count(1)
    return lambda: action() if next(calls) == number else None


@dataclass
class AtStep:
    """Act once, in the worker's `transaction`th transaction."""

    step: str
    action: object
    transaction: int = 3

    def __call__(self):
        act = on_call(self.transaction, self.action)
        for adapter in ("kafka_python", "confluent"):
            writer = importlib.import_module(f"{feed.__package__}.clients.{adapter}").Writer
            if self.step == "half sent":
                writer.send = _in_halves(writer.send, act)
            elif self.step != "committed":
                following = {"begun": "send", "sent": "send_offsets", "offsets sent": "commit"}
                before(writer, following[self.step], act)
        if self.step == "committed":
            before(partition.PartitionResampler, "mark_committed", act)


def _in_halves(send, between):
    def send_in_halves(writer, batches):
        batches = list(batches)
        middle = (len(batches) + 1) // 2
        offsets = send(writer, batches[:middle])
        between()
        return offsets + send(writer, batches[middle:])

    return send_in_halves


@dataclass
class SmallPortions:
    """With a short commit interval, this makes a small topic take many transactions."""

    size: int = 150

    def __call__(self):
        feed.LARGEST_PORTION = self.size


@dataclass
class SlowBatch:
    seconds: float
    batch: int = 3

    def __call__(self):
        stall = on_call(self.batch, lambda: time.sleep(self.seconds))
        before(partition.PartitionResampler, "process", stall)


def report_waits_at_once():
    waits.SECONDS_UNTIL_LOGGED = 0.5


@dataclass
class FewPatches:
    """So that a small topic sees several whole snapshots."""

    count: int = 3

    def __call__(self):
        state_log.MAX_PATCHES = self.count


def terminate_during_first_batch():
    terminate = on_call(1, lambda: os.kill(os.getpid(), signal.SIGTERM))
    before(partition.PartitionResampler, "process", terminate)


def restore_until_rebalanced():
    """The first restore lasts until the group has moved on."""
    read, is_first = state_log.StateLog.read, iter([True])

    def slow_read(topic, reader, pointers, check_in):
        if next(is_first, False):
            print("Restoring slowly", flush=True)
            while True:
                check_in()
                time.sleep(0.05)
        return read(topic, reader, pointers, check_in)

    state_log.StateLog.read = slow_read


def keep_state_outside_the_transaction():
    """The usual mistake: save the sampler to a file, then commit the output and the offsets."""
    pack, unpack = session.pack, restore.unpack

    def pack_and_save(state, reading):
        Path("state").write_bytes(data := pack(state, reading))
        return data

    def load_from_file(data):
        committed, reading = unpack(data)
        newest, _ = unpack(Path("state").read_bytes())
        return dataclasses.replace(newest, position=committed.position), reading

    session.pack, restore.unpack = pack_and_save, load_from_file
