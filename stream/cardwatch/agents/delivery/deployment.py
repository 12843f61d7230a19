"""What a deployment was set up with. A worker checks it before it reads any input."""

import logging
import uuid
from collections.abc import Mapping

import msgspec
from aiokafka import TopicPartition
from aiokafka.structs import OffsetAndMetadata

from cardwatch.agents.delivery import refusals
from cardwatch.agents.delivery.layout import INPUTS, Layout, worker_topics
from cardwatch.agents.delivery.transport import Reader, Record, open_producer, open_reader, send_until_sent
from cardwatch.agents.group.hooks import committed_offsets
from cardwatch.agents.topics import TopicInfo, prepare
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.storage import DamagedError, pack, unpack

log = logging.getLogger(__name__)
_KIND = "deployment record"
Found = Mapping[str, TopicInfo | None]  # None for a topic that is gone


class Input(msgspec.Struct):
    """An input topic. Its `era` goes up when its offsets start again."""

    id: str
    era: int
    starts: list[int]  # the first offset to read in each partition; 0 in those added since


class Deployment(msgspec.Struct):
    """The first record with the highest revision holds, so workers that start together agree."""

    revision: int
    shards: int
    key_fingerprint: str
    internal_ids: dict[str, str]
    inputs: dict[str, Input]
    window: int | None = None  # where it is not recorded, the snapshots say

    def source(self, partition: TopicPartition) -> str:
        """The name under which shards remember this partition's offsets."""
        era = self.inputs[partition.topic].era
        return f"{partition.topic}{f'~{era}' if era else ''}/{partition.partition}"

    def stamp(self, partition: TopicPartition, offset: int) -> OffsetAndMetadata:
        known = self.inputs.get(partition.topic)
        return OffsetAndMetadata(offset, str(known.era) if known else "")

    def resume_at(self, partition: TopicPartition, committed: OffsetAndMetadata | None) -> int:
        """An offset from an earlier era is void. One that an operator has set has no stamp."""
        known = self.inputs[partition.topic]
        start = known.starts[partition.partition] if partition.partition < len(known.starts) else 0
        return (
            max(start, committed.offset)
            if committed and committed.metadata in ("", str(known.era))
            else start
        )

    def check_settings(self, layout: Layout, settings: WorkerSettings, key_fingerprint: str) -> None:
        if settings.shards not in (None, self.shards):
            raise refusals.shards_changed(layout, settings.shards or 0)
        if key_fingerprint != self.key_fingerprint:
            raise refusals.key_changed(layout)
        if self.window not in (None, settings.window):
            raise refusals.window_changed(layout, self.window or 0, settings.window)

    def recreated(self, found: Found) -> list[str]:
        """Those of these internal topics and input topics that are gone, or are not the ones recorded."""
        ids = self.internal_ids | {name: known.id for name, known in self.inputs.items()}
        return [name for name, info in found.items() if name in ids and (not info or info.id != ids[name])]

    def check_topics(self, layout: Layout, found: Found) -> None:
        recreated = self.recreated(found)
        if layout.deployment in recreated:
            raise refusals.record_lost(layout, f"the topic {layout.deployment} was deleted or recreated")
        for name in self.internal_ids:
            if name in recreated:
                raise refusals.state_lost(layout, f"the topic {name} was deleted or recreated")
        for name, info in found.items():
            if name in recreated:
                raise refusals.input_recreated(name)
            if info is None:
                raise refusals.output_deleted(name)

    async def revise(self, settings: WorkerSettings, **changes: object) -> None:
        await _record(settings, msgspec.structs.replace(self, revision=self.revision + 1, **changes))


async def settle(settings: WorkerSettings, key_fingerprint: str, accept_loss: bool) -> Deployment:
    """Create what is missing, and return the deployment's record, or refuse.

    With `accept_loss`, recreated internal topics are left for `salvage`.
    """
    found = await prepare(settings, worker_topics(settings))
    layout = Layout(settings, found[Layout(settings, 0).events].partitions)
    async with open_reader(settings, group=layout.group) as reader:
        survey = _Survey(settings, layout, found, reader)
        while True:
            recorded = await read_deployment(reader, layout)
            if recorded is None:
                if first := await survey.first_record(key_fingerprint, accept_loss):
                    await _record(settings, first)
                continue
            layout = Layout(settings, recorded.shards)
            recorded.check_settings(layout, settings, key_fingerprint)
            for topic in layout.internal_topics:
                if found[topic.name].partitions < topic.partitions:
                    raise refusals.too_few_partitions(layout, topic)
            if not accept_loss:
                recorded.check_topics(layout, found)
            inputs = recorded.inputs | await survey.revised_inputs(recorded, accept_loss)
            if inputs == recorded.inputs:
                return recorded
            await recorded.revise(settings, inputs=inputs)


