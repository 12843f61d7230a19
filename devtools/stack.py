"""docker-compose.yml without Docker: each service's own command and settings, on loopback.

`python -m devtools.stack` runs it until interrupted. Grafana has no native form here.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, Self

import yaml

from devtools.broker import HOST, START_SECONDS, Broker, free_port
from devtools.programs import require

ROOT = Path(__file__).parents[1]
SERVICES: dict[str, dict[str, Any]] = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
KAFKA_PORT, PROMETHEUS_PORT, WORKER_PORTS = 9092, 9090, (9464, 9465)
PORTS = (KAFKA_PORT, 19092, 9093, PROMETHEUS_PORT, *WORKER_PORTS)

_HOSTS = re.compile(rf"\b(?:{'|'.join(SERVICES)})(?=:\d)|\b0\.0\.0\.0\b")
_PORTS = re.compile(rf"\b(?:{'|'.join(map(str, PORTS))})\b")
_VARIABLES = re.compile(r"\$\$|\$\{(\w+):-([^}]*)\}")


class Stack:
    """A context manager. `ports` moves any of `PORTS` to another number."""

    def __init__(self, ports: Mapping[int, int] | None = None) -> None:
        self.ports = {port: port for port in PORTS} | dict(ports or {})
        self.folder = Path(tempfile.mkdtemp(prefix="cardwatch-stack-"))
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._cleanup = ExitStack()
        self._cleanup.callback(shutil.rmtree, self.folder)

    def __enter__(self) -> Self:
        order = TopologicalSorter({name: service.get("depends_on", ()) for name, service in SERVICES.items()})
        with self._cleanup:
            for name in order.static_order():
                if name != "grafana":
                    for needed in SERVICES[name].get("depends_on", ()):
                        self.wait_for(needed)
                    self.start(name)
            for name in self.processes:
                self.wait_for(name)
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def address(self, port: int) -> str:
        return f"{HOST}:{self.ports[port]}"

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def start(self, name: str) -> None:
        print(f"Starting {name}...", file=sys.stderr)
        self._mount(name)
        if name == "kafka":
            self._start_kafka()
            return
        command = [self._native(name, word) for word in SERVICES[name]["command"]]
        entry = [require("prometheus")] if name == "prometheus" else []
        with self.log(name).open("ab") as log:
            self.processes[name] = subprocess.Popen(
                entry + command, env=self._environment(name), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._cleanup.callback(_end, self.processes[name])

    def stop(self, name: str) -> None:
        _end(self.processes.pop(name))

    def wait_for(self, name: str) -> None:
        """Until its health check passes or, if it has none, until it has finished well."""
        deadline = time.monotonic() + START_SECONDS
        while name in self.processes and not self._healthy(name):
            self.check()
            if time.monotonic() > deadline:
                raise RuntimeError(f"{name} did not become healthy:\n{self.log(name).read_text()[-4000:]}")
            time.sleep(0.5)

    def check(self) -> None:
        """Raise if a service has failed."""
        for name, process in self.processes.items():
            if process.poll() not in (None, 0):
                raise RuntimeError(f"{name} ended:\n{self.log(name).read_text()[-4000:]}")

    def _healthy(self, name: str) -> bool:
        if "healthcheck" not in SERVICES[name]:
            return self.processes[name].poll() == 0
        form, *words = (self._native(name, word) for word in SERVICES[name]["healthcheck"]["test"])
        command = ["sh", "-c", *words] if form == "CMD-SHELL" else [require(words[0]), *words[1:]]
        return subprocess.run(command, env=self._environment(name), capture_output=True).returncode == 0

    def _start_kafka(self) -> None:
        """The image turns KAFKA_LOG_DIRS into log.dirs, and so on."""
        broker = Broker(port=self.ports[KAFKA_PORT])
        broker.properties = {
            variable.removeprefix("KAFKA_").lower().replace("_", "."): self._native("kafka", value)
            for variable, value in SERVICES["kafka"]["environment"].items()
        }
        self._cleanup.enter_context(broker)

    def _environment(self, name: str) -> dict[str, str]:
        own = {key: self._native(name, value) for key, value in SERVICES[name].get("environment", {}).items()}
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("CARDWATCH_")}
        return inherited | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | own

    def _volumes(self, name: str) -> list[tuple[str, str, Path]]:
        """Each one's source, its path in the container, and the folder that stands for it."""
        mounts = (volume.split(":") for volume in SERVICES[name].get("volumes", ()))
        return [(source, target, self.folder / source) for source, target, *_ in mounts]

    def _mount(self, name: str) -> None:
        for source, _, folder in self._volumes(name):
            folder.mkdir(parents=True, exist_ok=True)
            for file in (ROOT / source).iterdir() if source.startswith("./") else ():
                (folder / file.name).write_text(self._on_loopback(file.read_text()))

    def _native(self, name: str, text: str) -> str:
        """As Compose would fill in its variables, and with this machine's addresses and folders."""
        text = _VARIABLES.sub(
            lambda at: os.environ.get(at[1]) or at[2] if at[1] else "$", self._on_loopback(text)
        )
        for _, target, folder in self._volumes(name):
            text = re.sub(rf"(?<![\w/]){target}\b", str(folder), text)
        return text

    def _on_loopback(self, text: str) -> str:
        return _PORTS.sub(lambda port: str(self.ports[int(port[0])]), _HOSTS.sub(HOST, text))


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(15)
    process.kill()
    process.wait()


def _taken(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return True
    return False


def main() -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Stack({port: free_port() for port in PORTS if _taken(port)}) as stack:
        workers = ", ".join(f"http://{stack.address(port)}/metrics" for port in WORKER_PORTS)
        print(
            f"Alerts:      .venv/bin/cardwatch alerts --brokers {stack.address(KAFKA_PORT)}\n"
            f"Prometheus:  http://{stack.address(PROMETHEUS_PORT)}\n"
            f"Workers:     {workers}\n"
            f"Logs:        {stack.folder}\n"
            "The stack is up. Ctrl-C stops it and deletes its data.",
            flush=True,
        )
        while True:
            stack.check()
            time.sleep(1)


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as failure:
        sys.exit(str(failure))
