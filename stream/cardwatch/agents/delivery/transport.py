"""Reading and writing Kafka outside the consumer group."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors

from cardwatch.agents.connection import client_options, explain
from cardwatch.agents.group.feed import Received
from cardwatch.agents.group.hooks import transaction_failure
from cardwatch.agents.settings import KafkaSettings
from cardwatch.errors import CardwatchError

# Half of what a broker accepts by default.
RECORD_BYTES = 512 * 1024
RETRY_SECONDS = 0.1
# An open transaction holds up the readers of its partitions, so a dead worker's must not last long.
_TRANSACTION_TIMEOUT_MS = 10_000

# The broker no longer trusts this producer: another has its id, or its transaction timed out.
_DISOWNED = (
    errors.ProducerFenced,
    errors.InvalidProducerEpoch,
    errors.InvalidProducerIdMapping,
    errors.InvalidTxnState,
    errors.OutOfOrderSequenceNumber,
    errors.UnknownProducerId,
)
_closing: set[asyncio.Task[None]] = set()


class Record(NamedTuple):
    """A record for Kafka. Without a partition, its key chooses one."""

    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int | None = None
    headers: list[tuple[str, bytes]] | None = None


def is_passing(error: BaseException | None) -> bool:
    """Whether trying again, with a new producer if need be, can cure this."""
    if not isinstance(error, errors.KafkaError):
        return False
    passing = error.retriable or isinstance(error, (*_DISOWNED, errors.KafkaTimeoutError))
    # aiokafka wraps some errors in a bare KafkaError, and copies of that lose their cause.
    return passing or (
        type(error) is errors.KafkaError and (not error.__cause__ or is_passing(error.__cause__))
    )


@asynccontextmanager
async def _started(client: Any) -> AsyncIterator[Any]:
    try:
        await client.start()
        yield client
    finally:
        # Not awaited: with the broker down, stopping takes until it is back.
        task = asyncio.create_task(client.stop())
        _closing.add(task)
        task.add_done_callback(_closing.discard)


@asynccontextmanager
async def open_producer(settings: KafkaSettings, **options: Any) -> AsyncIterator[AIOKafkaProducer]:
    producer = AIOKafkaProducer(
        **client_options(settings), acks="all", max_batch_size=RECORD_BYTES // 2, **options
    )
    async with _started(producer):
        yield producer


def take_over(
    settings: KafkaSettings, transactional_id: str
) -> AbstractAsyncContextManager[AIOKafkaProducer]:
    """A transactional producer. Starting it fences the id's earlier holder and settles their transaction."""
    timing = {"transaction_timeout_ms": _TRANSACTION_TIMEOUT_MS, "retry_backoff_ms": 20}
    return open_producer(settings, transactional_id=transactional_id, **timing)


async def send(producer: AIOKafkaProducer, records: Sequence[Record]) -> list[int]:
    """Return the records' offsets once the broker has them all. aiokafka commits even after a refusal."""
    outcomes: list[Any] = []
    try:
        for topic, value, key, partition, headers in records:
            outcomes.append(await producer.send(topic, value, key, partition, headers=headers))
    except errors.KafkaError as error:
        raise _failure(topic, error) from None
    for index, record in enumerate(records):
        try:
            outcomes[index] = (await outcomes[index]).offset
        except errors.KafkaError as error:
            raise _failure(record.topic, error) from None
    return outcomes


def _failure(topic: str, error: errors.KafkaError) -> Exception:
    if is_passing(error):
        return error
    return explain(error) or CardwatchError(
        f"Kafka refused a record for {topic} ({error}). Nothing is lost: check that topic's settings, "
        "such as max.message.bytes and cleanup.policy, and start the worker again."
    )


async def commit(producer: AIOKafkaProducer, records: Sequence[Record]) -> None:
    """Publish all the records or none. After an error the producer is of no more use."""
    try:
        await producer.begin_transaction()
        await send(producer, records)
        await producer.commit_transaction()
    except Exception:
        if cause := transaction_failure(producer):
            raise cause from cause.__cause__
        # Only to release the readers sooner: the next owner's start aborts it anyway.
        await asyncio.gather(asyncio.wait_for(producer.abort_transaction(), 1), return_exceptions=True)
        raise


async def send_until_sent(producer: AIOKafkaProducer, records: Sequence[Record]) -> list[int]:
    """For records that may safely arrive twice."""
    while True:
        try:
            return await send(producer, records)
        except errors.KafkaError:
            await asyncio.sleep(RETRY_SECONDS)


def cut(sizes: np.ndarray) -> list[slice]:
    """Slices of small items with these sizes, each at most one item over `RECORD_BYTES`."""
    ends = sizes.cumsum()
    if not len(ends):
        return []
    edges = ends.searchsorted(np.arange(RECORD_BYTES, ends[-1], RECORD_BYTES), "right").tolist()
    return [slice(start, end) for start, end in pairwise([0, *edges, len(ends)]) if end > start]


class Reader:
    """Reads stretches of committed records, one partition at a time."""

    def __init__(self, consumer: AIOKafkaConsumer, on_progress: Callable[[], None]) -> None:
        self.consumer = consumer
        self._on_progress = on_progress

    async def bounds(self, partition: TopicPartition) -> range:
        first = await self.consumer.beginning_offsets([partition])
        end = await self.consumer.end_offsets([partition])
        return range(first[partition], end[partition])

    async def read(self, partition: TopicPartition, start: int, end: int) -> AsyncIterator[list[Received]]:
        self.consumer.assign([partition])
        self.consumer.seek(partition, start)
        while start < end:
            # Named, or an error left over from the last partition read would be raised.
            records = (await self.consumer.getmany(partition, timeout_ms=20)).get(partition, [])
            position = await self.consumer.position(partition)
            if position > start:
                self._on_progress()
            start = position
            yield [record for record in records if record.offset < end]


@asynccontextmanager
async def open_reader(
    settings: KafkaSettings, on_progress: Callable[[], None] = lambda: None, group: str | None = None
) -> AsyncIterator[Reader]:
    """The reader never joins the `group`: it only looks up its offsets."""
    consumer = AIOKafkaConsumer(
        **client_options(settings),
        group_id=group,
        enable_auto_commit=False,
        auto_offset_reset="none",
        isolation_level="read_committed",
        fetch_max_wait_ms=10,
        max_partition_fetch_bytes=8 * RECORD_BYTES,
        check_crcs=False,  # all that is read here has a checksum of its own
    )
    async with _started(consumer):
        yield Reader(consumer, on_progress)
