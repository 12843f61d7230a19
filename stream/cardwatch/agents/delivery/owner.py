"""The owner of one log: restores its state, applies its entries, and commits the results exactly once."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from aiokafka import AIOKafkaProducer

from cardwatch.agents.delivery import refusals
from cardwatch.agents.delivery.archive import Archive
from cardwatch.agents.delivery.layout import Layout, Place
from cardwatch.agents.delivery.processor import Outbox
from cardwatch.agents.delivery.recovery import Build, Replica, recover
from cardwatch.agents.delivery.snapshots import Checkpoint, Manifest
from cardwatch.agents.delivery.transport import commit, open_reader, take_over
from cardwatch.agents.group.feed import Feed, nap
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.metrics.recorder import Metrics
from cardwatch.storage import DamagedError

log = logging.getLogger(__name__)

# Work that nobody is waiting for shares a transaction with what follows it.
_COMMIT_SECONDS = 0.1
_SHOW_SECONDS = 0.5
# A log this long replays in about a second. A large state waits for a quarter of its size.
_SNAPSHOT_LOG_BYTES = 32 * 2**20


@dataclass
class Shared:
    """What the owners in one worker have in common."""

    settings: WorkerSettings
    layout: Layout
    archive: Archive
    metrics: Metrics
    pulse: Callable[[str], None]


class Owner:
    """Any error ends `run`, and the state goes with it: memory may be ahead of what was committed."""

    def __init__(self, shared: Shared, place: Place, build: Build) -> None:
        self.place = place
        self.restored = False
        self._shared, self._build = shared, build
        self._wake = asyncio.Event()
        self.feed = Feed(place.log, self._wake)
        self._saved_at, self._shown_at = time.time(), 0.0
        self._upload: asyncio.Task[Manifest] | None = None
        self._trimming: asyncio.Task[None] | None = None
        self._stopping = False

    def stop(self) -> None:
        """End after the transaction in flight, if any."""
        self._stopping = True
        self._shared.metrics.release(self.place.label)
        self._wake.set()

    async def run(self) -> None:
        settings, layout, started = self._shared.settings, self._shared.layout, time.monotonic()
        self._pulse()
        async with take_over(settings, self.place.transactional_id) as producer:
            async with open_reader(settings, self._pulse) as reader:
                replica = await recover(reader, layout, self.place, self._build)
            if self._stopping:
                return
            self.restored, seconds = True, time.monotonic() - started
            self._shared.metrics.show_restore(self.place.label, seconds)
            self._saved_at = replica.checkpoint.snapshots[-1].time or time.time()
            log.info("Restored %s in %.1f s.", self.place.name, seconds)
            self.feed.open(replica.checkpoint.offset)
            try:
                await self._follow(replica, producer)
            except DamagedError as error:
                raise refusals.state_lost(layout, f"in {self.place.log.topic}, {error}") from None
            finally:
                if self._upload:
                    self._upload.cancel()

    async def _follow(self, replica: Replica, producer: AIOKafkaProducer) -> None:
        while not self._stopping:
            async with replica.lock:
                await self._transact(replica, producer)
            if not self._upload and self._snapshot_is_due(replica):
                self._upload = asyncio.create_task(self._shared.archive.save(self.place, replica))
                self._upload.add_done_callback(lambda _: self._wake.set())
            await nap(self._wake, _COMMIT_SECONDS)

    async def _transact(self, replica: Replica, producer: AIOKafkaProducer) -> None:
        """Apply what has arrived, and whatever follows it until a commit is due. Then commit."""
        outbox, due = Outbox(), math.inf
        while not self._stopping:
            self._show_often(replica)
            if self.feed.pulse():
                self._pulse()
            records, offset = self.feed.take(), self.feed.position or 0
            await replica.apply(records, outbox)
            replica.processor.attend(outbox)
            manifest = self._upload.result() if self._upload and self._upload.done() else None
            if records or outbox.records:
                due = min(due, time.monotonic() + _COMMIT_SECONDS)
            if manifest or outbox.urgent or time.monotonic() >= due:
                await self._commit(replica, producer, outbox, offset, manifest)
            elif due < math.inf:
                await nap(self._wake, due - time.monotonic())
                continue
            self.feed.done = offset
            return

    async def _commit(
        self, replica: Replica, producer: AIOKafkaProducer, outbox: Outbox, offset: int, new: Manifest | None
    ) -> None:
        snapshots = replica.checkpoint.snapshots
        checkpoint = Checkpoint(offset, (snapshots[-1], new) if new else snapshots)
        replica.processor.seal(outbox)
        await commit(producer, [*outbox.records, checkpoint.record(self.place)])
        replica.checkpoint = checkpoint
        for report in outbox.on_commit:
            report()
        if new:
            self._upload, self._saved_at = None, new.time
            trim = self._shared.archive.trim(self.place, older=snapshots[-1], dropped=snapshots[:-1])
            self._trimming = asyncio.create_task(trim)

    def _snapshot_is_due(self, replica: Replica) -> bool:
        long = replica.unsaved_bytes >= max(_SNAPSHOT_LOG_BYTES, replica.checkpoint.snapshots[-1].size // 4)
        old = time.time() - self._saved_at >= self._shared.settings.snapshot_seconds
        return long or (old and replica.unsaved_bytes > 0)

    def _show_often(self, replica: Replica) -> None:
        if time.monotonic() - self._shown_at >= _SHOW_SECONDS:
            self._shown_at = time.monotonic()
            replica.processor.show()
            # While nothing has happened since the newest snapshot, it is as good as new.
            current = not (self._upload or replica.unsaved_bytes)
            self._shared.metrics.show_snapshot(self.place.label, time.time() if current else self._saved_at)

    def _pulse(self) -> None:
        if not self._stopping:
            self._shared.pulse(self.place.name)
