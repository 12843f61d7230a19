"""The score agent's work: drive one `Shard` from its log."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from operator import itemgetter

import msgspec
import numpy as np

from cardwatch.agents.arrivals import Arrivals
from cardwatch.agents.delivery.entries import Entry, split_records
from cardwatch.agents.delivery.layout import Layout
from cardwatch.agents.delivery.processor import Outbox
from cardwatch.agents.outputs import alert_records, degree_records
from cardwatch.agents.pacing import Pacer
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.engine.model import Model
from cardwatch.engine.shard import Scored, Shard, Sheet
from cardwatch.metrics.recorder import Metrics
from cardwatch.records.control import Control
from cardwatch.records.profile import Profile
from cardwatch.storage import State

# An input partition that has sent nothing for this long no longer holds eviction back.
IDLE_SECONDS = 600

_decode_profile = msgspec.msgpack.Decoder(Profile).decode
_decode_control = msgspec.msgpack.Decoder(Control).decode


class Scorer:
    """With a `fixed` model it sends the learner nothing, and ignores the learner's models."""

    quick_bytes = 2**16

    def __init__(
        self,
        settings: WorkerSettings,
        layout: Layout,
        metrics: Metrics,
        pacer: Pacer,
        fixed: Model | None,
        number: int,
        state: State | None,
    ) -> None:
        self._settings, self._layout, self._metrics = settings, layout, metrics
        self._number, self._learning = number, fixed is None
        if state:
            self.shard = Shard.from_state(settings, state["shard"], self._learning)
        else:
            self.shard = Shard(settings, learning=self._learning)
        if fixed is not None:
            self.shard.adopt(fixed)
        self._pacer, self._observed = pacer, False
        self._learned: int = state["learned"] if state else 0
        # For each source: the last offset applied; and how far it is in event time, and when it said so.
        self._marks: dict[str, int] = state["marks"] if state else {}
        self._clocks: dict[str, tuple[int, float]] = state["clocks"] if state else {}

    def apply(self, entries: Sequence[Entry], outbox: Outbox | None) -> None:
        for kind, run in groupby(entries, itemgetter("kind")):
            if kind == "events":
                self._score(list(run), outbox)
            elif kind == "profiles":
                self.shard.add_profiles([_decode_profile(item) for entry in run for item in self._new(entry)])
            elif kind == "controls":
                for item in [item for entry in run for item in self._new(entry)]:
                    self.shard.add_control(_decode_control(item))
            elif self._learning:
                for entry in run:
                    self.shard.adopt(Model.from_bytes(entry["model"]))
                    self._learned = entry["learned"]

    def attend(self, outbox: Outbox) -> None:
        self._pacer.learned = max(self._pacer.learned, self._learned)
        outbox.urgent |= self._observed and self._pacer.holding

    def seal(self, outbox: Outbox) -> None:
        if self._learning and self._observed:
            entry = {"kind": "observations", "data": self.shard.take_observations().to_bytes()}
            outbox.records += split_records([self._layout.learner.log], entry, f"shard-{self._number}")
        self._observed = False

    def state(self) -> State:
        sources = {"marks": self._marks, "clocks": self._clocks}
        return {"shard": self.shard.state(), "learned": self._learned, **sources}

    def show(self) -> None:
        self._metrics.show_shard(self._number, self.shard)

    def _score(self, entries: list[Entry], outbox: Outbox | None) -> None:
        before = dict(self._clocks)
        parts = [part for entry in entries if len(part := self._new_events(entry))]
        if not parts:
            return
        arrivals = Arrivals.concat(parts)
        # The slowest source as it stood before these events, which must find their customers in memory.
        watermark = min(before.get(name, clock)[0] for name, clock in self._clocks.items())
        sheet = Sheet(arrivals.events)
        self.shard.fill(sheet, 0, len(arrivals), watermark)
        if outbox is None:
            self.shard.take_observations()
            return
        scored, self._observed = sheet.scored(), True
        outbox.records += alert_records(self._settings.topic("alerts"), scored.alerts)
        outbox.urgent |= bool(scored.alerts)
        if self._settings.scores_topic:
            outbox.records += degree_records(self._settings.scores_topic, scored)
        outbox.on_commit.append(partial(self._count, scored, arrivals))

    def _new_events(self, entry: Entry) -> Arrivals:
        """Those of its events that this shard has not seen: intake repeats some after a crash."""
        arrivals = Arrivals.from_state(entry)
        names, origins, times = entry["sources"], arrivals.origins, arrivals.events.rows["time"]
        new = origins["offset"] > np.array([self._marks.get(name, -1) for name in names])[origins["source"]]
        for number, name in enumerate(names):
            rows = np.flatnonzero(new & (origins["source"] == number))
            if len(rows):
                self._marks[name] = int(origins["offset"][rows[-1]])
                self._clocks[name] = (int(times[rows[len(rows) // 2]]), entry["sent"])
        recent = entry["sent"] - IDLE_SECONDS
        self._clocks = {name: clock for name, clock in self._clocks.items() if clock[1] >= recent}
        return arrivals if new.all() else arrivals[np.flatnonzero(new)]

    def _new(self, entry: Entry) -> list[bytes]:
        mark = self._marks.get(entry["source"], -1)
        self._marks[entry["source"]] = max(mark, entry["items"][-1][0])
        return [item for offset, item in entry["items"] if offset > mark]

    def _count(self, scored: Scored, arrivals: Arrivals) -> None:
        received = arrivals.origins["received"]
        if len(scored.events) != len(arrivals):
            ids = arrivals.events.rows["id"]
            order = ids.argsort(kind="stable")
            received = received[order[ids.searchsorted(scored.events.rows["id"], sorter=order)]]
        self._metrics.count_scored(scored)
        self._metrics.count_latency(time.time() - received / 1000)
