"""Recovery: the newest sound snapshot, then a muted replay of the log up to the last checkpoint."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from aiokafka import errors

from cardwatch.agents.delivery import refusals
from cardwatch.agents.delivery.entries import Assembler
from cardwatch.agents.delivery.layout import Layout, Place
from cardwatch.agents.delivery.processor import Outbox, Processor
from cardwatch.agents.delivery.snapshots import Checkpoint, Manifest, read_checkpoint, read_snapshot
from cardwatch.agents.delivery.transport import Reader
from cardwatch.agents.group.feed import Received
from cardwatch.storage import DamagedError, State

log = logging.getLogger(__name__)

Build = Callable[[State | None], Processor]


@dataclass
class Replica:
    """A log's state in memory, and the last checkpoint committed for it.

    Long work runs on a thread, one call at a time. The kernels release the GIL, so intake and the other
    shards go on meanwhile.
    """

    processor: Processor
    assembler: Assembler
    checkpoint: Checkpoint
    unsaved_bytes: int = 0  # of log since the newest snapshot
    # Held while memory may be ahead of the checkpoint, so whoever gets it finds the committed state.
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def apply(self, records: Sequence[Received], outbox: Outbox | None) -> None:
        def work() -> None:
            self.processor.apply(self.assembler.entries(records), outbox)

        if records:
            size = sum(len(record.value or b"") for record in records)
            self.unsaved_bytes += size
            if size < self.processor.quick_bytes:
                work()
            else:
                await asyncio.to_thread(work)

    def state(self) -> State:
        """Use it only while holding `lock`."""
        return {"processor": self.processor.state(), **vars(self.assembler)}


async def recover(reader: Reader, layout: Layout, place: Place, build: Build) -> Replica:
    """The committed state, or a refusal: never less than was committed."""
    checkpoint = None
    try:
        checkpoint = await read_checkpoint(reader, place)
        return await _rebuild(reader, place, checkpoint, build)
    except errors.OffsetOutOfRangeError:
        cause = f"{place.name} needs records of {place.log.topic} that have expired or were deleted"
    except DamagedError as error:
        cause = f"for {place.name}, {error}"
    if checkpoint and checkpoint != await read_checkpoint(reader, place):
        raise errors.ProducerFenced("a newer owner has trimmed the topics")
    raise refusals.state_lost(layout, cause)


async def _rebuild(reader: Reader, place: Place, checkpoint: Checkpoint, build: Build) -> Replica:
    snapshots, state = await load_newest(reader, place, checkpoint.snapshots)
    kept = await reader.bounds(place.log)
    if not kept.start <= snapshots[-1].offset <= checkpoint.offset <= kept.stop:
        raise errors.OffsetOutOfRangeError(place.log)
    return await replay(reader, place, build, state, Checkpoint(checkpoint.offset, snapshots))


async def replay(reader: Reader, place: Place, build: Build, state: State, checkpoint: Checkpoint) -> Replica:
    """Bring the state of the checkpoint's newest snapshot up to its offset."""
    processor = await asyncio.to_thread(build, state.pop("processor", None))
    replica = Replica(processor, Assembler.from_state(state), checkpoint)
    async for records in reader.read(place.log, checkpoint.snapshots[-1].offset, checkpoint.offset):
        await replica.apply(records, None)
    return replica


async def load_newest(
    reader: Reader, place: Place, snapshots: tuple[Manifest, ...]
) -> tuple[tuple[Manifest, ...], State]:
    """The newest sound state, and the manifests up to its own."""
    try:
        return snapshots, await read_snapshot(reader, place, snapshots[-1]) if snapshots[-1].id else {}
    except DamagedError as error:
        if len(snapshots) == 1:
            raise DamagedError(f"no snapshot is sound ({error})") from None
        log.warning("Restoring %s from the snapshot before the newest: %s.", place.name, error)
    return await load_newest(reader, place, snapshots[:-1])
