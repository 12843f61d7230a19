"""Every use of a private part of faust or aiokafka. Both are pinned, and contract tests guard each use.

faust spends four tasks on each record and manages offsets itself. Here one faust event carries all that
was fetched from a topic, and each partition is read from wherever its `Feed` stands.
"""

import asyncio
from collections.abc import AsyncIterable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, ConsumerRecord, TopicPartition
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata
from faust.app import BootStrategy
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from mode import Service

from cardwatch.agents.group.feed import Feed, Fetch

# How long a fetch may wait for records, and so how late it may notice that a feed has been emptied.
_IDLE_WAIT_MS = 200
_BUSY_WAIT_MS = 10


class _WithoutProducer(BootStrategy):
    enable_kafka_producer = False


class _NoTables(TableManager):
    async def on_start(self) -> None:
        """faust sleeps a second here, for the agents to name their topics before it subscribes."""
        while len(self.app.topics) < len(self.app.agents):
            await asyncio.sleep(0.01)
        await self._update_channels()
        await self.recovery.start()


class GroupApp(faust.App):
    """A faust app whose agents get fetches. `consumer_options` are for its `AIOKafkaConsumer`."""

    BootStrategy = _WithoutProducer

    on_failure: Callable[[BaseException], None]

    def __init__(self, group: str, consumer_options: Mapping[str, Any], **options: Any) -> None:
        super().__init__(group, TableManager=_NoTables, **options)
        self.consumer_options = consumer_options
        self.feeds: dict[TopicPartition, Feed] = {}
        self.undelivered = 0
        self.all_delivered = asyncio.Event()
        self.transport = _Transport(self.conf.broker_consumer, self)

    async def deliver_all(self, stream: AsyncIterable[list[Fetch]]) -> None:
        async for fetches in stream:
            for fetch in fetches:
                if feed := self.feeds.get(fetch.partition):
                    feed.put(fetch)
            self.undelivered -= 1
            if self.undelivered <= 0:
                self.all_delivered.set()

    def rejoin(self) -> None:
        """Ask the group what this worker owns. The answer comes as an assignment."""
        self._thread.thread_loop.call_soon_threadsafe(self._kafka._coordinator.request_rejoin)

    async def read_offsets(self, partitions: list[TopicPartition]) -> dict[TopicPartition, OffsetAndMetadata]:
        return await self._thread.call_thread(committed_offsets, self._kafka, partitions)

    async def write_offsets(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> bool:
        """Whether they were committed. They are not while the group rebalances or can't be reached."""
        return await self._thread.call_thread(self._thread.commit_once, offsets)

    async def leave(self) -> None:
        """Leave the group, so that the others need not wait for this worker's session to run out."""
        self.consumer.stop_flow()
        leaving = self._kafka._coordinator.close()
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(leaving, self._thread.thread_loop))

    def _crash(self, reason: BaseException) -> None:
        self.on_failure(reason)

    async def _on_agent_error(self, agent: Any, exc: BaseException) -> None:
        """faust would restart the agent and carry on."""
        self.on_failure(exc)

    def _create_directories(self) -> None:
        """There are no faust tables, so the working folder need not be writable."""

    @property
    def _thread(self) -> Any:
        return self.consumer._thread  # type: ignore[attr-defined]

    @property
    def _kafka(self) -> AIOKafkaConsumer:
        return self._thread._ensure_consumer()


async def committed_offsets(
    consumer: AIOKafkaConsumer, partitions: Iterable[TopicPartition]
) -> dict[TopicPartition, OffsetAndMetadata]:
    """The group's offsets with their metadata, which the public call leaves out."""
    return await consumer._coordinator.fetch_committed_offsets(list(partitions))


def transaction_failure(producer: AIOKafkaProducer) -> BaseException | None:
    """What broke the producer in the background. Calls after that only say that they are not allowed."""
    waiter = producer._txn_manager.wait_for_transaction_end()
    return waiter.exception() if waiter and waiter.done() and not waiter.cancelled() else None


