"""Checkpoints, which say how far a log has been committed, and the snapshots that they point to."""

import asyncio
import time
import uuid
from typing import cast

import msgspec
import numpy as np
from aiokafka import AIOKafkaProducer, errors
from cramjam import DecompressionError, snappy

from cardwatch.agents.delivery.layout import Place
from cardwatch.agents.delivery.transport import RECORD_BYTES, Reader, Record, send_until_sent
from cardwatch.agents.group.feed import Received
from cardwatch.errors import CardwatchError
from cardwatch.storage import DamagedError, State, pack, unpack

KIND = "snapshot"


class Manifest(msgspec.Struct, frozen=True):
    """A snapshot of the state at `offset` in the log. The default is the empty state at its start."""

    offset: int = 0
    id: str = ""
    size: int = 0
    first_chunk: int = 0  # offsets in the snapshots topic
    last_chunk: int = 0
    time: float = 0

    def chunks(self) -> dict[bytes, int]:
        """Each chunk's key, and where it starts in the snapshot."""
        return {f"{self.id}/{start}".encode(): start for start in range(0, self.size, RECORD_BYTES)}


class Checkpoint(msgspec.Struct, frozen=True):
    """Committed with the output of all the log before `offset`. The newest snapshot is last."""

    offset: int = 0
    snapshots: tuple[Manifest, ...] = (Manifest(),)

    def record(self, place: Place) -> Record:
        value = pack("checkpoint", msgspec.to_builtins(self))
        return Record(place.checkpoints.topic, value, place.name.encode(), place.checkpoints.partition)


async def read_checkpoint(reader: Reader, place: Place) -> Checkpoint:
    """The last one committed. Ask only after fencing the previous owner."""
    bounds = await reader.bounds(place.checkpoints)
    end, step = bounds.stop, 16
    while end > bounds.start:
        start = max(end - step, bounds.start)
        found = [record async for records in reader.read(place.checkpoints, start, end) for record in records]
        if found:
            return msgspec.convert(unpack("checkpoint", found[-1].value or b""), Checkpoint)
        end, step = start, step * 8
    if bounds.start:
        raise DamagedError("its checkpoints were deleted")
    return Checkpoint()


async def write_snapshot(producer: AIOKafkaProducer, place: Place, data: memoryview, offset: int) -> Manifest:
    """Upload it under a fresh id. It counts for nothing until a checkpoint holds its manifest."""
    manifest = Manifest(offset, uuid.uuid4().hex, len(data))
    topic, partition = place.snapshots
    offsets = []
    for key, start in manifest.chunks().items():
        # On a thread: the producer's own compression would hold up the event loop.
        chunk = await asyncio.to_thread(snappy.compress_raw, data[start : start + RECORD_BYTES])
        offsets += await send_until_sent(producer, [Record(topic, bytes(chunk), key, partition)])
    return msgspec.structs.replace(manifest, first_chunk=offsets[0], last_chunk=offsets[-1], time=time.time())


async def read_snapshot(reader: Reader, place: Place, manifest: Manifest) -> State:
    """Raises `DamagedError` if any chunk is missing or altered."""
    if manifest.last_chunk not in await reader.bounds(place.snapshots):
        raise DamagedError("this snapshot's chunks were deleted")
    data = np.zeros(manifest.size, np.uint8).data
    starts = manifest.chunks()

    def fill(records: list[Received]) -> None:
        for record in records:
            if (start := starts.get(record.key or b"")) is not None and record.value:
                snappy.decompress_raw_into(record.value, data[start : start + RECORD_BYTES])

    try:
        async for records in reader.read(place.snapshots, manifest.first_chunk, manifest.last_chunk + 1):
            await asyncio.to_thread(fill, records)
        return await asyncio.to_thread(unpack, KIND, cast(bytes, data))
    except errors.OffsetOutOfRangeError:
        raise DamagedError("this snapshot's chunks were deleted") from None
    # Even a later format version is damage here: the checkpoint that names it would have one too.
    except (DecompressionError, CardwatchError):
        raise DamagedError("a chunk of this snapshot is damaged or missing") from None
