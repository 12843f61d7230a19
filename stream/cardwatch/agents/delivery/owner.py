"""The owner of one log: restores its state, applies its entries, and commits the results exactly once."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from aiokafka import AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from cardwatch.agents.delivery import refusals
from cardwatch.agents.delivery.layout import Layout, Place
from cardwatch.agents.delivery.processor import Outbox
from cardwatch.agents.delivery.recovery import Build, Replica, recover
from cardwatch.agents.delivery.snapshots import Checkpoint, Manifest, write_snapshot
from cardwatch.agents.delivery.transport import commit, open_producer, open_reader
from cardwatch.agents.group.feed import Feed, nap
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.metrics.recorder import Metrics
from cardwatch.storage import DamagedError

log = logging.getLogger(__name__)

# An open transaction holds up the readers of its partitions, so a dead worker's must not last long.
_TRANSACTION_TIMEOUT_MS = 10_000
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
    uploader: AIOKafkaProducer
    admin: AIOKafkaAdminClient
    metrics: Metrics
    pulse: Callable[[str], None]
    # One snapshot at a time, since each holds two more copies of a state.
    snapshot_turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Owner:
    """Any error ends `run`, and the state goes with it: memory may be ahead of what was committed."""

    def __init__(self, shared: Shared, place: Place, build: Build) -> None:
        self.place = place
        self.restored = False
        self._shared, self._build = shared, build
        self._wake = asyncio.Event()
        self.feed = Feed(place.log, self._wake)
        self._saved_at = time.time()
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
        async with open_producer(
            settings,
            transactional_id=self.place.transactional_id,
            transaction_timeout_ms=_TRANSACTION_TIMEOUT_MS,
            retry_backoff_ms=20,
        ) as producer:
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
        outbox, due, shown_at = Outbox(), None, 0.0
        while not self._stopping:
            if time.monotonic() - shown_at >= _SHOW_SECONDS:
                shown_at = time.monotonic()
                self._show(replica)
            if self.feed.pulse():
                self._pulse()
            records, offset = self.feed.take(), self.feed.position or 0
            await replica.apply(records, outbox)
            replica.processor.attend(outbox)
            manifest = self._upload.result() if self._upload and self._upload.done() else None
            if due is None and (records or outbox.records):
                due = time.monotonic() + _COMMIT_SECONDS
            if manifest or outbox.urgent or (due is not None and time.monotonic() >= due):
                await self._commit(replica, producer, outbox, offset, manifest)
                outbox, due = Outbox(), None
            if due is None:
                self.feed.done = offset
                await self._snapshot_if_due(replica)
            await nap(self._wake, _COMMIT_SECONDS if due is None else due - time.monotonic())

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
            self._trimming = asyncio.create_task(self._trim(checkpoint.snapshots[0]))

    async def _snapshot_if_due(self, replica: Replica) -> None:
        """Call only when the state in memory is the committed one."""
        turn, checkpoint = self._shared.snapshot_turn, replica.checkpoint
        long = replica.unsaved_bytes >= max(_SNAPSHOT_LOG_BYTES, checkpoint.snapshots[-1].size // 4)
        old = time.time() - self._saved_at >= self._shared.settings.snapshot_seconds
        if self._upload or turn.locked() or not replica.unsaved_bytes or not (long or old):
            return

        def finished(_upload: object) -> None:
            turn.release()
            self._wake.set()

        await turn.acquire()
        try:
            state = await replica.snapshot()
        except BaseException:
            turn.release()
            raise
        upload = write_snapshot(self._shared.uploader, self.place, state, checkpoint.offset)
        self._upload = asyncio.create_task(upload)
        self._upload.add_done_callback(finished)

    async def _trim(self, older: Manifest) -> None:
        """Delete what even the older snapshot doesn't need, chunks that a crash orphaned included."""
        ends = {self.place.log: older.offset, self.place.snapshots: older.first_chunk}
        try:
            await self._shared.admin.delete_records(
                {part: RecordsToDelete(end) for part, end in ends.items()}
            )
        except errors.KafkaError as error:
            log.warning("Could not trim the topics of %s; the next snapshot will: %s", self.place.name, error)

    def _show(self, replica: Replica) -> None:
        """While nothing has happened since the newest snapshot, it is as good as new."""
        metrics, current = self._shared.metrics, not (self._upload or replica.unsaved_bytes)
        replica.processor.show()
        metrics.show_snapshot(self.place.label, time.time() if current else self._saved_at)

    def _pulse(self) -> None:
        if not self._stopping:
            self._shared.pulse(self.place.name)