def skip_record_wrapping() -> None:
    """Make this process's consumers return the parser's own records. Wrapping them costs most of a fetch."""
    PartitionRecords._consumer_record = lambda self, partition, record: record


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    app: Any
    _assignments = 0

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        return AIOKafkaConsumer(group_id=self.app.conf.id, **self.app.consumer_options)

    async def on_partitions_assigned(self, assigned: Any, generation_id: int = 0) -> None:
        """Hold every partition still, before aiokafka can start it from the group's offset."""
        consumer = self._ensure_consumer()
        self._assignments += 1
        for partition in consumer.assignment():
            consumer.seek(partition, 0)
            consumer.pause(partition)
        await super().on_partitions_assigned(assigned, generation_id)

    async def fetch(self, starts: Mapping[TopicPartition, int], hungry: set[TopicPartition]) -> list[Fetch]:
        """Runs on the consumer's thread. Only the partitions in `starts` are read, or read ahead."""
        consumer = self._ensure_consumer()
        assigned, assignments = consumer.assignment(), self._assignments
        for partition in assigned:
            if partition not in starts:
                consumer.pause(partition)
                continue
            if await consumer.position(partition) != starts[partition]:
                consumer.seek(partition, starts[partition])
            consumer.resume(partition)
        hungry &= assigned
        wait_ms = _IDLE_WAIT_MS if hungry == assigned else _BUSY_WAIT_MS
        if not hungry:
            await asyncio.sleep(wait_ms / 1000)
            return []
        records = await consumer.getmany(*hungry, timeout_ms=wait_ms)
        if assignments != self._assignments or not hungry <= consumer.assignment():
            return []
        return [
            Fetch(
                partition,
                starts[partition],
                await consumer.position(partition),
                records.get(partition, ()),
                consumer.last_stable_offset(partition),
            )
            for partition in hungry
        ]

    async def commit_once(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> bool:
        """Runs on the consumer's thread.

        aiokafka's own commit, or a retry of it, can queue behind a join. It is then refused as stale,
        and that starts another rebalance.
        """
        coordinator = self._ensure_consumer()._coordinator
        if coordinator._performed_join_prepare:
            return False
        try:
            await coordinator._do_commit_offsets(None, offsets)
        except KafkaError as error:
            if not coordinator._is_commit_retriable(error):
                raise
            return False
        return True

    @Service.task
    async def _report_group_errors(self) -> None:
        """aiokafka keeps a failed join for the next fetch, and faust doesn't fetch until it has joined."""
        while True:
            await asyncio.sleep(0.5)
            try:
                self._ensure_consumer()._coordinator.check_errors()
            except Exception as error:
                self.parent_loop.call_soon_threadsafe(self.app.on_failure, error)


class _Consumer(driver.Consumer):
    app: Any
    _thread: _ConsumerThread
    _next_pulse = 0.0

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def seek_to_committed(self) -> dict[Any, int]:
        """The feeds say where to read."""
        return {}

    async def verify_all_partitions_active(self) -> None:
        """The watchdog does this job."""

    async def _wait_next_records(self, timeout: float) -> tuple[Any, None]:
        """faust's own sleeps a second when all partitions are paused, and hides the consumer's errors."""
        await self.can_resume_flow.wait()
        try:
            fetches = await self._fetch()
        except Exception as error:
            self.app.on_failure(error)
            await asyncio.sleep(timeout)
            return {}, None
        by_topic: dict[str, list[Fetch]] = {}
        for fetch in fetches:
            by_topic.setdefault(fetch.partition.topic, []).append(fetch)
        self.app.undelivered = len(by_topic)
        self.app.all_delivered.clear()
        # The offset is always 0, because faust drops a record whose offset is below the last one's.
        return {
            some[0].partition: [ConsumerRecord(*some[0].partition, 0, 0, 0, None, some, None, 0, 0, ())]
            for some in by_topic.values()
        }, None

    async def _fetch(self) -> list[Fetch]:
        app = self.app
        if app.undelivered > 0:
            # They stay undelivered if a rebalance has emptied the agents' queues.
            with suppress(TimeoutError):
                async with asyncio.timeout(_IDLE_WAIT_MS / 1000):
                    await app.all_delivered.wait()
        # The owners have just been woken: let them empty their feeds.
        await asyncio.sleep(0)
        feeds = [feed for feed in app.feeds.values() if feed.position is not None]
        starts = {feed.partition: feed.position for feed in feeds}
        hungry = {feed.partition for feed in feeds if not feed.full}
        fetches = await self._thread.call_thread(self._thread.fetch, starts, hungry)
        # An empty fetch is only a sign of life, and two a second are enough.
        if (now := self.loop.time()) >= self._next_pulse:
            self._next_pulse = now + 0.5
            return fetches
        known = {feed.partition: feed.available for feed in feeds}
        return [one for one in fetches if one.end > one.start or one.available != known[one.partition]]


class _Transport(driver.Transport):
    Consumer = _Consumer
