"""Transactions and labels in the order in which they became known."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from cardwatch.records.events import EVENT, Events
from cardwatch.records.rules import NO_LABEL
from cardwatch.storage import State

BATCH_ROWS = 50_000

_LABEL_FIELDS = ("id", "customer", "text_start", "text_size")


def no_events() -> Events:
    return Events(np.zeros(0, EVENT), b"")


class _Queue:
    """Some rows of `events`, handed out in time order. Equal times keep the order of the rows."""

    def __init__(self, events: Events, chosen: np.ndarray | None = None, delay: int = 0) -> None:
        self._events = events
        self._order = np.arange(len(events)) if chosen is None else np.flatnonzero(chosen)
        self.times = events.rows["time"][self._order] + delay
        if (self.times[1:] < self.times[:-1]).any():
            by_time = np.argsort(self.times, kind="stable")
            self._order, self.times = self._order[by_time], self.times[by_time]

    def before(self, time: int) -> Events:
        return self.take(int(np.searchsorted(self.times, time)))

    def take(self, count: int) -> Events:
        taken = self._rows(self._order[:count], self.times[:count])
        self._order, self.times = self._order[count:], self.times[count:]
        return taken

    def _rows(self, positions: np.ndarray, times: np.ndarray) -> Events:
        return self._events[positions]


class _Verdicts(_Queue):
    """The labels that an `is_fraud` column yields, each known `delay` after its transaction."""

    def __init__(self, events: Events, chosen: np.ndarray, verdicts: np.ndarray, delay: int) -> None:
        super().__init__(events, chosen & (verdicts != NO_LABEL), delay)
        self._verdicts = verdicts

    def _rows(self, positions: np.ndarray, times: np.ndarray) -> Events:
        labelled, rows = self._events[positions].rows, np.zeros(len(positions), EVENT)
        for name in _LABEL_FIELDS:
            rows[name] = labelled[name]
        rows["time"], rows["kind"] = times, self._verdicts[positions]
        rows["latitude"] = rows["longitude"] = np.nan
        return Events(rows, self._events.text)


@dataclass
class Timeline:
    """Holds back the labels that no transaction has passed yet, for a later run."""

    clock: int = 0  # the time of the transaction that was scored last
    delayed: Events = field(default_factory=no_events)
    reported: Events = field(default_factory=no_events)

    def batches(
        self,
        transactions: Events,
        chosen: np.ndarray,
        verdicts: np.ndarray | None,
        delay: int | None,
        labels: Events,
    ) -> Iterator[tuple[Events, int]]:
        """Each batch, and how many transactions it has. A label follows the transactions of its instant."""
        queue = _Queue(transactions, chosen)
        delayed, reported = [_Queue(self.delayed)], [_Queue(self.reported), _Queue(labels)]
        if verdicts is not None and delay is not None:
            delayed.append(_Verdicts(transactions, chosen, verdicts, delay))
        if len(queue.times):
            self.clock = int(queue.times[-1])
        while True:
            batch = queue.take(BATCH_ROWS)
            limit = int(queue.times[0]) if len(queue.times) else self.clock
            due = [part for source in delayed + reported if len(part := source.before(limit))]
            if due:
                merged = Events.concat([batch, *due])
                yield merged[np.argsort(merged.rows["time"], kind="stable")], len(batch)
            elif len(batch):
                yield batch.compact(), len(batch)
            if not len(queue.times):
                break
        self.delayed, self.reported = (
            Events.concat([source.take(len(source.times)) for source in sources])
            for sources in (delayed, reported)
        )

    @property
    def waiting(self) -> int:
        return len(self.delayed) + len(self.reported)

    def state(self) -> State:
        return {"clock": self.clock, "delayed": self.delayed.state(), "reported": self.reported.state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state["clock"], Events.from_state(state["delayed"]), Events.from_state(state["reported"]))
