"""/metrics, /healthz and /readyz, on a thread so that they answer while the process is busy.

This module imports nothing heavy: a process starts it first, and loads the engine afterwards.
"""

import errno
import socket
import threading
from collections.abc import Iterable
from typing import Any, Self
from wsgiref.simple_server import WSGIRequestHandler
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from cardwatch.errors import CardwatchError
from cardwatch.metrics.settings import DEFAULT_PORT, MetricsSettings

_PORTS_TRIED = 64


class MetricsServer:
    """Serves from construction until `close`. It is not ready until `set_ready` says so."""

    def __init__(self, registry: CollectorRegistry, settings: MetricsSettings) -> None:
        self._http = _bind(settings)
        self._metrics = make_wsgi_app(registry)
        self._unready: str | None = "starting"
        ProcessCollector(registry=registry)
        ready = Gauge("cardwatch_ready", "1 while /readyz answers 200.", registry=registry)
        ready.set_function(lambda: self._unready is None)
        self._http.set_app(self._answer)
        threading.Thread(target=self._http.serve_forever, args=(0.2,), name="metrics", daemon=True).start()

    @property
    def port(self) -> int:
        return self._http.server_port

    @property
    def url(self) -> str:
        host = str(self._http.server_address[0])
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}/metrics"

    def set_ready(self) -> None:
        self._unready = None

    def set_unready(self, why: str) -> None:
        """Make /readyz answer 503 with a word such as "restoring"."""
        self._unready = why

    def close(self) -> None:
        self._http.shutdown()
        self._http.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _answer(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        match request["PATH_INFO"], self._unready:
            case "/metrics", _:
                return self._metrics(request, start)
            case ("/healthz", _) | ("/readyz", None):
                status, text = "200 OK", "ok"
            case "/readyz", why:
                status, text = "503 Service Unavailable", str(why)
            case _:
                status, text = "404 Not Found", "try /metrics, /healthz or /readyz"
        start(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]


class _QuietHandler(WSGIRequestHandler):
    timeout = 10  # so that a client that never finishes its request gives its thread back

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each scrape would bury the log."""


class _Server(ThreadingWSGIServer):
    def __init__(self, host: str, port: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _QuietHandler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """Only a client that hung up or stalled gets here: wsgiref reports the application's errors."""


def _bind(settings: MetricsSettings) -> _Server:
    """A chosen port is used or refused. The default moves up, so that workers can share a machine."""
    chosen = settings.metrics_port
    for port in range(DEFAULT_PORT, DEFAULT_PORT + _PORTS_TRIED) if chosen is None else [chosen]:
        try:
            return _Server(settings.metrics_host, port)
        except OSError as error:
            failure = error
            if error.errno != errno.EADDRINUSE:
                break
    raise CardwatchError(
        f"can't serve metrics on {settings.metrics_host} port {port}: {failure.strerror}. "
        "Choose another with --metrics-port or CARDWATCH_METRICS_HOST"
    )
