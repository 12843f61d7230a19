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
from cardwatch.agents.delivery.transport import open_producer, open_reader, send
from cardwatch.agents.group.feed import Feed, nap
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.storage import DamagedError

log = logging.getLogger(__name__)

# An open transaction holds up the readers of its partitions, so a dead worker's must not last long.
_TRANSACTION_TIMEOUT_MS = 10_000
# Work that nobody is waiting for shares a transaction with what follows it.
_COMMIT_SECONDS = 0.1
# A log this long replays in about a second. A large state waits for half its own size.
_SNAPSHOT_LOG_BYTES = 32 * 2**20


@dataclass
class Shared:
    """What the owners in one worker have in common."""

    settings: WorkerSettings
    layout: Layout
    uploader: AIOKafkaProducer
    admin: AIOKafkaAdminClient
    pulse: Callable[[str], None]
    # One snapshot at a time, since each holds two more copies of a state.
    snapshot_turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Owner:
    """Any error ends `run`, and the state goes with it: memory may be ahead of what was committed."""

    def __init__(self, shared: Shared, place: Place, build: Build) -> None:
        self.place = place
        self.replica: Replica | None = None  # once restored
        self.restore_seconds = 0.0
        self._shared, self._build = shared, build
        self._wake = asyncio.Event()
        self.feed = Feed(place.log, self._wake)
        self._saved_at = time.time()
        self._upload: asyncio.Task[Manifest] | None = None
        self._trimming: asyncio.Task[None] | None = None
        self._stopping = False

    @property
    def saved_at(self) -> float:
        """When the newest snapshot was taken; now, if nothing has happened since."""
        return (
            self._saved_at if self._upload or (self.replica and self.replica.unsaved_bytes) else time.time()
        )

    def stop(self) -> None:
        """End after the transaction in flight, if any."""
        self._stopping = True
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
                replica = self.replica = await recover(reader, layout, self.place, self._build)
            self.restore_seconds = time.monotonic() - started
            self._saved_at = replica.checkpoint.snapshots[-1].time or time.time()
            log.info("Restored %s in %.1f s.", self.place.name, self.restore_seconds)
            self.feed.open(replica.checkpoint.offset)
            try:
                await self._follow(replica, producer)
            except DamagedError as error:
                raise refusals.state_lost(layout, f"in {self.place.log.topic}, {error}") from None
            finally:
                self.replica = None
                if self._upload:
                    self._upload.cancel()

    async def _follow(self, replica: Replica, producer: AIOKafkaProducer) -> None:
        outbox, due = Outbox(), None
        while not self._stopping:
            if self.feed.pulse():
                self._pulse()
            records, offset = self.feed.take(), self.feed.position or 0
            replica.apply(records, outbox)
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
        await producer.begin_transaction()
        try:
            await send(producer, [*outbox.records, checkpoint.record(self.place)])
        except Exception:
            # Only to release the readers sooner: the next owner's start aborts it anyway.
            await asyncio.gather(asyncio.wait_for(producer.abort_transaction(), 1), return_exceptions=True)
            raise
        await producer.commit_transaction()
        replica.checkpoint = checkpoint
        for report in outbox.on_commit:
            report()
        if new:
            self._upload, self._saved_at = None, new.time
            self._trimming = asyncio.create_task(self._trim(checkpoint.snapshots[0]))

    async def _snapshot_if_due(self, replica: Replica) -> None:
        """Call only when the state in memory is the committed one."""
        turn, checkpoint = self._shared.snapshot_turn, replica.checkpoint
        long = replica.unsaved_bytes >= max(_SNAPSHOT_LOG_BYTES, checkpoint.snapshots[-1].size // 2)
        old = time.time() - self._saved_at >= self._shared.settings.snapshot_seconds
        if self._upload or turn.locked() or not replica.unsaved_bytes or not (long or old):
            return

        def finished(_upload: object) -> None:
            turn.release()
            self._wake.set()

        upload = write_snapshot(self._shared.uploader, self.place, replica.snapshot(), checkpoint.offset)
        await turn.acquire()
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

    def _pulse(self) -> None:
        if not self._stopping:
            self._shared.pulse(self.place.name)
