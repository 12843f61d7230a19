"""A worker from start to stop: the checks, the connections, and the warm-up."""

import asyncio
import gc
import logging
import sys
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from aiokafka.admin import AIOKafkaAdminClient

from cardwatch.agents.cluster_watch import watch_cluster
from cardwatch.agents.connection import client_options, explained
from cardwatch.agents.delivery.archive import Archive
from cardwatch.agents.delivery.deployment import Deployment, settle
from cardwatch.agents.delivery.layout import Layout
from cardwatch.agents.delivery.owner import Shared
from cardwatch.agents.delivery.salvage import salvage
from cardwatch.agents.delivery.transport import open_producer, open_reader
from cardwatch.agents.group.hooks import skip_record_wrapping
from cardwatch.agents.pacing import Pacer
from cardwatch.agents.process import Process
from cardwatch.agents.worker import Worker, builder
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.engine.learner import Learner
from cardwatch.engine.local import is_compiled
from cardwatch.engine.model import Model
from cardwatch.engine.shard import Shard
from cardwatch.errors import CardwatchError
from cardwatch.metrics.recorder import Metrics
from cardwatch.records.events import Events
from cardwatch.records.intake import Intake
from cardwatch.records.settings import InputSettings
from cardwatch.records.tokens import fingerprint

log = logging.getLogger(__name__)

# A learner's log that is shorter than this may still be in its first backlog.
_YOUNG_RECORDS = 1000


async def serve(process: Process, model: Path | None, accept_loss: bool) -> None:
    settings = process.settings
    assert settings.secret
    metrics = Metrics(process.registry, learning=model is None)
    fixed = _read_model(model) if model else None
    with explained():
        deployment = await settle(settings, fingerprint(settings.secret), accept_loss)
        await _work(process, deployment, fixed, metrics, accept_loss)


async def _work(
    process: Process, deployment: Deployment, fixed: Model | None, metrics: Metrics, accept_loss: bool
) -> None:
    settings = process.settings
    admin = AIOKafkaAdminClient(**client_options(settings))
    await admin.start()
    layout = Layout(settings, deployment.shards)
    async with open_reader(settings) as reader:
        young = (await reader.bounds(layout.learner.log)).stop < _YOUNG_RECORDS
    pacer = Pacer(active=young and fixed is None)
    async with open_producer(settings) as intake, open_producer(settings) as uploader:
        # Before joining, so that no partition waits for the compiler.
        if not is_compiled():
            log.info("Compiling the scorers. This happens once.")
        await asyncio.to_thread(rehearse, settings, learning=fixed is None)
        _tune_interpreter()
        shared = Shared(settings, layout, Archive(uploader, admin), metrics, process.watchdog.pulse)
        if accept_loss:
            await salvage(settings, deployment, shared.archive, partial(builder, shared, pacer, fixed))
            deployment = await settle(settings, deployment.key_fingerprint, accept_loss=False)
        process.spawn("cluster watch", lambda: watch_cluster(process, layout, deployment))
        worker = Worker(shared, deployment, fixed, pacer, process.watchdog, process.fail)
        process.unready, process.in_group = lambda: worker.unready, True
        worker.start(intake)
        while process.status is None:
            await asyncio.sleep(0.1)
        with suppress(Exception):
            await worker.stop()
        process.left_group.set()
        await asyncio.Future()


def rehearse(settings: WorkerSettings, learning: bool) -> None:
    """Put made-up records through every stage, which loads the kernels and libraries that they use."""
    template = b'{"timestamp": %d, "customer_id": "c%d", "merchant_id": "m", "amount": %d}'
    payloads = [template % (1_700_000_000 + row * 600, row % 20, 1 + row % 37) for row in range(400)]
    events = Intake(InputSettings.model_validate({})).decode(payloads, "", range(len(payloads))).events
    shard = Shard(settings, learning=learning)
    observations = shard.score(Events.from_state(Events.concat([events]).state())).observations
    Shard.from_state(settings, shard.state())
    if observations:
        Learner(settings).observe(observations)
        # The learner imports these when it first needs them, which would stall scoring for seconds.
        for library in ("lightgbm", "river.cluster", "river.drift"):
            import_module(library)


def _read_model(path: Path) -> Model:
    try:
        return Model.from_bytes(path.read_bytes())
    except OSError as error:
        raise CardwatchError(f"{path}: {error.strerror}") from None
    except CardwatchError as error:
        raise CardwatchError(f"{path}: {error}") from None


def _tune_interpreter() -> None:
    skip_record_wrapping()
    # A fetch makes thousands of short-lived objects, and a full collection would walk all the libraries.
    gc.freeze()
    gc.set_threshold(100_000)
    # The consumer's thread must not wait long behind the scoring.
    sys.setswitchinterval(0.001)
