"""The shard: the context windows of its customers, and all that is scored against them."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np

from cardwatch.engine import features
from cardwatch.engine.alerts import Run, alert_for, extend_run
from cardwatch.engine.cards import CONTROL, LEDGER, PROFILE, card_dtype
from cardwatch.engine.features import COLUMNS, OUTCOME, READING, SCORERS
from cardwatch.engine.model import Model
from cardwatch.engine.observations import Notes, Observations
from cardwatch.engine.profiles import region_of, traits_of
from cardwatch.engine.scoring.outbox import drain, empty_outbox, outbox_with_room
from cardwatch.engine.scoring.step import Memory, score_batch, scratch
from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.table import copy_of, rows_for, table_of, with_room
from cardwatch.engine.upkeep import SWEEP_EVERY, evict_idle, exposure_of, trim_ledger
from cardwatch.errors import CardwatchError
from cardwatch.records.alert import GRADE_DEGREES, GRADES, Alert
from cardwatch.records.control import Control
from cardwatch.records.events import DAY, SECOND, Events, key_of
from cardwatch.records.profile import Profile
from cardwatch.storage import State

_TABLES = ("cards", "profiles", "controls", "ledger")
_COUNTED = {
    "duplicate": features.DUPLICATE,
    "late": features.LATE,
    "unconverted": features.UNCONVERTED,
    "cold": features.COLD,
    "labels": features.LABEL,
}
_NOTED = features.REPORTED | features.TINY | features.DEPARTURE | features.UNNAMED_MERCHANT


@dataclass(slots=True)
class Scored:
    """A batch's results. Labels and duplicates have no row here."""

    events: Events
    degree: np.ndarray
    scores: np.ndarray  # a column for each of `SCORERS`
    alerts: list[Alert]
    counts: dict[str, int]
    observations: Observations | None = None


