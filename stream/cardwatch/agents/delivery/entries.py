"""The entries of an internal log: versioned and checksummed, and split if too large for one record."""

import struct
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Self

from aiokafka import TopicPartition

from cardwatch.agents.delivery.transport import RECORD_BYTES, Record
from cardwatch.agents.group.feed import Received
from cardwatch.storage import DamagedError, State, pack, unpack

Entry = State  # with a "kind"

_KIND = "log entry"
_PART = "part"
_NUMBERS = struct.Struct("<II")  # this part's, and how many there are


def whole_record(log: TopicPartition, entry: Entry) -> Record:
    """For a writer outside a transaction, which must keep its entries near `RECORD_BYTES`."""
    return Record(log.topic, pack(_KIND, entry), None, log.partition)


def split_records(logs: Iterable[TopicPartition], entry: Entry, writer: str) -> list[Record]:
    """For a writer in a transaction, whose parts arrive all or none, though among other writers' records."""
    data = pack(_KIND, entry)
    parts = [data[start : start + RECORD_BYTES] for start in range(0, len(data), RECORD_BYTES)]
    return [
        Record(log.topic, part, writer.encode(), log.partition, [(_PART, _NUMBERS.pack(number, len(parts)))])
        for log in logs
        for number, part in enumerate(parts, 1)
    ]


@dataclass
class Assembler:
    """Turns records back into entries. Its fields belong in a snapshot, which may fall between parts."""

    unfinished: dict[str, list[bytes]] = field(default_factory=dict)
    given_up: list[int] = field(default_factory=list)  # offsets of damaged entries whose loss was accepted

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**{name: deepcopy(state[name]) for name in ("unfinished", "given_up") if name in state})

    def entries(self, records: Iterable[Received]) -> list[Entry]:
        entries = []
        for record in records:
            data = record.value or b""
            if numbers := dict(record.headers).get(_PART):
                number, count = _NUMBERS.unpack(numbers)
                writer = (record.key or b"").decode()
                self.unfinished[writer] = [*self.unfinished.get(writer, ()), data]
                if number < count:
                    continue
                data = b"".join(self.unfinished.pop(writer))
            try:
                entries.append(unpack(_KIND, data))
            except DamagedError:
                if record.offset not in self.given_up:
                    raise
        return entries
