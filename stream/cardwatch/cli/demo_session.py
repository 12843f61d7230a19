"""The demo's work: each simulated day through intake and the engine, with a tally against the truth."""

import time
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl
from prometheus_client import CollectorRegistry

from cardwatch.engine.local import Engine
from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.sheet import Scored
from cardwatch.metrics.recorder import Metrics
from cardwatch.records.alert import Alert
from cardwatch.records.events import Events
from cardwatch.records.intake import Intake
from cardwatch.records.profile import Profile
from cardwatch.records.settings import InputSettings
from cardwatch.simulate.traffic import Simulator, json_records


class Finding(NamedTuple):
    """An alert, and what the simulator knows of its transaction or, for many cards, of its members."""

    alert: Alert
    fraud: bool


class Session:
    def __init__(self, settings: EngineSettings, simulator: Simulator, metrics: Metrics) -> None:
        self._engine, self._metrics, self._days = Engine(settings), metrics, simulator.days()
        self._engine.add_profiles([Profile(*row) for row in simulator.profiles.iter_rows()])
        self._intake = Intake(InputSettings.model_validate({}))
        self._unreported: list[pl.DataFrame] = []
        self._victims: set[str] = set()
        self._named_in_alerts: set[str] = set()

        self.transactions = 0
        self.busy_seconds = 0.0
        self.daily_alerts: list[int] = []
        self.alerts: Counter[str] = Counter()  # by grade
        self.right: Counter[str] = Counter()
        self.latest: list[Finding] = []  # each day's highest
        self.scenario_of: dict[str, str] = {}  # for each fraud's transaction id

    @property
    def model_version(self) -> int:
        return self._engine.model.version

    def caught(self) -> Counter[str]:
        """For each scenario, how many of its frauds raised an alert."""
        return Counter(self.scenario_of[name] for name in self._named_in_alerts)

    def score_day(self) -> None:
        transactions, reports = next(self._days)
        labels = self._labels_known(transactions, reports)
        payloads = json_records(transactions.drop("is_fraud", "scenario"))

        began = time.perf_counter()
        known = self._intake.decode(labels, "labels", range(len(labels)), "labels").events
        today = self._intake.decode(payloads, "transactions", range(len(payloads))).events
        events = Events.concat([today, known])
        scored = self._engine.score(events[events.rows["time"].argsort(kind="stable")])
        took = time.perf_counter() - began

        self.busy_seconds += took
        self._metrics.count_scored(scored)
        self._metrics.count_latency(np.full(len(scored.degree), took))
        self._metrics.show_shard(0, self._engine.shard)
        if self._engine.learner:
            self._metrics.show_learner(self._engine.learner)
        self._tally(transactions.filter(transactions["is_fraud"] == 1), scored)

    def _labels_known(self, transactions: pl.DataFrame, reports: pl.DataFrame) -> list[bytes]:
        waiting = pl.concat([*self._unreported, reports])
        known = waiting["timestamp"].dt.epoch() <= transactions["timestamp"].dt.epoch().to_numpy().max(
            initial=0
        )
        self._unreported = [waiting.filter(~known)]
        return json_records(waiting.filter(known))

    def _tally(self, frauds: pl.DataFrame, scored: Scored) -> None:
        self.scenario_of.update(frauds["transaction_id", "scenario"].iter_rows())
        self._victims.update(frauds["customer_id"])
        findings = [Finding(alert, self._is_fraud(alert)) for alert in scored.alerts]
        self.transactions += len(scored.degree)
        self.daily_alerts.append(len(findings))
        self.alerts.update(finding.alert.grade for finding in findings)
        self.right.update(finding.alert.grade for finding in findings if finding.fraud)
        self._named_in_alerts.update(
            alert.transaction_id for alert, fraud in findings if fraud and alert.transaction_id
        )
        if findings:
            self.latest.append(max(findings, key=lambda finding: finding.alert.degree))

    def _is_fraud(self, alert: Alert) -> bool:
        if alert.transaction_id is None:
            return 2 * len(self._victims.intersection(alert.members)) > len(alert.members)
        return alert.transaction_id in self.scenario_of


def rehearse(settings: EngineSettings) -> None:
    """Compile and import what the demo will need, so that its view doesn't freeze halfway."""
    session = Session(settings, Simulator(1000), Metrics(CollectorRegistry()))
    for _ in range(10):
        session.score_day()
