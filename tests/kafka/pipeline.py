"""One test's topics and workers, and the offline run that their output must equal."""

import itertools
import json
import math
import signal
import uuid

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

    def is_caught_up(self):
        return all(self.position(p) >= len(events) for p, events in self.events.items() if events)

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
            assert self.actual(partition) == expected, f"partition {partition}"


def _comparable(number):
    return "NaN" if math.isnan(number) else number
