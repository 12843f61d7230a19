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

    def check_topics(self, layout: Layout, found: Mapping[str, TopicInfo | None]) -> None:
        """Refuse if any of these topics is gone (None) or is not the one that was recorded."""
        for topic in layout.internal_topics:
            if topic.name not in found:
                continue
            info = found[topic.name]
            if not info or info.id != self.internal_ids[topic.name]:
                raise refusals.state_lost(layout, f"the topic {topic.name} was deleted or recreated")
            if info.partitions < topic.partitions:
                raise refusals.state_lost(
                    layout, f"the topic {topic.name} needs {topic.partitions} partitions"
                )
        for name, known in self.inputs.items():
            if name in found and (not (info := found[name]) or info.id != known.id):
                raise refusals.input_recreated(name)


async def settle(settings: WorkerSettings, key_fingerprint: str, accept_loss: bool) -> Deployment:
    """Create what is missing, and return the deployment's record, or refuse."""
    found = await prepare(settings, worker_topics(settings))
    layout = Layout(settings, found[Layout(settings, 0).events].partitions)
    async with open_reader(settings, group=layout.group) as reader:
        survey = _Survey(settings, layout, found, reader)
        while True:
            recorded = await survey.recorded()
            if recorded is None:
                wanted = await survey.first_record(key_fingerprint, accept_loss)
                if wanted is None:
                    continue
            else:
                layout = Layout(settings, recorded.shards)
                if settings.shards not in (None, recorded.shards):
                    raise refusals.shards_changed(layout, settings.shards or 0)
                if key_fingerprint != recorded.key_fingerprint:
                    raise refusals.key_changed(layout)
                recorded.check_topics(
                    layout, {topic.name: found[topic.name] for topic in layout.internal_topics}
                )
                inputs = recorded.inputs | await survey.revised_inputs(recorded, accept_loss)
                if inputs == recorded.inputs:
                    recorded.check_topics(layout, found)
                    return recorded
                wanted = msgspec.structs.replace(recorded, revision=recorded.revision + 1, inputs=inputs)
            # Under a key of its own, so that compaction keeps the first of two rivals.
            value = pack(_KIND, msgspec.to_builtins(wanted))
            async with open_producer(settings) as producer:
                await send_until_sent(producer, [Record(layout.deployment, value, uuid.uuid4().bytes, 0)])


class _Survey:
    """What the cluster holds at start-up."""

    def __init__(
        self, settings: WorkerSettings, layout: Layout, found: Mapping[str, TopicInfo], reader: Reader
    ) -> None:
        self._layout, self._found, self._reader = layout, found, reader
        self._inputs = [settings.topic(role) for role in INPUTS]

    async def recorded(self) -> Deployment | None:
        partition = TopicPartition(self._layout.deployment, 0)
        bounds = await self._reader.bounds(partition)
        try:
            records = [
                msgspec.convert(unpack(_KIND, record.value or b""), Deployment)
                async for records in self._reader.read(partition, bounds.start, bounds.stop)
                for record in records
            ]
        except DamagedError as error:
            raise refusals.state_lost(self._layout, f"in {partition.topic}, {error}") from None
        return max(records, key=lambda record: record.revision, default=None)

    async def first_record(self, key_fingerprint: str, accept_loss: bool) -> Deployment | None:
        """None if another worker has written one meanwhile."""
        layout, consumer = self._layout, self._reader.consumer
        written = await consumer.end_offsets(self._partitions(layout.events, layout.checkpoints))
        committed = await committed_offsets(consumer, self._partitions(*self._inputs))
        if await self.recorded():
            return None
        if any(written.values()):
            raise refusals.state_lost(layout, f"the topic {layout.deployment} was deleted or recreated")
        if committed and not accept_loss:
            raise refusals.state_deleted(layout)
        if committed:
            log.warning("Loss accepted: going on with empty windows.")
        offsets = {partition: position.offset for partition, position in committed.items()}
        inputs = {name: await self._input(name, 0, offsets) for name in self._inputs}
        ids = {topic.name: self._found[topic.name].id for topic in layout.internal_topics}
        return Deployment(0, layout.shards, key_fingerprint, ids, inputs)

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
        log.warning("Loss accepted: passing over %d records of %s.", sum(map(abs, moves)), name)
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
