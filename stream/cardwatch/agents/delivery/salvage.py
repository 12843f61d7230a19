"""What `--accept-loss` does for a state that recovery refuses: it keeps all that remains.

Sound shards are not touched, and whatever waits in a log is still scored.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from cardwatch.agents.delivery.archive import Archive
from cardwatch.agents.delivery.deployment import Deployment, read_deployment
from cardwatch.agents.delivery.entries import Assembler
from cardwatch.agents.delivery.layout import Layout, Place
from cardwatch.agents.delivery.recovery import Build, load_newest, replay
from cardwatch.agents.delivery.snapshots import Checkpoint, Manifest, read_checkpoint
from cardwatch.agents.delivery.transport import Reader, commit, open_reader, take_over
from cardwatch.agents.topics import prepare
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.storage import DamagedError, State

log = logging.getLogger(__name__)


@dataclass
class Remains:
    """A state, to which the log from `start` must be applied. Its output has been published up to `end`."""

    state: State = field(default_factory=dict)
    start: int = 0
    end: int = 0
    losses: list[str] = field(default_factory=list)


async def salvage(
    settings: WorkerSettings, deployment: Deployment, archive: Archive, builder: Callable[[Place], Build]
) -> None:
    """Give each damaged log a snapshot of what remains, and only then record any recreated topics."""
    layout = Layout(settings, deployment.shards)
    found = await prepare(settings, layout.internal_topics)
    async with open_reader(settings, group=layout.group) as reader:

        async def recorded() -> Deployment:
            """Read anew each time, since another worker may be doing the same."""
            return await read_deployment(reader, layout) or deployment

        for place in layout.places:
            if not (await _survey(reader, place, (await recorded()).recreated(found))).losses:
                continue
            async with take_over(settings, place.transactional_id) as producer:
                # Again, now that no owner can change it.
                remains = await _survey(reader, place, (await recorded()).recreated(found))
                if remains.losses:
                    log.warning("Loss accepted for %s: %s.", place.name, "; ".join(remains.losses))
                    reached = Checkpoint(remains.end, (Manifest(remains.start),))
                    replica = await replay(reader, place, builder(place), remains.state, reached)
                    saved = Checkpoint(remains.end, (await archive.save(place, replica),))
                    await commit(producer, [saved.record(place)])
        if (latest := await recorded()).recreated(found):
            await latest.revise(settings, internal_ids={name: info.id for name, info in found.items()})


async def _survey(reader: Reader, place: Place, recreated: list[str]) -> Remains:
    remains = Remains()
    checkpoint = await _last_checkpoint(reader, place, recreated, remains.losses)
    remains.end = checkpoint.offset
    try:
        snapshots, remains.state = await load_newest(reader, place, checkpoint.snapshots)
        remains.start = snapshots[-1].offset
    except DamagedError as error:
        remains.losses.append(f"{error}, so its state begins with what its log still holds")

    kept = await reader.bounds(place.log)
    if place.log.topic in recreated:
        remains.start = remains.end = kept.start
        remains.state.pop("unfinished", None)
        remains.losses.append("its log is gone, with all since its snapshot and whatever was waiting")
    elif not kept.start <= remains.start <= remains.end <= kept.stop:
        waiting = max(kept.start - remains.end, 0)
        remains.start = min(max(remains.start, kept.start), kept.stop)
        remains.end = min(max(remains.end, kept.start), kept.stop)
        remains.state.pop("unfinished", None)
        remains.losses.append(f"part of its log is gone, of which {waiting} records were still waiting")
    await _give_up_damaged_entries(reader, place, remains, kept.stop)
    return remains


async def _last_checkpoint(
    reader: Reader, place: Place, recreated: list[str], losses: list[str]
) -> Checkpoint:
    """Failing that, the group's offset, which may trail it: better to repeat an alert than to lose one."""
    with suppress(DamagedError):
        checkpoint = await read_checkpoint(reader, place)
        if checkpoint != Checkpoint() or place.checkpoints.topic not in recreated:
            return checkpoint
    losses.append("its checkpoint is gone, so its snapshots are too, and its last alerts may repeat")
    return Checkpoint(await reader.consumer.committed(place.log) or 0)


async def _give_up_damaged_entries(reader: Reader, place: Place, remains: Remains, stop: int) -> None:
    assembler, damaged = Assembler.from_state(remains.state), []
    async for records in reader.read(place.log, remains.start, stop):
        for record in records:
            try:
                assembler.entries([record])
            except DamagedError:
                damaged.append(record.offset)
    if damaged:
        remains.state["given_up"] = assembler.given_up + damaged
        remains.losses.append(f"{len(damaged)} damaged entries of its log are passed over")
