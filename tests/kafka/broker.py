"""Real Apache Kafka brokers on loopback, for tests, benchmarks and `make broker`."""

import argparse
import hashlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
INSTALL_HINT = "Kafka needs Java 17 and Maven: apt-get install default-jre-headless maven"
CLUSTER_ID = "c3RyZWFtLXJlc2FtcGxlIQ"
# Starting quickly matters more than peak speed, and the broker shares its cores with the tests.
JVM_OPTIONS = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]

SINGLE_NODE = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
}
THREE_NODES = {
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    # So that every node coordinates some groups and transactions.
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
}
SHORT_WAITS = {
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 250,
    "log.cleaner.backoff.ms": 250,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


def tools_are_installed():
    return bool(shutil.which("java") and shutil.which("mvn"))


def fetch_jars():
    """The folder of Kafka's jars, which Maven fills on first use."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "stream-resample"
    jars = cache / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    if not jars.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch, "jars")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={draft}"]
            subprocess.run(["mvn", "-q", "-B", "-f", POM, *goal], check=True)
            try:
                draft.rename(jars)
            except OSError:
                if not jars.exists():  # otherwise a parallel test run got there first
                    raise
    return jars


def java(main_class, *arguments, options=()):
    """The command that runs one of Kafka's programs."""
    classpath = ["-cp", f"{fetch_jars()}/*"]
    return ["java", *JVM_OPTIONS, *options, *classpath, main_class, *map(str, arguments)]


def free_port():
    """Left in TIME_WAIT, so that the system gives it to nobody else while the broker starts."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()):
            server.accept()[0].close()
        return server.getsockname()[1]


class Broker:
    """One KRaft node with its data in `folder`. It can be killed and started again.

    `listeners` maps further security protocols to their ports. `voters` maps the id of each node
    of a larger cluster to its controller's port.
    """

    def __init__(self, folder, port=None, listeners=None, properties=None, node=1, voters=None):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.folder = Path(folder)
        self.process = None
        self._config = self.folder / "server.properties"
        self._log = self.folder / "server.log"
        ports = {"PLAINTEXT": self.port, **(listeners or {})}
        public = ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())
        voters = voters or {node: free_port()}
        controller = f"127.0.0.1:{voters[node]}"
        settings = {
            **SINGLE_NODE,
            **SHORT_WAITS,
            "log.dirs": self.folder / "data",
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": f"{public},CONTROLLER://{controller}",
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in ports)]
            ),
            "node.id": node,
            "controller.quorum.voters": ",".join(f"{n}@127.0.0.1:{p}" for n, p in voters.items()),
            **(properties or {}),
        }
        self._config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def __enter__(self):
        self.format()
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *exception):
        self.kill()

    def format(self):
        arguments = ["format", f"--cluster-id={CLUSTER_ID}", "-c", self._config]
        command = java("kafka.tools.StorageTool", *arguments)
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self.launch()
        self.wait_until_ready()

    def launch(self):
        command = java("kafka.Kafka", self._config, options=["-Dlog4j2.level=INFO"])
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT)

    def wait_until_ready(self):
        deadline = time.monotonic() + 180
        while "Kafka Server started" not in (log := self._log.read_text()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"the broker did not start:\n{log[-3000:]}")
            time.sleep(0.1)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class ThreeNodes:
    """A cluster that outlives any one node. New topics have one replica, as Kafka ships."""

    def __init__(self, folder):
        voters = {node: free_port() for node in (1, 2, 3)}
        self.nodes = []
        for node in voters:
            (home := Path(folder, f"node-{node}")).mkdir()
            self.nodes.append(Broker(home, properties=THREE_NODES, node=node, voters=voters))
        self.address = ",".join(node.address for node in self.nodes)

    def __enter__(self):
        try:
            for node in self.nodes:
                node.format()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        for node in self.nodes:
            node.kill()

    def start(self):
        """Every node that is not running."""
        down = [node for node in self.nodes if not node.process or node.process.poll() is not None]
        for step in (Broker.launch, Broker.wait_until_ready):
            for node in down:
                step(node)


def main():
    parser = argparse.ArgumentParser(description="Run a Kafka broker with fresh data.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    if not tools_are_installed():
        sys.exit(INSTALL_HINT)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    defaults = {"auto.create.topics.enable": "true"}  # as shipped, for the console producer
    try:
        with (
            tempfile.TemporaryDirectory(prefix="kafka-") as folder,
            Broker(folder, port, properties=defaults) as broker,
        ):
            print(f"Kafka is ready on {broker.address}. Ctrl-C stops it.", flush=True)
            sys.exit(broker.process.wait())
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
