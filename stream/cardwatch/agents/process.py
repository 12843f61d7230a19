"""The worker process. The main thread only watches, so that it can end the process whatever is stuck.

This module imports nothing heavy: /healthz and SIGTERM work while the engine is still loading.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from prometheus_client import CollectorRegistry

from cardwatch.agents.watchdog import Watchdog
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.errors import CardwatchError
from cardwatch.metrics.server import MetricsServer
from cardwatch.records.tokens import redact

log = logging.getLogger(__name__)

FAULT, REFUSED, STALLED = 1, 2, 3  # exit statuses
_TICK_SECONDS = 0.1
_SHUTDOWN_SECONDS = 5
# A broker that is frozen or cut off gives no error for a long time.
_SILENCE_SECONDS = 4


class Process:
    """What the threads of a worker process tell each other."""

    def __init__(self, settings: WorkerSettings) -> None:
        self.settings = settings
        self.registry = CollectorRegistry()
        self.watchdog = Watchdog(settings.stall_seconds)
        self.broker_reachable = True
        self.silent_seconds = 0.0  # since the last word on that
        self.unready: Callable[[], str | None] = lambda: "starting"
        self.status: int | None = None  # set once the process is to end
        self.in_group = False
        self.left_group = threading.Event()

    def end(self, status: int, reason: str) -> None:
        """The first reason stands."""
        if self.status is None:
            self.status = status
            log.log(logging.ERROR if status else logging.INFO, "%s", reason)

    def note_kafka(self, reachable: bool) -> None:
        if self.broker_reachable and not reachable:
            log.warning("Kafka is unreachable, in whole or in part. Work will resume when it is back.")
        elif reachable and not self.broker_reachable:
            log.info("Kafka is back.")
        self.broker_reachable, self.silent_seconds = reachable, 0

    def fail(self, error: BaseException) -> None:
        from cardwatch.agents.connection import explain

        if isinstance(known := explain(error) or error, CardwatchError):
            self.end(REFUSED, str(known))
        elif self.unready() == "joining" and type(error).__module__ == "aiokafka.errors":
            self.end(STALLED, f"Could not join the consumer group: {error}.")
        else:
            trace = "".join(traceback.format_exception(error))
            self.end(FAULT, f"Unexpected error. Unfinished work was not committed.\n{trace}")

    def spawn(self, name: str, work: Callable[[], object]) -> None:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                self.fail(error)

        threading.Thread(target=guarded, name=name, daemon=True).start()


def run_worker(settings: WorkerSettings, model: Path | None, accept_loss: bool) -> NoReturn:
    if settings.secret is None:
        raise CardwatchError(
            "a worker needs CARDWATCH_SECRET, the key that turns card numbers into tokens. Make one with\n"
            '  export CARDWATCH_SECRET="$(openssl rand -base64 32)"\n'
            "then keep it safe, and give the same one to every worker."
        )
    process = Process(settings)
    stop_signals: list[int] = []
    for ending in (signal.SIGTERM, signal.SIGINT):
        signal.signal(ending, lambda number, _frame: stop_signals.append(number))
    _start_logging()
    server = MetricsServer(process.registry, settings)
    log.info("Metrics are at %s", server.url)

    def serve() -> None:
        from cardwatch.agents.service import serve

        asyncio.run(serve(process, model, accept_loss))

    process.spawn("worker", serve)
    while process.status is None:
        time.sleep(_TICK_SECONDS)
        if process.in_group:
            process.silent_seconds += _TICK_SECONDS
            if process.silent_seconds > _SILENCE_SECONDS:
                process.note_kafka(reachable=False)
        why = process.unready() if process.broker_reachable else "Kafka is unreachable"
        server.set_unready(why) if why else server.set_ready()
        if not process.broker_reachable:
            process.watchdog.excuse()
        if stop_signals:
            process.end(0, f"Stopping on {signal.Signals(stop_signals[0]).name}.")
        elif stuck := process.watchdog.overdue(_TICK_SECONDS):
            silence = f"no progress for {settings.stall_seconds:g} s, though Kafka answers"
            process.end(STALLED, f"The watchdog is ending this worker: {silence}, in {', '.join(stuck)}.")
    server.set_unready("stopping")
    if process.in_group and process.broker_reachable:
        process.left_group.wait(_SHUTDOWN_SECONDS)
    sys.stderr.flush()
    # Threads may be stuck, and nothing that matters is held only in memory.
    os._exit(process.status)


class _Redacting(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def _start_logging() -> None:
    """The libraries report each retry of an outage as an error. The worker says what matters, once."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Redacting("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.CRITICAL, handlers=[handler], force=True)
    logging.getLogger("cardwatch").setLevel(logging.INFO)
    # faust's services log under the module that subclasses them.
    logging.getLogger("cardwatch.agents.group.hooks").setLevel(logging.CRITICAL)
