"""The shard: the context windows of its customers, and all that is scored against them."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Self

import numpy as np

from cardwatch.engine.cards import CONTROL, LEDGER, PROFILE, card_dtype
from cardwatch.engine.follow_up import FollowUp, Run
from cardwatch.engine.model import Model
from cardwatch.engine.observations import Notes, Observations
from cardwatch.engine.profiles import region_of, traits_of
from cardwatch.engine.scoring.memory import Memory, scratch
from cardwatch.engine.scoring.outbox import Outbox, drain, empty_outbox, outbox_with_room
from cardwatch.engine.scoring.step import score_batch
from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.sheet import Scored, Sheet
from cardwatch.engine.table import rows_for, table_of, with_room
from cardwatch.engine.upkeep import SWEEP_EVERY, evict_idle, trim_ledger
from cardwatch.errors import CardwatchError
from cardwatch.records.alert import GRADE_DEGREES, GRADES
from cardwatch.records.control import Control
from cardwatch.records.events import DAY, SECOND, Events, key_of
from cardwatch.records.profile import Profile
from cardwatch.storage import State

_TABLES = ("cards", "profiles", "controls", "ledger")


class Shard:
    """Scores each event and then learns from it. Its state is a function of its log alone."""

    def __init__(self, settings: EngineSettings, model: Model | None = None, learning: bool = True) -> None:
        self.settings = settings
        self.adopt(model or Model())
        dtypes = (card_dtype(settings.window), PROFILE, CONTROL, LEDGER)
        self._memory = Memory._make(
            [
                *(table_of(np.zeros(0, dtype)) for dtype in dtypes),
                empty_outbox(),
                np.zeros(SWEEP_EVERY, np.int64),
                np.zeros(1, np.int64),
                scratch(settings.window, settings.neighbours),
                settings.expiry_days * DAY,
                GRADE_DEGREES[GRADES.index(settings.alert_grade)],
                learning,
            ]
        )
        self._room = 0  # events that the tables can take before any may have to grow
        self._events = 0
        self._follow_up = FollowUp()

    @property
    def transactions(self) -> int:
        return int(self._memory.counted[0])

    @property
    def customers(self) -> int:
        return len(self._memory.cards.used)

    @property
    def nbytes(self) -> dict[str, int]:
        cards, ledger = self._memory.cards, self._memory.ledger
        return {
            "windows": cards.used.nbytes + cards.slots.nbytes,
            "ledger": ledger.used.nbytes + ledger.slots.nbytes,
        }

    @property
    def has_notes(self) -> bool:
        return self._follow_up.notes is not None

    def adopt(self, model: Model) -> None:
        self.model, self._arrays = model, model.arrays()

    def add_profiles(self, profiles: Sequence[Profile]) -> None:
        keys = np.array([key_of(profile.customer_id) for profile in profiles], np.uint64)
        regions = [region_of(profile) for profile in profiles]
        region_keys = {region: key_of(region) for region in regions}
        self._follow_up.regions |= {key: region for region, key in region_keys.items()}
        table, rows = rows_for(self._memory.profiles, keys)
        table.rows["region"][rows] = np.array([region_keys[region] for region in regions], np.uint64)
        table.rows["traits"][rows] = traits_of(profiles)
        self._memory = self._memory._replace(profiles=table)

    def add_control(self, control: Control) -> None:
        table, rows = rows_for(self._memory.controls, np.array([key_of(control.subject)], np.uint64))
        table.rows[control.action][rows] = math.floor(control.until.timestamp() * SECOND)
        self._memory = self._memory._replace(controls=table)

    def score(self, events: Events, watermark: int | None = None) -> Scored:
        """Score a batch. No customer is evicted as idle by a clock later than `watermark`."""
        sheet = Sheet(events)
        self.fill(sheet, 0, len(events), watermark)
        scored = sheet.scored()
        if self._memory.learning:
            scored.observations = self.take_observations()
        return scored

    def fill(self, sheet: Sheet, start: int, stop: int, watermark: int | None = None) -> None:
        """Score some of a sheet's events. Sweeps fall at fixed places in the log, whatever the batches."""
        while start < stop:
            since_sweep = self._events % SWEEP_EVERY
            part = slice(start, min(stop, start + SWEEP_EVERY - since_sweep))
            rows = sheet.events.rows[part]
            self._make_room(len(rows))
            notable = score_batch(
                rows,
                sheet.events.text,
                self._memory,
                self._arrays,
                sheet.readings[part],
                sheet.values[part],
                sheet.outcomes[part],
            )
            self._events += len(rows)
            if notable:
                self._follow_up.handle(sheet, part, self._memory.cards.rows, self.model.version)
            if self._events % SWEEP_EVERY == 0:
                self._sweep(watermark)
            start = part.stop

    def take_observations(self) -> Observations:
        return drain(self._memory.outbox, self.take_notes())

    def take_notes(self) -> Notes:
        return self._follow_up.take_notes()

    def _make_room(self, events: int) -> None:
        if events > self._room:
            memory, self._room = self._memory, max(events, 1024)
            self._memory = memory._replace(
                cards=with_room(memory.cards, self._room),
                ledger=with_room(memory.ledger, self._room),
                outbox=outbox_with_room(memory.outbox, self._room * memory.learning),
            )
        self._room -= events

    def _sweep(self, watermark: int | None) -> None:
        # A low quantile, so that timestamps from the future expire nobody.
        clock = int(np.partition(self._memory.times, SWEEP_EVERY // 100)[SWEEP_EVERY // 100])
        clock = clock if watermark is None else min(clock, watermark)
        memory = self._memory
        self._follow_up.forget_runs(clock)
        # Looking at every card costs little when it is done once in as many events as there are cards.
        if self._events // SWEEP_EVERY % (1 + self.customers // SWEEP_EVERY) == 0:
            memory = memory._replace(cards=evict_idle(memory.cards, clock - memory.expiry))
        self._memory = memory._replace(ledger=trim_ledger(memory.ledger, self.settings))

    def state(self) -> State:
        """It shares the shard's memory, so pack it before scoring more."""
        return {name: getattr(self._memory, name).used for name in _TABLES} | {
            "model": self.model.state(),
            "outbox": list(self._memory.outbox.in_use()),
            "times": self._memory.times,
            "events": self._events,
            "transactions": self.transactions,
            "runs": {customer: asdict(run) for customer, run in self._follow_up.runs.items()},
            "regions": self._follow_up.regions,
        }

    @classmethod
    def from_state(cls, settings: EngineSettings, state: State, learning: bool = True) -> Self:
        """The shard takes the state's arrays over."""
        stored = state["cards"].dtype["id"].shape[0]
        if stored != settings.window:
            raise CardwatchError(
                f"the stored state has windows of {stored} transactions, and the settings ask for "
                f"{settings.window}: set window = {stored}, or start afresh"
            )
        shard = cls(settings, Model(**state["model"]), learning)
        tables: State = {name: table_of(state[name]) for name in _TABLES}
        outbox, counted = Outbox._make(state["outbox"]), np.array([state["transactions"]], np.int64)
        shard._memory = shard._memory._replace(**tables, outbox=outbox, times=state["times"], counted=counted)
        shard._events = state["events"]
        shard._follow_up = FollowUp(
            {card: Run(**run) for card, run in state["runs"].items()}, state["regions"]
        )
        # The tables come back full. Growing them now spares the first transaction the wait.
        shard._make_room(1)
        return shard
