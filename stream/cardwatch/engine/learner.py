"""The learner: what belongs to the whole population. Its state is a function of its log alone."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cardwatch import storage
from cardwatch.engine.model import Model
from cardwatch.engine.observations import SAMPLE, Observations
from cardwatch.engine.population.amounts import Amounts
from cardwatch.engine.population.calibration import Calibration
from cardwatch.engine.population.drift import SHIFT_LASTS, Drift
from cardwatch.engine.population.groups import Groups
from cardwatch.engine.population.merchants import Merchants
from cardwatch.engine.population.peers import Peers
from cardwatch.engine.population.ranker import Ranker
from cardwatch.engine.population.sample import Sample
from cardwatch.engine.population.saving import restore, saved
from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.table import joined
from cardwatch.records.alert import GRADE_DEGREES, GRADES, Alert
from cardwatch.records.events import DAY

# The share of ordinary transactions that shards send is all at first, and then falls to this.
SAMPLE_RATE = 1 / 32
SAMPLES_AT_FIRST = 5000
MOST_SAMPLES_A_DAY = 2_000_000
# Labels that call more than this share of the traffic fraud are wrong, perhaps inverted, and are not used.
MOST_FRAUD = 0.3
_PARTS = ("amounts", "calibration", "drift", "groups", "merchants", "peers", "ranker", "sample")


@dataclass
class Lesson:
    model: Model | None = None
    alerts: list[Alert] = field(default_factory=list)


@dataclass
class Progress:
    seen: int = 0
    updated_at: int = 0
    refreshed_at: int = 0
    clock: int = 0
    last_time: int = 0
    new_reports: bool = False
    # Samples that wait for the next refresh.
    samples: list[np.ndarray] = field(default_factory=list)


class Learner:
    """Takes shards' observations; returns a new model now and then, and alerts about groups of cards.

    Drift and merchant risk are cheap and urgent, so every update has them. The rest is refreshed less often.
    """

    def __init__(self, settings: EngineSettings) -> None:
        self.settings = settings
        self.model = Model()
        self.progress = Progress()
        self.amounts = Amounts()
        self.calibration = Calibration()
        self.drift = Drift()
        self.groups = Groups()
        self.merchants = Merchants()
        self.peers = Peers()
        self.ranker = Ranker()
        self.sample = Sample()
        self.interval = self._interval()

    def observe(self, observations: Observations) -> Lesson:
        self.absorb(observations)
        due = self.progress.seen - self.progress.updated_at >= self.interval or self.progress.new_reports
        if due:
            self.update()
        return Lesson(self.model if due else None, self.announce())

    def absorb(self, observations: Observations) -> None:
        progress = self.progress
        if observations.count:
            # The clock takes a leap only when a second batch agrees.
            leap = progress.clock and observations.time - progress.clock > 7 * DAY
            progress.clock = max(
                progress.clock, min(observations.time, progress.last_time) if leap else observations.time
            )
            progress.last_time = observations.time
            self.groups.first_time = self.groups.first_time or observations.time
        progress.seen += observations.count
        progress.samples.append(observations.samples)
        self.groups.note(observations.notes)
        self.drift.add(observations.moves)
        self.merchants.add_visits(observations.visits)
        if len(observations.examples):
            progress.new_reports = True
            self.sample.add_examples(observations.examples, self.model.trees)
            self.merchants.add_reports(observations.examples)

    def update(self) -> None:
        """Make the next model."""
        progress = self.progress
        since = progress.seen - progress.refreshed_at
        if since >= max(min(progress.seen // 8, 16_384), min(self.merchants.daily_traffic / 24, 2e6), 16):
            self._refresh()
        shifts = self.drift.update(progress.clock)
        norms, peers = self.model.norms.copy(), self.model.peers.copy()
        peers["shift"], norms["shift"] = shifts[:-1], shifts[-1]
        norms["shift_until"] = self.drift.clock + SHIFT_LASTS
        matured = progress.seen - self.merchants.daily_traffic * self.sample.maturity / DAY
        doubted = self.sample.reports > max(MOST_FRAUD * max(matured, progress.seen / 10), 50)
        norms["doubts_labels"] = doubted
        risks = self.merchants.risks(progress.clock, self.sample.maturity)
        self.model = replace(
            self.model,
            version=self.model.version + 1,
            time=progress.clock,
            norms=norms,
            peers=peers,
            merchants=risks[:0] if doubted else risks,
        )
        self.groups.find_common_points(self.merchants)
        self.groups.model_version = self.model.version
        progress.updated_at, progress.new_reports = progress.seen, False
        self.interval = self._interval()

    def announce(self) -> list[Alert]:
        least = GRADE_DEGREES[GRADES.index(self.settings.alert_grade)]
        return [alert for alert in self.groups.announce(self.merchants) if alert.degree >= least]

    def training(self) -> Callable[[], bytes] | None:
        """A job for another thread, if training is due. Its result goes to `adopt`."""
        if self.model.norms["doubts_labels"][0]:
            return None
        return self.ranker.job(
            self.sample, self.model.trees, self.calibration.attack_days, self.progress.clock
        )

    def adopt(self, result: bytes) -> Lesson:
        trees = self.ranker.conclude(result)
        if trees is None:
            return Lesson()
        self.sample.rescore(trees)
        self.model = replace(self.model, version=self.model.version + 1, trees=trees)
        self._calibrate()
        return Lesson(self.model)

    def status(self) -> dict[str, Any]:
        matured, confirmed = self.sample.precision(self.progress.clock)
        return {
            "drift": self.drift.excess,
            "drifting": self.drift.is_drifting(self.progress.clock),
            "drifts": self.drift.drifts,
            "doubted_reports": self.sample.reports if self.model.norms["doubts_labels"][0] else 0,
            "ranker": self.ranker.kind,
            "matured": matured,
            "confirmed": confirmed,
        }

    def _interval(self) -> int:
        """Events between updates: few at first, and then about two hours of traffic."""
        return int(max(min(self.progress.seen / 8, max(self.merchants.daily_traffic / 12, 50), 100_000), 16))

    def _refresh(self) -> None:
        progress = self.progress
        samples = joined(progress.samples, SAMPLE)
        progress.samples, progress.refreshed_at = [], progress.seen
        self.merchants.settle(progress.clock)
        self.groups.learn_regions(samples)
        self.groups.forget(progress.clock, self.merchants)
        self.calibration.count(samples)
        self.sample.add(samples, self.model.trees, progress.clock, self.settings.label_horizon_days * DAY)
        histograms, norms = self.amounts.update(samples, progress.clock)
        rate = min(max(SAMPLES_AT_FIRST / progress.seen, SAMPLE_RATE), 1)
        norms["sample_rate"] = min(rate, MOST_SAMPLES_A_DAY / max(self.merchants.daily_traffic, 1))
        peers = self.peers.update(samples, int(norms["currency"][0]))
        self.model = replace(self.model, histograms=histograms, norms=norms, peers=peers)
        self._calibrate()

    def _calibrate(self) -> None:
        norms = self.model.norms.copy()
        degrees, norms["suspect_score"] = self.calibration.calibrate(
            self.sample, self.progress.clock, self.ranker.trained_until
        )
        self.model = replace(self.model, degrees=degrees, norms=norms)

    def state(self) -> storage.State:
        """It shares the learner's memory, so pack it before observing more."""
        parts = {name: saved(getattr(self, name)) for name in (*_PARTS, "progress")}
        return parts | {"model": self.model.state(), "interval": self.interval}

    @classmethod
    def from_state(cls, settings: EngineSettings, state: storage.State) -> Self:
        learner = cls(settings)
        for name in (*_PARTS, "progress"):
            restore(getattr(learner, name), state[name])
        learner.model, learner.interval = Model(**state["model"]), state["interval"]
        return learner
