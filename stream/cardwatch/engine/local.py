"""One shard and the learner in one process."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from cardwatch.engine.learner import Learner
from cardwatch.engine.model import Model
from cardwatch.engine.scoring.step import score_batch
from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.shard import Shard
from cardwatch.engine.sheet import Scored, Sheet
from cardwatch.outliers.kernels.compiler import kernel
from cardwatch.records.control import Control
from cardwatch.records.events import EVENT, HOUR, Events, Kind
from cardwatch.records.profile import Profile
from cardwatch.storage import State

_NEVER = 2**62
# The longest that a fraud report waits for the learner, in event time.
REPORT_WAIT = 2 * HOUR


class Engine:
    """Lets the learner speak at boundaries set by the data, so that scores don't depend on batch sizes.

    A given model is fixed: windows still update, but there is no learner.
    """

    def __init__(self, settings: EngineSettings, model: Model | None = None) -> None:
        self.shard = Shard(settings, model, learning=model is None)
        self.learner = Learner(settings) if model is None else None
        self._since_lesson = 0
        self._deadline = _NEVER
        # A stored learner rests during a run with a fixed model, and is stored again unchanged.
        self._resting_learner: State | None = None

    @property
    def model(self) -> Model:
        return self.shard.model

    def add_profiles(self, profiles: Sequence[Profile]) -> None:
        self.shard.add_profiles(profiles)

    def add_control(self, control: Control) -> None:
        self.shard.add_control(control)

    def score(self, events: Events) -> Scored:
        return self.fill(events).scored()

    def fill(self, events: Events) -> Sheet:
        sheet = Sheet(events)
        if self.learner is None:
            self.shard.fill(sheet, 0, len(events))
            return sheet
        start = 0
        while start < len(events):
            wanted = events.rows[start : start + self.learner.interval - self._since_lesson]
            taken, self._deadline = _until_deadline(wanted, self._deadline)
            self.shard.fill(sheet, start, start + taken)
            start += taken
            self._since_lesson += taken
            if taken < len(wanted) or self._since_lesson >= self.learner.interval:
                self._learn(self.learner)
        if self.shard.has_notes:
            self.learner.groups.note(self.shard.take_notes())
        sheet.alerts += self.learner.announce()
        return sheet

    def _learn(self, learner: Learner) -> None:
        learner.absorb(self.shard.take_observations())
        learner.update()
        if job := learner.training():
            learner.adopt(job())
        self.shard.adopt(learner.model)
        self._since_lesson, self._deadline = 0, _NEVER

    def state(self) -> State:
        return {
            "shard": self.shard.state(),
            "learner": self.learner.state() if self.learner else self._resting_learner,
            "since_lesson": self._since_lesson,
            "deadline": self._deadline,
        }

    @classmethod
    def from_state(cls, settings: EngineSettings, state: State, model: Model | None = None) -> Self:
        engine = cls(settings, model)
        engine.shard = Shard.from_state(settings, state["shard"], learning=model is None)
        if model:
            engine.shard.adopt(model)
            engine._resting_learner = state["learner"]
        elif state["learner"]:
            engine.learner = Learner.from_state(settings, state["learner"])
        engine._since_lesson, engine._deadline = state["since_lesson"], state["deadline"]
        return engine


@kernel
def _until_deadline(events: np.ndarray, deadline: int) -> tuple[int, int]:
    """How many events come before the deadline, which the first fraud report sets."""
    for row in range(len(events)):
        if events[row].time >= deadline:
            return row, deadline
        if events[row].kind == Kind.FRAUD_LABEL:
            deadline = min(deadline, events[row].time + REPORT_WAIT)
    return len(events), deadline


def warm_up(settings: EngineSettings) -> None:
    """Compile the scoring kernel, or load it from numba's cache."""
    Shard(settings).score(Events.build(np.ones(1, EVENT), b"id\x1fcustomer" + b"\x1f" * 6))


def is_compiled() -> bool:
    """Whether numba's cache holds the scoring kernel, so that `warm_up` is likely to be quick."""
    return any(Path(score_batch.stats.cache_path).glob("*score_batch*.nbc"))
