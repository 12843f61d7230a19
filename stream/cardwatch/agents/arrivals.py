"""Events on their way from input partitions to shards, each with the place that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cardwatch.records.events import Events
from cardwatch.storage import State

# `source` numbers the input partition. `received` is its record's timestamp, in milliseconds.
ORIGIN = np.dtype([("source", "i8"), ("offset", "i8"), ("received", "i8")])


@dataclass(frozen=True, slots=True)
class Arrivals:
    events: Events
    origins: np.ndarray

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        origins = np.concatenate([part.origins.view(np.int64) for part in parts]).view(ORIGIN)
        return cls(Events.concat([part.events for part in parts]), origins)

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, selection: slice | np.ndarray) -> "Arrivals":
        """Rows by slice or by positions."""
        origins = self.origins[selection] if isinstance(selection, slice) else self.origins.take(selection)
        return Arrivals(self.events[selection], origins)

    @property
    def sizes(self) -> np.ndarray:
        """The bytes that each row takes in `state`."""
        rows = self.events.rows
        return rows["text_size"].astype(np.int64) + (rows.itemsize + ORIGIN.itemsize + 1)

    def paces(self) -> np.ndarray:
        """Times that never go down: the earliest from each row on. One far-off time holds nothing up."""
        return np.minimum.accumulate(self.events.rows["time"][::-1])[::-1]

    def state(self) -> State:
        return {"events": self.events.state(), "origins": self.origins.view(np.int64)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(Events.from_state(state["events"]), state["origins"].view(ORIGIN))


def merge(queues: Sequence[Arrivals], limit: float) -> tuple[Arrivals | None, list[int]]:
    """Their rows up to a time, interleaved by time with each queue's order kept, and how many each gave."""
    paces = [queue.paces() for queue in queues]
    counts = [len(pace) if limit == np.inf else int(pace.searchsorted(limit, "right")) for pace in paces]
    parts = [queue[:count] for queue, count in zip(queues, counts, strict=True) if count]
    if len(parts) <= 1:
        return next(iter(parts), None), counts
    times = np.concatenate([pace[:count] for pace, count in zip(paces, counts, strict=True)])
    return Arrivals.concat(parts)[times.argsort(kind="stable")], counts
