"""Takes snapshots while their owners work on, and deletes what they have made needless."""

import asyncio
import logging
from collections.abc import Sequence

from aiokafka import AIOKafkaProducer, errors
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete

from cardwatch.agents.delivery.layout import Place
from cardwatch.agents.delivery.recovery import Replica
from cardwatch.agents.delivery.snapshots import KIND, Manifest, write_snapshot
from cardwatch.agents.delivery.transport import Record, send_until_sent
from cardwatch.errors import CardwatchError
from cardwatch.storage import Packer, packed_size

log = logging.getLogger(__name__)


class Archive:
    """One for each worker. It takes one snapshot at a time, since each holds a copy of a state."""

    def __init__(self, uploader: AIOKafkaProducer, admin: AIOKafkaAdminClient) -> None:
        self._uploader, self._admin = uploader, admin
        self._turn = asyncio.Lock()

    async def save(self, place: Place, replica: Replica) -> Manifest:
        """The owner stops only to be measured, and then to be copied into memory that is ready for it."""
        async with self._turn:
            async with replica.lock:
                size = await asyncio.to_thread(lambda: packed_size(KIND, replica.state()))
            packer = await asyncio.to_thread(Packer, size)
            async with replica.lock:
                offset, replica.unsaved_bytes = replica.checkpoint.offset, 0
                await asyncio.to_thread(lambda: packer.copy(KIND, replica.state()))
            return await write_snapshot(self._uploader, place, await asyncio.to_thread(packer.seal), offset)

    async def trim(self, place: Place, older: Manifest, dropped: Sequence[Manifest]) -> None:
        """Delete what even the older snapshot doesn't need, chunks that a crash orphaned included."""
        try:
            await self._admin.delete_records({place.log: RecordsToDelete(older.offset)})
            try:
                await self._admin.delete_records({place.snapshots: RecordsToDelete(older.first_chunk)})
            except errors.PolicyViolationError:
                # The topic is only compacted, and so frees only what has a tombstone.
                topic, partition = place.snapshots
                keys = [key for manifest in dropped for key in manifest.chunks()]
                await send_until_sent(self._uploader, [Record(topic, None, key, partition) for key in keys])
        except (errors.KafkaError, CardwatchError) as error:
            log.warning("Could not trim the topics of %s; the next snapshot will: %s", place.name, error)