async def read_deployment(reader: Reader, layout: Layout) -> Deployment | None:
    partition = TopicPartition(layout.deployment, 0)
    bounds = await reader.bounds(partition)
    try:
        records = [
            msgspec.convert(unpack(_KIND, record.value or b""), Deployment)
            async for records in reader.read(partition, bounds.start, bounds.stop)
            for record in records
        ]
    except DamagedError as error:
        raise refusals.record_lost(layout, f"in {partition.topic}, {error}") from None
    return max(records, key=lambda record: record.revision, default=None)


async def _record(settings: WorkerSettings, deployment: Deployment) -> None:
    """Under a key of its own, so that compaction keeps the first of two rivals."""
    topic, value = Layout(settings, 0).deployment, pack(_KIND, msgspec.to_builtins(deployment))
    async with open_producer(settings) as producer:
        await send_until_sent(producer, [Record(topic, value, uuid.uuid4().bytes, 0)])


class _Survey:
    """What the cluster holds at start-up."""

    def __init__(
        self, settings: WorkerSettings, layout: Layout, found: Mapping[str, TopicInfo], reader: Reader
    ) -> None:
        self._layout, self._found, self._reader, self._window = layout, found, reader, settings.window
        self._inputs = [settings.topic(role) for role in INPUTS]

    async def first_record(self, key_fingerprint: str, accept_loss: bool) -> Deployment | None:
        """None if another worker has written one meanwhile."""
        layout, consumer = self._layout, self._reader.consumer
        written = await consumer.end_offsets(self._partitions(layout.events, layout.checkpoints))
        committed = await committed_offsets(consumer, self._partitions(*self._inputs))
        if await read_deployment(self._reader, layout):
            return None
        if any(written.values()):
            raise refusals.record_lost(layout, f"the topic {layout.deployment} was deleted or recreated")
        if committed and not accept_loss:
            raise refusals.state_deleted(layout)
        if committed:
            log.warning("Loss accepted: going on with empty windows.")
        offsets = {partition: position.offset for partition, position in committed.items()}
        inputs = {name: await self._input(name, 0, offsets) for name in self._inputs}
        ids = {topic.name: self._found[topic.name].id for topic in layout.internal_topics}
        return Deployment(0, layout.shards, key_fingerprint, ids, inputs, self._window)

    async def revised_inputs(self, recorded: Deployment, accept_loss: bool) -> dict[str, Input]:
        revised = {}
        for name in self._inputs:
            known = recorded.inputs.get(name)
            if known is None:
                revised[name] = await self._input(name, 0, {})
            elif accept_loss and known.id != self._found[name].id:
                log.warning("Loss accepted: reading the new %s from its start.", name)
                revised[name] = await self._input(name, known.era + 1, {})
            elif accept_loss:
                revised[name] = await self._past_the_gaps(recorded, name)
        return revised

    async def _past_the_gaps(self, recorded: Deployment, name: str) -> Input:
        known, partitions = recorded.inputs[name], self._partitions(name)
        committed = await committed_offsets(self._reader.consumer, partitions)
        offsets = {part: recorded.resume_at(part, committed.get(part)) for part in partitions}
        revised = await self._input(name, known.era, offsets)
        moves = [revised.starts[partition.partition] - offset for partition, offset in offsets.items()]
        if not any(moves):
            return known
        log.warning("Loss accepted: passing over %d records of %s, read or not.", sum(map(abs, moves)), name)
        # In a partition that was cut short, offsets that the shards have seen will be used again.
        revised.era += min(moves) < 0
        return revised

    async def _input(self, name: str, era: int, offsets: Mapping[TopicPartition, int]) -> Input:
        """Start as near to these offsets as the topic allows."""
        partitions = self._partitions(name)
        first = await self._reader.consumer.beginning_offsets(partitions)
        end = await self._reader.consumer.end_offsets(partitions)
        starts = [max(first[part], min(offsets.get(part, 0), end[part])) for part in partitions]
        return Input(self._found[name].id, era, starts)

    def _partitions(self, *names: str) -> list[TopicPartition]:
        return [
            TopicPartition(name, number) for name in names for number in range(self._found[name].partitions)
        ]
