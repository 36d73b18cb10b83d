"""One test's topics and workers, and the offline run that their output must equal."""

import itertools
import json
import math
import signal
import uuid
from collections import Counter

from stream_resample.connectors.kafka import Cluster
from stream_resample.methods import build_sampler
from stream_resample.simulator import simulate_transactions

from .faults import FewPatches, SmallPortions
from .processes import Command
from .topics import Kafka

SEED = 7
# Has random state, a window and held-back events, so losing any part of the state shows.
STATEFUL = {"method": "soft-nearmiss", "window": 300, "lookahead": 25}
# Short, so that the broker soon gives up on a dead worker. If a busy machine makes it give up on a
# live one, that is one more fault for the worker to survive.
TIMEOUTS = {"session_timeout": 2, "transaction_timeout": 3, "connect_timeout": 30}
NO_TIME_OUT = {"transaction.timeout.ms": 900_000}  # for a transaction that a test holds open


def transactions(count, seed=0):
    stream = simulate_transactions(count, seed, fraud_rate=0.05)
    return [x | {"fraud": int(y)} for x, y in stream]


def as_json(events):
    return [json.dumps(event).encode() for event in events]


def as_flags(options):
    return [part for k, v in options.items() for part in (f"--{k.replace('_', '-')}", v)]


def offline(events, partition, options, flush=True):
    """The samples of one uninterrupted run, in one call."""
    sampler = build_sampler(**options, seed=SEED + partition)
    features = [{name: e[name] for name in e if name != "fraud"} for e in events]
    samples = list(sampler.resample_many(features, [event["fraud"] for event in events]))
    return samples + list(sampler.flush()) if flush else samples


class Pipeline:
    def __init__(self, broker, client, folder):
        self.broker = broker
        self.client = client
        self.folder = folder
        self.kafka = Kafka(broker.address)
        self.name = f"t{uuid.uuid4().hex[:8]}"
        self.input, self.output, self.group = (f"{self.name}-{n}" for n in ("in", "out", "group"))
        self.state = f"{self.group}-{self.input}-state"
        self.dead_letter = f"{self.output}-dead-letter"
        self.events = {}
        self.options = dict(STATEFUL)
        self.settings = {"bootstrap_servers": broker.address, "client": client, **TIMEOUTS}
        self._commands = []
        self._seeds = itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for command in self._commands:
            command.signal(signal.SIGKILL)
            command.wait()

    @property
    def logs(self):
        return "\n".join(command.log for command in self._commands)

    @property
    def cluster(self):
        return Cluster(**self.settings)

    def create_input(self, partitions=1, events_each=0, config=None, replicas=1):
        self.kafka.create(self.input, partitions, config, replicas)
        for partition in range(partitions):
            self.add_events(events_each, partition)

    def add_events(self, count, partition=0, **how):
        events = transactions(count, next(self._seeds))
        self.events.setdefault(partition, []).extend(events)
        self.kafka.write(self.input, as_json(events), partition, **how)

    def command(self, *arguments, faults=(), **settings):
        environment = {
            f"STREAM_RESAMPLE_KAFKA_{name.upper()}": str(value)
            for name, value in (self.settings | settings).items()
        }
        log = self.folder / f"{len(self._commands)}.log"
        self._commands.append(Command(arguments, log, faults, environment))
        return self._commands[-1]

    def start(self, *arguments, **how):
        """A worker with the usual arguments. Later arguments override them."""
        usual = {"input": self.input, "output": self.output, "group": self.group, "label": "fraud"}
        flags = as_flags(usual | {"seed": SEED, "commit_interval": 0.1} | self.options)
        return self.command("kafka", *flags, *arguments, **how)

    def start_busy(self, *faults, arguments=(), **settings):
        """A worker that commits after every small portion."""
        arguments = ("--commit-interval", 1e-6, *arguments)
        return self.start(*arguments, faults=(SmallPortions(), FewPatches(), *faults), **settings)

    def finish(self, *arguments, **how):
        return self.start("--stop-at-end", *arguments, **how).succeeds()

    def position(self, partition=0):
        return self.kafka.committed(self.group, self.input, partition)[0]

    def has_reached(self, offset, partition=0):
        """For polling: unlike `position`, it waits for no transaction."""
        place = self.group, self.input, partition
        return self.kafka.committed(*place, "read_uncommitted")[0] >= offset

    def is_caught_up(self):
        return all(self.has_reached(len(events), p) for p, events in self.events.items() if events)

    def written(self, partition):
        return self.events[partition]

    def actual(self, partition=0):
        return [
            (
                int(message.header("index")),
                json.loads(message.value),
                float(message.header("weight")),
                _comparable(float(message.header("log-odds-shift"))),
                message.header("synthetic") == "true",
            )
            for message in self.kafka.read(self.output, partition)
        ]

    def expected(self, partition=0, flush=True):
        return [
            (s.index, s.x | {"fraud": s.y}, s.weight, _comparable(s.log_odds_shift), s.synthetic)
            for s in offline(self.events[partition], partition, self.options, flush)
        ]

    def assert_equals_offline_run(self, flush=True):
        for partition, events in self.events.items():
            expected = self.expected(partition, flush) if events else []
            assert bool(expected) == bool(events)
            actual = self.actual(partition)
            assert actual == expected, self._diagnosis(partition, actual, expected)

    def _diagnosis(self, partition, actual, expected):
        stored = [message.value for message in self.kafka.read(self.input, partition)]
        logs = ("\n".join(command.log.splitlines()[-15:]) for command in self._commands)
        return "\n".join(
            [
                f"partition {partition}, with {self.client}",
                f"output: {_difference(actual, expected, key=lambda sample: sample[0])}",
                f"input: {_difference(stored, as_json(self.written(partition)), key=str)}",
                *(f"--- process {number}\n{log}" for number, log in enumerate(logs)),
            ]
        )


def _difference(found, wanted, key):
    if found == wanted:
        return "as it should be"
    pairs = enumerate(itertools.zip_longest(found, wanted))
    row, (this, that) = next((row, pair) for row, pair in pairs if pair[0] != pair[1])
    have, want = Counter(map(key, found)), Counter(map(key, wanted))
    return (
        f"{len(found)} records for {len(wanted)}, with {(want - have).total()} missing and "
        f"{(have - want).total()} extra or doubled. Row {row} is {this!r:.400}, not {that!r:.400}"
    )


def _comparable(number):
    return "NaN" if math.isnan(number) else number
