"""Reading a whole topic's committed records, with no consumer group."""

import asyncio
import time
from collections.abc import Callable, Generator

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaConnectionError, KafkaTimeoutError, RequestTimedOutError

from cardwatch.agents.connection import blocking_loop, check_connection, client_options, explained
from cardwatch.agents.settings import KafkaSettings
from cardwatch.agents.topics import Topic, describe_topics
from cardwatch.errors import CardwatchError

POLL_MS = 100
CHECK_SECONDS = 3  # between looks for new partitions, and at a silent broker


def read_topic(
    settings: KafkaSettings,
    topic: str,
    *,
    follow: bool,
    notify: Callable[[str], None] = lambda _message: None,
    only_new: bool = False,
) -> Generator[list[bytes], None, None]:
    """The records' values, a fetch at a time.

    With `follow` it waits for the topic, for new records and through outages, and tells `notify`.
    Without, it stops at what was committed when it began.
    """
    with explained(), blocking_loop() as loop:
        loop.run(check_connection(settings))
        partitions, waited = _wait_for_topic(settings, topic, follow, notify)
        reader = loop.run(_Reader.create(settings, topic))
        try:
            ends = loop.run(reader.start(partitions, at_end=only_new and not waited))
            if follow:
                notify(f"Following {topic}. Ctrl-C stops.")
            reachable, checked = True, time.monotonic()
            while follow or not loop.run(reader.has_reached(ends)):
                if values := loop.run(reader.fetch()):
                    yield values
                if time.monotonic() - checked > CHECK_SECONDS:
                    was_reachable, reachable = reachable, bool(values) or loop.run(reader.is_reachable())
                    if not reachable and not follow:
                        raise CardwatchError(f"Kafka became unreachable before the end of {topic}.")
                    if reachable != was_reachable:
                        notify("Kafka is back." if reachable else "Kafka is unreachable. Still trying.")
                    if follow:
                        loop.run(reader.take_new_partitions())
                    checked = time.monotonic()
        finally:
            loop.run(reader.consumer.stop())


def _wait_for_topic(
    settings: KafkaSettings, topic: str, follow: bool, notify: Callable[[str], None]
) -> tuple[int, bool]:
    """Its partition count, and whether it was missing. Creating it would hide a misspelt name."""
    missing = f"There is no topic {topic} yet. Check --name, or start a worker."
    waited = False
    while not (found := describe_topics(settings, [Topic(topic, operations=("READ",))])):
        if not follow:
            raise CardwatchError(missing)
        if not waited:
            notify(f"{missing} Waiting for it.")
        waited = True
        time.sleep(1)
    return found[topic].partitions, waited


class _Reader:
    def __init__(self, consumer: AIOKafkaConsumer, topic: str, timeout: float) -> None:
        self.consumer, self._topic, self._timeout = consumer, topic, timeout

    @classmethod
    async def create(cls, settings: KafkaSettings, topic: str) -> "_Reader":
        consumer = AIOKafkaConsumer(
            **client_options(settings),
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=POLL_MS,
            max_partition_fetch_bytes=4 * 2**20,
            metadata_max_age_ms=CHECK_SECONDS * 1000,
        )
        return cls(consumer, topic, settings.connect_timeout_seconds)

    async def start(self, count: int, at_end: bool) -> dict[TopicPartition, int]:
        """Returns where each partition's committed records end."""
        await self.consumer.start()
        partitions = [TopicPartition(self._topic, number) for number in range(count)]
        self.consumer.assign(partitions)
        ends = await self.consumer.end_offsets(partitions)
        if at_end:
            for partition, end in ends.items():
                self.consumer.seek(partition, end)
        return ends

    async def fetch(self) -> list[bytes]:
        fetched = await self.consumer.getmany(timeout_ms=POLL_MS)
        return [record.value for records in fetched.values() for record in records if record.value]

    async def has_reached(self, ends: dict[TopicPartition, int]) -> bool:
        return all([await self.consumer.position(partition) >= end for partition, end in ends.items()])

    async def is_reachable(self) -> bool:
        try:
            await asyncio.wait_for(self.consumer.end_offsets(list(self.consumer.assignment())), self._timeout)
        except (TimeoutError, KafkaConnectionError, KafkaTimeoutError, RequestTimedOutError):
            return False
        return True

    async def take_new_partitions(self) -> None:
        assigned = self.consumer.assignment()
        if len(self._partitions()) > len(assigned):
            positions = {partition: await self.consumer.position(partition) for partition in assigned}
            self.consumer.assign(self._partitions())
            for partition, position in positions.items():
                self.consumer.seek(partition, position)

    def _partitions(self) -> list[TopicPartition]:
        numbers = self.consumer.partitions_for_topic(self._topic) or ()
        return [TopicPartition(self._topic, number) for number in numbers]
