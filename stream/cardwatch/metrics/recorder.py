"""Every Cardwatch metric. No label holds a customer, a merchant or any other text from the input."""

import collections
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from typing import Literal, get_args

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, disable_created_metrics

from cardwatch.engine.learner import Learner
from cardwatch.engine.reasons import REASON_CODES
from cardwatch.engine.shard import Scored, Shard
from cardwatch.metrics.histogram import ArrayHistogram
from cardwatch.records.alert import GRADES, Alert, AlertKind
from cardwatch.records.events import SECOND
from cardwatch.records.rejects import CAUSES

Stage = Literal["intake", "score", "learn"]
LEARNER = "learner"
RANKERS = ("none", "hindsight", "labels")

_DEGREES = (0.25, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 8)
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 1800)
# The keys of `Scored.counts`.
_COUNTS = {
    "duplicate": ("duplicate_transactions", "Transactions dropped because their id was already seen."),
    "late": ("late_transactions", "Transactions older than their card's latest, scored at their own time."),
    "unconverted": ("unconverted_transactions", "Transactions in a currency that has no configured rate."),
    "cold": ("cold_transactions", "Transactions on cards with too little history of their own."),
    "suppressed": ("suppressed_alerts", "Alerts withheld by an analyst's snooze, notice or list."),
    "labels": ("labels", "Labels received."),
}

disable_created_metrics()


class Metrics:
    """The counters take only committed work, so a muted replay must not call the `count_` methods.

    The `show_` methods set gauges for what this process owns, until `release` hands it to another.
    An owner is a shard's number or `LEARNER`.
    """

    def __init__(self, registry: CollectorRegistry, learning: bool = True) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"cardwatch_{name}_total", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"cardwatch_{name}", meaning, labels, registry=registry)

        def owned(name: str, meaning: str, *labels: str) -> Gauge:
            self._owned.append(gauge(name, meaning, "owner", *labels))
            return self._owned[-1]

        self._transactions = counter("transactions", "Transactions scored.")
        self._counts = {key: counter(*words) for key, words in _COUNTS.items()}
        self._alerts = counter("alerts", "Alerts published.", "grade", "kind")
        self._reasons = counter("alert_reasons", "Reasons given in published alerts.", "reason")
        self._rejects = counter("rejects", "Input records refused.", "cause")
        self._rebalances = counter("rebalances", "Times this worker was given its partitions anew.")
        self._degree = ArrayHistogram("cardwatch_degree", "Degrees of transactions.", _DEGREES, registry)
        self._latency = ArrayHistogram(
            "cardwatch_latency_seconds",
            "From a transaction's input record to the commit of its score and any alert.",
            _SECONDS,
            registry,
        )
        self._lag = gauge("lag_records", "Records waiting in this worker's partitions.", "stage")
        gauge("learning", "1 unless the model is fixed.").set(learning)
        self._newest_event = 0.0
        gauge("last_event_timestamp_seconds", "Event time of the newest transaction scored.").set_function(
            lambda: self._newest_event
        )

        self._owned: list[Gauge] = []
        self._customers = owned("customers", "Customers held in memory.")
        self._state = owned("state_bytes", "Memory held by windows and by the ledger for labels.", "part")
        self._version = owned("model_version", "Version of the model in use; 0 is the starting one.")
        self._model_age = owned("model_age_seconds", "Event time from the model to the newest transaction.")
        self._snapshot = owned("snapshot_timestamp_seconds", "When the last snapshot was committed.")
        self._restore = owned("restore_duration_seconds", "How long the last restore took.")
        self._drift = owned("drift_ratio", "The population's spending over its habit; 1 is usual.")
        self._drifting = owned("drifting", "1 while the population departs from its habit.")
        self._ranker = owned("ranker", "1 for what the ranker in use was trained on.", "source")
        self._matured = owned("matured_alerts", "Alerts old enough for their label to have come.", "grade")
        self._confirmed = owned("confirmed_alerts", "Matured alerts that were reported as fraud.", "grade")
        self._precision = owned("precision_ratio", "Confirmed over matured alerts; NaN before any.", "grade")

        # A series that first appears at 1 has a rate of 0, which would hide the first alert of its kind.
        for labels in product(GRADES, get_args(AlertKind)):
            self._alerts.labels(*labels)
        for code in REASON_CODES:
            self._reasons.labels(code)
        for cause in CAUSES:
            self._rejects.labels(cause)
        for stage in get_args(Stage):
            self._lag.labels(stage)

    def count_scored(self, scored: Scored) -> None:
        """One batch, with its alerts."""
        self._transactions.inc(len(scored.degree))
        self._degree.observe(scored.degree)
        for key, count in scored.counts.items():
            if count:
                self._counts[key].inc(count)
        if len(scored.events):
            self._newest_event = max(self._newest_event, int(scored.events.rows["time"].max()) / SECOND)
        self.count_alerts(scored.alerts)

    def count_alerts(self, alerts: Sequence[Alert]) -> None:
        """Alerts that no `Scored` holds: the learner's."""
        for labels, count in collections.Counter((alert.grade, alert.kind) for alert in alerts).items():
            self._alerts.labels(*labels).inc(count)
        _tally(self._reasons, (reason.code for alert in alerts for reason in alert.reasons))

    def count_rejects(self, causes: Iterable[str]) -> None:
        _tally(self._rejects, causes)

    def count_latency(self, seconds: np.ndarray) -> None:
        """One value for each transaction. A producer's clock may run ahead of ours: that counts as 0."""
        self._latency.observe(np.maximum(seconds, 0))

    def count_rebalance(self) -> None:
        self._rebalances.inc()

    def show_lag(self, records: Mapping[Stage, int]) -> None:
        """The sum over this worker's partitions. A stage left out has none here."""
        for stage in get_args(Stage):
            self._lag.labels(stage).set(max(records.get(stage, 0), 0))

    def show_shard(self, number: int, shard: Shard) -> None:
        self._customers.labels(number).set(shard.customers)
        for part, size in shard.nbytes.items():
            self._state.labels(number, part).set(size)
        model = shard.model
        self._version.labels(number).set(model.version)
        age = self._newest_event - model.time / SECOND if model.version else 0
        self._model_age.labels(number).set(max(age, 0))

    def show_learner(self, learner: Learner) -> None:
        status = learner.status()
        self._version.labels(LEARNER).set(learner.model.version)
        self._drift.labels(LEARNER).set(math.exp(status["drift"]))
        self._drifting.labels(LEARNER).set(status["drifting"])
        for source in RANKERS:
            self._ranker.labels(LEARNER, source).set(status["ranker"] == source)
        for grade in GRADES:
            matured, confirmed = status["matured"].get(grade, 0), status["confirmed"].get(grade, 0)
            self._matured.labels(LEARNER, grade).set(matured)
            self._confirmed.labels(LEARNER, grade).set(confirmed)
            self._precision.labels(LEARNER, grade).set(confirmed / matured if matured else math.nan)

    def show_snapshot(self, owner: int | str, epoch_seconds: float) -> None:
        """After a snapshot commits, and after a restore: the snapshot's time, or now if there is none."""
        self._snapshot.labels(owner).set(epoch_seconds)

    def show_restore(self, owner: int | str, seconds: float) -> None:
        self._restore.labels(owner).set(seconds)

    def release(self, owner: int | str) -> None:
        """Drop an owner's gauges, so that sums over workers count it once."""
        for gauge in self._owned:
            gauge.remove_by_labels({"owner": str(owner)})


def _tally(counter: Counter, labels: Iterable[str]) -> None:
    for label, count in collections.Counter(labels).items():
        counter.labels(label).inc(count)
