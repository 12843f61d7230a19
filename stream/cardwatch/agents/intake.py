"""The intake agent's work: decode and validate input, and route it to the logs of the customers' shards.

It is at-least-once. Shards drop what they have seen by its source and offset, so it must never leave a
gap: each log gets a source's records in order, and one record at a time.
"""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter

import msgspec
import numpy as np
from aiokafka import AIOKafkaProducer, TopicPartition

from cardwatch.agents.arrivals import ORIGIN, Arrivals, merge
from cardwatch.agents.delivery.entries import Entry, whole_record
from cardwatch.agents.delivery.layout import INPUTS, Layout
from cardwatch.agents.delivery.transport import Record, cut, send_until_sent
from cardwatch.agents.group.feed import Feed, Received, nap
from cardwatch.agents.pacing import Pacer
from cardwatch.agents.settings import Role
from cardwatch.agents.topics import HISTORY_HEADER
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.metrics.recorder import Metrics
from cardwatch.records.control import CUSTOMER_ACTIONS, Control
from cardwatch.records.events import Kind, key_of
from cardwatch.records.intake import EventStream, Intake, Reject
from cardwatch.records.profile import Profile

# Rounds start at least this far apart, so that a trickle of records is still handled in batches.
_ROUND_SECONDS = 0.008
# How long the others wait for a partition that is behind and delivers nothing.
_PATIENCE_SECONDS = 2
# A partition's next fetch is decoded once fewer events than this are waiting for their turn.
_QUEUE_ROWS = 1000


@dataclass
class Source:
    """One input partition."""

    name: str
    role: Role
    feed: Feed
    queue: Arrivals | None = None
    decoded_to: int = 0
    heard_at: float = 0
    caught_up: bool = False

    @property
    def has_room(self) -> bool:
        return len(self.queue or ()) < _QUEUE_ROWS

    def limit(self, now: float) -> float:
        """The event time up to which other partitions may go without overtaking this one.

        Labels, profiles and controls hold transactions back only while their first backlog is read,
        so that a bulk load doesn't delay alerts.
        """
        self.caught_up |= not self.feed.behind
        if not self.feed.behind or (self.caught_up and self.role != "transactions"):
            return math.inf
        if self.queue:
            return int(self.queue.events.rows["time"][-1])
        return -math.inf if now - self.heard_at < _PATIENCE_SECONDS else math.inf


