"""Checkpoints, which say how far a log has been committed, and the snapshots that they point to."""

import asyncio
import time
import uuid
from typing import cast

import msgspec
from aiokafka import AIOKafkaProducer, errors

from cardwatch.agents.delivery.layout import Place
from cardwatch.agents.delivery.transport import RECORD_BYTES, Reader, Record, send_until_sent
from cardwatch.storage import DamagedError, State, pack, unpack

_CHUNKS_IN_FLIGHT = 4


class Manifest(msgspec.Struct, frozen=True):
    """A snapshot of the state at `offset` in the log. The default is the empty state at its start."""

    offset: int = 0
    id: str = ""
    size: int = 0
    first_chunk: int = 0  # offsets in the snapshots topic
    last_chunk: int = 0
    time: float = 0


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


async def write_snapshot(producer: AIOKafkaProducer, place: Place, state: State, offset: int) -> Manifest:
    """Upload it under a fresh id. It counts for nothing until a checkpoint holds its manifest."""
    data = await asyncio.to_thread(pack, "snapshot", state)
    state.clear()
    name = uuid.uuid4().hex
    topic, partition = place.snapshots
    starts = range(0, len(data), RECORD_BYTES)
    offsets = []
    for first in range(0, len(starts), _CHUNKS_IN_FLIGHT):
        chunks = [
            Record(topic, data[start : start + RECORD_BYTES], f"{name}/{start}".encode(), partition)
            for start in starts[first : first + _CHUNKS_IN_FLIGHT]
        ]
        offsets += await send_until_sent(producer, chunks)
    return Manifest(offset, name, len(data), min(offsets), max(offsets), time.time())


async def read_snapshot(reader: Reader, place: Place, manifest: Manifest) -> State:
    """Raises `DamagedError` if any chunk is missing or altered."""
    data = bytearray(manifest.size)
    places = {f"{manifest.id}/{start}".encode(): start for start in range(0, manifest.size, RECORD_BYTES)}
    try:
        async for records in reader.read(place.snapshots, manifest.first_chunk, manifest.last_chunk + 1):
            for record in records:
                if (start := places.get(record.key or b"")) is not None and record.value:
                    data[start : start + len(record.value)] = record.value
    except errors.OffsetOutOfRangeError:
        raise DamagedError("this snapshot's chunks were deleted") from None
    return await asyncio.to_thread(unpack, "snapshot", cast(bytes, data))
