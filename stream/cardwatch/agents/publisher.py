"""Writing records to an input topic, with every delivery confirmed."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from zlib import crc32

from aiokafka import AIOKafkaProducer
from aiokafka.producer.message_accumulator import BatchBuilder

from cardwatch.agents.connection import blocking_loop, client_options, explained
from cardwatch.agents.settings import KafkaSettings, Role
from cardwatch.agents.topics import prepare, public_topic
from cardwatch.errors import CardwatchError

Headers = Sequence[tuple[str, bytes]]

BATCH_BYTES = 512 * 1024  # half of what a broker accepts by default
ROUND_RECORDS = 8192  # confirmed together, so that the partitions advance together in event time
TICK_SECONDS = 0.005


class Publisher:
    """A blocking producer. Records with one key go to one partition, in order."""

    def __init__(
        self,
        loop: asyncio.Runner,
        producer: AIOKafkaProducer,
        topic: str,
        timeout: float,
        rate: float | None,
    ) -> None:
        self._loop, self._producer, self._topic, self._timeout = loop, producer, topic, timeout
        # Counted once, so that partitions added meanwhile don't split a customer.
        self._partitions = len(loop.run(producer.partitions_for(topic)))
        self._pace = Pace(rate) if rate else None
        self.confirmed = 0

    def send(self, keys: Sequence[bytes], values: Sequence[bytes], headers: Headers = ()) -> None:
        """Return once the broker has confirmed every record."""
        start = 0
        while start < len(values):
            count = min(ROUND_RECORDS, len(values) - start)
            end = start + (self._pace.take(count) if self._pace else count)
            self._loop.run(self._deliver(keys[start:end], values[start:end], list(headers)))
            self.confirmed += end - start
            start = end

    async def _deliver(self, keys: Sequence[bytes], values: Sequence[bytes], headers: Headers) -> None:
        batches = self._build(keys, values, headers)
        deliveries = []
        async with _deadline(self._timeout):
            for partition, batch in batches:
                deliveries.append(await self._producer.send_batch(batch, self._topic, partition=partition))
            await asyncio.gather(*deliveries)

    def _build(
        self, keys: Sequence[bytes], values: Sequence[bytes], headers: Headers
    ) -> list[tuple[int, BatchBuilder]]:
        """Whole batches: a `send` for each record would cost several times as much."""
        now = int(time.time() * 1000)
        partitions = self._partitions
        batches: list[tuple[int, BatchBuilder]] = []
        filling: dict[int, BatchBuilder] = {}
        for key, value in zip(keys, values, strict=True):
            partition = crc32(key) % partitions
            batch = filling.get(partition)
            if batch is None or batch.append(timestamp=now, key=key, value=value, headers=headers) is None:
                batch = filling[partition] = self._producer.create_batch()
                batch.append(timestamp=now, key=key, value=value, headers=headers)
                batches.append((partition, batch))
        return batches


class Pace:
    """Lets records out at a steady rate. After a stall it catches up on one second at most."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._due: float | None = None

    def take(self, most: int) -> int:
        """Wait until the next record is due, and say how many may go."""
        now = time.monotonic()
        due = now if self._due is None else max(self._due, now - 1)
        time.sleep(max(0, due - now))
        count = min(most, 1 + int((max(0, now - due) + TICK_SECONDS) * self._rate))
        self._due = due + count / self._rate
        return count


def prepare_input(settings: KafkaSettings, role: Role, notify: Callable[[str], None]) -> str:
    """The name of this input topic, once it exists and this user may write to it."""
    topic = public_topic(settings, role, "WRITE")
    with blocking_loop() as loop:
        if loop.run(prepare(settings, [topic]))[topic.name].new:
            notify(f"Created {topic.name}. No worker named {settings.name} has started yet.")
    return topic.name


@contextmanager
def publishing(settings: KafkaSettings, topic: str, rate: float | None = None) -> Iterator[Publisher]:
    """A publisher to a topic that exists, sending at most `rate` records a second."""
    timeout = settings.delivery_timeout_seconds

    async def create() -> AIOKafkaProducer:
        return AIOKafkaProducer(
            **client_options(settings),
            enable_idempotence=True,
            max_batch_size=BATCH_BYTES,
            request_timeout_ms=int(timeout * 2000),
        )

    async def start() -> None:
        async with _deadline(timeout):
            await producer.start()

    async def stop() -> None:
        # Records are still in flight only after a failure, and `stop` would wait for them.
        with suppress(TimeoutError):
            await asyncio.wait_for(producer.stop(), 1)
        await producer.client.close()

    with explained(), blocking_loop() as loop:
        producer = loop.run(create())
        try:
            loop.run(start())
            yield Publisher(loop, producer, topic, timeout, rate)
        finally:
            loop.run(stop())


@asynccontextmanager
async def _deadline(seconds: float) -> AsyncIterator[None]:
    """An idempotent producer would retry for ever."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise CardwatchError(
            f"Kafka confirmed nothing for {seconds:g} s: it is unreachable or short of replicas."
        ) from None
