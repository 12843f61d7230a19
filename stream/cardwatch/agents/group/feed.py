"""The records of one partition, on their way from the consumer to the task that owns them."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Protocol

from aiokafka import TopicPartition

_FULL_BYTES = 2**19
_RECORD_OVERHEAD = 64


class Received(Protocol):
    """A record from Kafka."""

    offset: int
    timestamp: int
    key: bytes | None
    value: bytes | None
    headers: Sequence[tuple[str, bytes]]


@dataclass(frozen=True, slots=True)
class Fetch:
    """All records from `start` up to `end`. Aborted records and commit markers leave holes in it."""

    partition: TopicPartition
    start: int
    end: int
    records: Sequence[Received]
    available: int | None  # where the partition's committed records end, once the broker has said


class Feed:
    """Gathers fetches until it is full, and accepts only the one that starts where the last ended.

    So nothing that faust drops or repeats in a rebalance can leave a gap: it is simply fetched again.
    """

    def __init__(self, partition: TopicPartition, wake: asyncio.Event) -> None:
        self.partition = partition
        self.position: int | None = None  # where the next fetch starts; None until `open`
        self.done: int | None = None  # all before this offset is finished
        self.available: int | None = None
        self.flowing = False  # whether the latest fetch brought news, or there is none to bring
        self._records: list[Received] = []
        self._bytes = 0
        self._wake = wake

    def open(self, offset: int) -> None:
        self.position = self.done = offset

    @property
    def waiting(self) -> bool:
        return bool(self._records)

    @property
    def full(self) -> bool:
        return self._bytes >= _FULL_BYTES

    @property
    def behind(self) -> bool:
        """Whether records are known or presumed to be waiting, here or on the broker."""
        return (
            self.waiting or self.position is None or self.available is None or self.position < self.available
        )

    @property
    def lag(self) -> int:
        return 0 if self.available is None or self.done is None else max(self.available - self.done, 0)

    def put(self, fetch: Fetch) -> None:
        if fetch.start != self.position:
            return
        if fetch.end > fetch.start or fetch.available != self.available:
            self._wake.set()
        self.position, self.available = fetch.end, fetch.available
        self._records += fetch.records
        values = filter(None, map(attrgetter("value"), fetch.records))
        self._bytes += sum(map(len, values)) + _RECORD_OVERHEAD * len(fetch.records)
        self.flowing = fetch.end > fetch.start or not self.behind

    def take(self) -> Sequence[Received]:
        """The records up to `position`."""
        records, self._records, self._bytes = self._records, [], 0
        return records

    def pulse(self) -> bool:
        """Whether this feed has shown life since the last call."""
        flowing, self.flowing = self.flowing, False
        return flowing or self.waiting


async def nap(wake: asyncio.Event, seconds: float) -> None:
    """Wait for the event, or for this long."""
    timer = asyncio.get_running_loop().call_later(seconds, wake.set)
    try:
        await wake.wait()
    finally:
        timer.cancel()
    wake.clear()