class Sheet:
    """The working figures of a batch, filled in as its events are scored."""

    __slots__ = ("alerts", "events", "outcomes", "readings", "values")

    def __init__(self, events: Events) -> None:
        self.events = events
        self.values = np.zeros((len(events), len(COLUMNS)), np.float32)
        self.readings = np.ndarray(len(events), READING, self.values)
        self.outcomes = np.zeros(len(events), OUTCOME)
        self.alerts: list[Alert] = []

    def scored(self) -> Scored:
        events, flags = self.events, self.outcomes["flags"].copy()
        degree, scores = self.outcomes["degree"].copy(), self.values[:, : len(SCORERS)].copy()
        counts = {name: int(np.count_nonzero(flags & flag)) for name, flag in _COUNTED.items()}
        counts["suppressed"] = int(np.count_nonzero(flags & features.SUPPRESSED))
        if counts["duplicate"] or counts["labels"]:
            kept = np.flatnonzero(flags & features.SCORED)
            events, degree, scores = events[kept], degree[kept], scores[kept]
        return Scored(events, degree, scores, self.alerts, counts)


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
                scratch(settings.window, settings.neighbours),
                settings.expiry_days * DAY,
                GRADE_DEGREES[GRADES.index(settings.alert_grade)],
                learning,
            ]
        )
        self._room = 0  # events that the tables can take before any may have to grow
        self._times = np.zeros(SWEEP_EVERY, np.int64)  # of the latest events
        self._events = 0
        self._runs: dict[int, Run] = {}
        self._regions: dict[int, str] = {}
        self._notes = Notes()
        self.transactions = 0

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
        return any(vars(self._notes).values())

    def adopt(self, model: Model) -> None:
        self.model, self._arrays = model, model.arrays()

    def add_profiles(self, profiles: Sequence[Profile]) -> None:
        keys = np.array([key_of(profile.customer_id) for profile in profiles], np.uint64)
        regions = [region_of(profile) for profile in profiles]
        region_keys = {region: key_of(region) for region in regions}
        self._regions |= {key: region for region, key in region_keys.items()}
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
            scored, notable = score_batch(
                rows,
                sheet.events.text,
                self._memory,
                self._arrays,
                sheet.readings[part],
                sheet.values[part],
                sheet.outcomes[part],
            )
            self._times[since_sweep : since_sweep + len(rows)] = rows["time"]
            self._events += len(rows)
            self.transactions += scored
            if notable:
                self._follow_up(sheet, part)
            if self._events % SWEEP_EVERY == 0:
                self._sweep(watermark)
            start = part.stop

    def take_observations(self) -> Observations:
        return drain(self._memory.outbox, self.take_notes())

    def take_notes(self) -> Notes:
        notes, self._notes = self._notes, Notes()
        return notes

    def _make_room(self, events: int) -> None:
        if events > self._room:
            memory, self._room = self._memory, max(events, 1024)
            self._memory = memory._replace(
                cards=with_room(memory.cards, self._room),
                ledger=with_room(memory.ledger, self._room),
                outbox=outbox_with_room(memory.outbox, self._room * memory.learning),
            )
        self._room -= events

    def _follow_up(self, sheet: Sheet, part: slice) -> None:
        """Do for the few events that need their text what the kernel can't."""
        events, outcomes = sheet.events, sheet.outcomes
        rows = part.start + np.flatnonzero(outcomes["flags"][part] & features.NOTABLE)
        for row, flags in zip(rows.tolist(), outcomes["flags"][rows].tolist(), strict=True):
            run = extend_run(self._runs, events, row, outcomes[row]) if flags & features.IN_RUN else None
            if flags & features.ALERT:
                sheet.alerts.append(
                    alert_for(events, row, sheet.values[row], outcomes[row], run, self.model.version)
                )
            if flags & _NOTED:
                self._note(events, row, flags, outcomes[row])

    def _note(self, events: Events, row: int, flags: int, outcome: np.void) -> None:
        event, text, notes = events.rows[row], events.text_of(row), self._notes
        time, merchant = int(event["time"]), int(event["merchant"])
        if flags & features.UNNAMED_MERCHANT:
            notes.names[merchant] = text.merchant_id
        if flags & features.TINY:
            notes.probes.append((time, merchant, text.customer_id, bool(event["history"])))
        if flags & features.DEPARTURE:
            region = self._regions[int(outcome["region"])]
            notes.departures.append((time, region, text.customer_id, bool(event["history"])))
        if flags & features.REPORTED:
            merchants = exposure_of(self._memory.cards.rows[outcome["card"]])
            notes.exposures.append((time, merchants, text.customer_id, bool(event["history"])))

    def _sweep(self, watermark: int | None) -> None:
        # A low quantile, so that timestamps from the future expire nobody.
        clock = int(np.partition(self._times, SWEEP_EVERY // 100)[SWEEP_EVERY // 100])
        clock = clock if watermark is None else min(clock, watermark)
        memory = self._memory
        self._runs = {customer: run for customer, run in self._runs.items() if run.time > clock - DAY // 12}
        # Looking at every card costs little when it is done once in as many events as there are cards.
        if self._events // SWEEP_EVERY % (1 + self.customers // SWEEP_EVERY) == 0:
            memory = memory._replace(cards=evict_idle(memory.cards, clock - memory.expiry))
        self._memory = memory._replace(ledger=trim_ledger(memory.ledger, clock, self.settings))

    def state(self) -> State:
        outbox = self._memory.outbox
        return {name: copy_of(getattr(self._memory, name).used) for name in _TABLES} | {
            "model": self.model.state(),
            "outbox": [copy_of(part) for part in outbox.in_use()],
            "times": self._times.copy(),
            "events": self._events,
            "transactions": self.transactions,
            "runs": {customer: asdict(run) for customer, run in self._runs.items()},
            "regions": self._regions.copy(),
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
        tables = {name: table_of(state[name]) for name in _TABLES}
        shard._memory = shard._memory._replace(**tables, outbox=shard._memory.outbox._make(state["outbox"]))
        shard._times, shard._events, shard.transactions = (
            state["times"],
            state["events"],
            state["transactions"],
        )
        shard._runs = {customer: Run(**run) for customer, run in state["runs"].items()}
        shard._regions = state["regions"]
        return shard
