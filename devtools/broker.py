"""A real Apache Kafka on loopback. `python -m devtools.broker` runs it until interrupted."""

import argparse
import base64
import fcntl
import hashlib
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from devtools.programs import require

HOST = "127.0.0.1"
POM = Path(__file__).with_name("kafka.pom.xml")
CACHE = Path(__file__).parents[1] / ".cache"
START_SECONDS = 180

# A small heap, one collector thread and the quick compiler alone leave the cores to the product.
JAVA_OPTIONS = ("-Xms128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")

PROPERTIES: dict[str, object] = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    # After a kill, the node may register again only once its old session has run out.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.backoff.ms": 500,
    "num.network.threads": 2,
    "num.io.threads": 4,
    "log.cleaner.dedupe.buffer.size": 8 * 2**20,
    "log.index.size.max.bytes": 2**20,
}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def kafka_jars() -> Path:
    """The folder of Kafka's jars, which Maven fetches on first use."""
    folder = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:12]}"
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            print("Fetching Apache Kafka with Maven...", file=sys.stderr)
            partial = folder.with_suffix(".partial")
            goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
            options = ["--batch-mode", "--quiet", "-DincludeScope=runtime", f"-DoutputDirectory={partial}"]
            maven = subprocess.run(
                [require("mvn"), "-f", POM, *options, goal], capture_output=True, text=True
            )
            if maven.returncode:
                raise RuntimeError(f"Maven could not fetch Kafka:\n{maven.stdout}{maven.stderr}")
            partial.rename(folder)
    return folder


class Broker:
    """Use it as a context manager, or call `start` and `close`. Its data and ports outlive a restart.

    `properties` are added to Kafka's configuration. `listeners` maps the names of extra listeners to
    their security protocols; `address_of` gives their addresses. `another` adds a node to its cluster.
    """

    def __init__(
        self,
        properties: Mapping[str, object] | None = None,
        *,
        port: int | None = None,
        listeners: Mapping[str, str] | None = None,
        java_options: Sequence[str] = JAVA_OPTIONS,
    ) -> None:
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        self._ports = {name: free_port() for name in protocols} | ({"PLAINTEXT": port} if port else {})
        self._java = [require("java"), *java_options, "-cp", f"{kafka_jars()}/*"]
        self._process: subprocess.Popen[bytes] | None = None
        self.address = self.address_of("PLAINTEXT")
        self.cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        self.folder = Path(tempfile.mkdtemp(prefix="cardwatch-kafka-"))
        self.log = self.folder / "broker.log"
        endpoints = {name: f"{name}://{self.address_of(name)}" for name in protocols}
        self.properties = PROPERTIES | {
            "log.dirs": self.folder / "data",
            "listeners": ",".join(endpoints.values()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.quorum.voters": f"1@{self.address_of('CONTROLLER')}",
            **(properties or {}),
        }

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def another(self, node_id: int) -> "Broker":
        """A further node, not yet started. This one stays the only controller."""
        node = Broker()
        node.cluster_id = self.cluster_id
        node.properties = self.properties | {
            "process.roles": "broker",
            "node.id": node_id,
            "log.dirs": node.properties["log.dirs"],
            "listeners": f"PLAINTEXT://{node.address}",
        }
        return node

    def address_of(self, listener: str) -> str:
        return f"{HOST}:{self._ports[listener]}"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Start with the current `properties`, and return once clients are served."""
        if self.running:
            return
        config = self.folder / "server.properties"
        config.write_text("".join(f"{name}={value}\n" for name, value in self.properties.items()))
        if not (self.folder / "data").exists():
            self._format(config)
        with self.log.open("ab") as log:
            logged = log.tell()
            self._process = subprocess.Popen(
                [*self._java, *_LOGGING, "kafka.Kafka", config],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        deadline = time.monotonic() + START_SECONDS
        while b"Kafka Server started" not in (output := self.log.read_bytes()[logged:]):
            if not self.running or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"Kafka did not start:\n{output[-4000:].decode(errors='replace')}")
            time.sleep(0.1)

    def stop(self) -> None:
        """Shut down in good order."""
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(30)
        self.kill()

    def kill(self) -> None:
        """End it as a crash would."""
        if self._process:
            self._process.kill()
            self._process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """Its connections stay open, and nothing answers."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        """End it and delete its data."""
        self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    def tools(self) -> Path:
        """A folder that holds Kafka's `kafka-topics.sh` and `kafka-acls.sh`."""
        folder = self.folder / "bin"
        folder.mkdir(exist_ok=True)
        for script, tool in {"kafka-topics.sh": "TopicCommand", "kafka-acls.sh": "AclCommand"}.items():
            command = shlex.join([*self._java, *_LOGGING, f"org.apache.kafka.tools.{tool}"])
            (folder / script).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (folder / script).chmod(0o755)
        return folder

    def _format(self, config: Path) -> None:
        options = [f"--cluster-id={self.cluster_id}", "-c", str(config)]
        command = [*self._java, "kafka.tools.StorageTool", "format", *options]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode:
            raise RuntimeError(
                f"Kafka, which needs Java 17 or later, did not start:\n{result.stderr[-4000:]}"
            )


@contextmanager
def cluster_of(count: int, replicas: int) -> Iterator[list[Broker]]:
    """Running nodes. Each topic has this many replicas, of which a write may miss one."""
    factors = ("default", "offsets.topic", "transaction.state.log")
    properties = {f"{name}.replication.factor": replicas for name in factors}
    properties |= dict.fromkeys(
        ("min.insync.replicas", "transaction.state.log.min.isr"), max(replicas - 1, 1)
    )
    with ExitStack() as stack:
        first = stack.enter_context(Broker(properties))
        yield [first, *(stack.enter_context(first.another(node_id)) for node_id in range(2, count + 1))]


_LOGGING = (
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.log.kafka.authorizer.logger=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
)


def main() -> None:
    parser = argparse.ArgumentParser(description="Run Apache Kafka on loopback. Its data ends with it.")
    parser.add_argument("--port", type=int, default=9092)
    port = parser.parse_args().port
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        sys.exit(f"Can't listen on {HOST}:{port}: {os.strerror(error.errno or 0)}.")
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    # As Kafka does by default, so that a person's own producers work at once.
    properties = {"auto.create.topics.enable": "true"}
    with suppress(KeyboardInterrupt), Broker(properties, port=port) as broker:
        print(f"Kafka is ready on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
        while broker.running:
            time.sleep(0.5)
        sys.exit(f"Kafka ended:\n{broker.log.read_text()[-4000:]}")


if __name__ == "__main__":
    main()