class Router:
    """One for each worker, so that a backlog in several partitions is read in order of event time."""

    def __init__(
        self,
        settings: WorkerSettings,
        layout: Layout,
        metrics: Metrics,
        pacer: Pacer,
        pulse: Callable[[str], None],
    ) -> None:
        self.sources: dict[TopicPartition, Source] = {}
        self.between_rounds = asyncio.Lock()
        self._settings, self._layout, self._metrics, self._pulse = settings, layout, metrics, pulse
        self._intake, self._pacer = Intake(settings), pacer
        self._wake = asyncio.Event()

    def add(self, partition: TopicPartition, name: str) -> Feed:
        """The partition is read once its feed is opened."""
        role = next(role for role in INPUTS if self._settings.topic(role) == partition.topic)
        source = Source(name, role, Feed(partition, self._wake), heard_at=time.monotonic())
        self.sources[partition] = source
        self._pulse(name)
        return source.feed

    async def run(self, producer: AIOKafkaProducer) -> None:
        while True:
            await nap(self._wake, 0.25)
            started = time.monotonic()
            async with self.between_rounds:
                await self._round(producer)
            await asyncio.sleep(started + _ROUND_SECONDS - time.monotonic())
            if any(source.feed.waiting and source.has_room for source in self.sources.values()):
                self._wake.set()

    async def _round(self, producer: AIOKafkaProducer) -> None:
        sources = [source for source in self.sources.values() if source.feed.position is not None]
        sources.sort(key=lambda source: (INPUTS.index(source.role), source.name))
        entries: list[list[Entry]] = [[] for _ in self._layout.logs]
        rejects: list[tuple[Source, Reject]] = []
        for source in sources:
            if source.feed.pulse():
                self._pulse(source.name)
            if source.has_room:
                rejects += [(source, reject) for reject in self._decode(source, entries)]
        self._route_events(sources, entries)

        async def append(log: TopicPartition, entries: list[Entry]) -> None:
            for entry in entries:
                await send_until_sent(producer, [whole_record(log, entry)])

        sends = [append(log, some) for log, some in zip(self._layout.logs, entries, strict=True) if some]
        await asyncio.gather(*sends)
        await send_until_sent(producer, [self._reject_record(*reject) for reject in rejects])
        self._metrics.count_rejects(reject.cause for _, reject in rejects)
        for source in sources:
            source.feed.done = int(source.queue.origins["offset"][0]) if source.queue else source.decoded_to

    def _decode(self, source: Source, entries: list[list[Entry]]) -> list[Reject]:
        """Events join the source's queue. Profiles and controls go straight into `entries`."""
        records, source.decoded_to = source.feed.take(), source.feed.position or 0
        if not records:
            return []
        source.heard_at = time.monotonic()
        payloads, offsets = list(map(attrgetter("value"), records)), _offsets(records)
        if source.role in ("profiles", "controls"):
            decode = (
                self._intake.decode_profiles if source.role == "profiles" else self._intake.decode_controls
            )
            items, positions, rejects = decode(payloads, source.name, offsets)
            self._route_items(source, items, positions.tolist(), entries)
            return rejects
        what: EventStream = "labels" if source.role == "labels" else "transactions"
        events, positions, rejects = self._intake.decode(payloads, source.name, offsets, what)
        if len(events):
            if rejects:
                records = [records[index] for index in np.searchsorted(offsets, positions)]
            origins = np.empty(len(events), ORIGIN)
            origins["offset"] = positions
            origins["received"] = np.fromiter(map(attrgetter("timestamp"), records), np.int64, len(records))
            events.rows["history"] = _are_history(records)
            arrivals = Arrivals(events, origins)
            source.queue = Arrivals.concat([source.queue, arrivals]) if source.queue else arrivals
        return rejects

    def _route_items(
        self,
        source: Source,
        items: Sequence[Profile | Control],
        offsets: list[int],
        entries: list[list[Entry]],
    ) -> None:
        shards = range(self._layout.shards)
        routed: list[list[tuple[int, bytes]]] = [[] for _ in shards]
        for offset, item in zip(offsets, items, strict=True):
            if isinstance(item, Control) and item.action not in CUSTOMER_ACTIONS:
                targets: Sequence[int] = shards
            else:
                targets = [
                    key_of(item.subject if isinstance(item, Control) else item.customer_id) % len(shards)
                ]
            for shard in targets:
                routed[shard].append((offset, msgspec.msgpack.encode(item)))
        for shard, pairs in enumerate(routed):
            for part in cut(np.array([len(data) + 16 for _, data in pairs])):
                entries[shard].append({"kind": source.role, "source": source.name, "items": pairs[part]})

    def _route_events(self, sources: list[Source], entries: list[list[Entry]]) -> None:
        now = time.monotonic()
        limit = min((source.limit(now) for source in self.sources.values()), default=math.inf)
        waiting = [(source, source.queue) for source in sources if source.queue]
        for number, (_, queue) in enumerate(waiting):
            queue.origins["source"] = number
        merged, counts = merge([queue for _, queue in waiting], limit)
        if merged is None:
            return
        if self._pacer.active:
            merged = self._paced(merged, now)
            counts = np.bincount(merged.origins["source"], minlength=len(waiting)).tolist()
        for (source, queue), count in zip(waiting, counts, strict=True):
            source.queue = queue[count:]
        common = {"kind": "events", "sources": [source.name for source, _ in waiting], "sent": time.time()}
        shards = merged.events.rows["customer"] % np.uint64(self._layout.shards)
        for shard in np.unique(shards).tolist():
            own = merged[np.flatnonzero(shards == shard)]
            entries[shard] += [common | own[part].state() for part in cut(own.sizes)]

    def _paced(self, merged: Arrivals, now: float) -> Arrivals:
        transactions = (merged.events.rows["kind"] < Kind.FRAUD_LABEL).cumsum()
        count = int(transactions.searchsorted(self._pacer.allowance(now), "right"))
        self._pacer.count(int(transactions[count - 1]) if count else 0)
        if count < len(merged):
            self._wake.set()
        return merged[:count]

    def _reject_record(self, source: Source, reject: Reject) -> Record:
        topic, partition = source.feed.partition
        place = {"topic": topic, "partition": partition, "offset": reject.position}
        value = {"schema_version": 1, "cause": reject.cause, "detail": reject.detail, **place}
        key = f"{source.name}/{reject.position}".encode()
        return Record(self._settings.topic("rejects"), msgspec.json.encode(value), key)


def _offsets(records: Sequence[Received]) -> Sequence[int]:
    span = range(records[0].offset, records[-1].offset + 1)
    return span if len(span) == len(records) else [record.offset for record in records]


def _are_history(records: Sequence[Received]) -> list[bool] | bool:
    headers = list(map(attrgetter("headers"), records))
    return any(headers) and [HISTORY_HEADER in dict(some) for some in headers]
