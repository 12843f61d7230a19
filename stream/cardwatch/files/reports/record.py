"""What the backtest keeps of a run: a few columns for each transaction and alert, and the top incidents."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from cardwatch.engine.sheet import Scored
from cardwatch.records.alert import GRADES, Alert
from cardwatch.records.events import DAY, SECOND, Kind, Status

_FIELDS = ("time", "value", "id", "customer", "merchant", "currency")
_CANDIDATES = 200


@dataclass(frozen=True)
class Run:
    """`rows` has an array for each of `_FIELDS`, `degree` and `spent`; `scores` has a column per scorer."""

    rows: dict[str, np.ndarray]
    scores: np.ndarray
    currencies: dict[int, str]
    alert_days: np.ndarray  # since the epoch
    alert_grades: np.ndarray  # places in GRADES
    incident_sizes: Counter[str]
    peaks: list[Alert]  # the highest alert of each top incident, highest first

    def __len__(self) -> int:
        return len(self.scores)


class Recorder:
    def __init__(self) -> None:
        self._parts: defaultdict[str, list[np.ndarray]] = defaultdict(list)
        self._currencies: dict[int, str] = {}
        self._alert_days: list[int] = []
        self._alert_grades: list[int] = []
        self._incident_sizes: Counter[str] = Counter()
        self._card_peaks: dict[str, Alert] = {}
        self._group_peaks: dict[str, Alert] = {}

    def add(self, scored: Scored) -> None:
        rows = scored.events.rows
        # A clearing that names its authorisation is the same money again.
        purchase = (rows["kind"] == Kind.PURCHASE) | (
            (rows["kind"] == Kind.CLEARING) & (rows["original"] == 0)
        )
        spent = purchase & (rows["status"] == Status.APPROVED) & (rows["value"] > 0)
        columns = {name: rows[name].copy() for name in _FIELDS}
        for name, column in (columns | {"degree": scored.degree, "spent": spent}).items():
            self._parts[name].append(column)
        self._parts["scores"].append(scored.scores)
        for key, position in zip(*np.unique(columns["currency"], return_index=True), strict=True):
            self._currencies[int(key)] = scored.events.text_of(position).currency
        for alert in scored.alerts:
            self._add_alert(alert)

    def finish(self) -> Run | None:
        """None if nothing was scored. It hands over its arrays, one at a time to save memory."""
        if not sum(map(len, self._parts["time"])):
            return None
        rows = {name: np.concatenate(self._parts.pop(name)) for name in list(self._parts)}
        return Run(
            rows,
            rows.pop("scores"),
            self._currencies,
            np.array(self._alert_days, int),
            np.array(self._alert_grades, int),
            self._incident_sizes,
            _highest(self._card_peaks) + _highest(self._group_peaks),
        )

    def _add_alert(self, alert: Alert) -> None:
        self._alert_days.append(int(alert.timestamp.timestamp() // (DAY // SECOND)))
        self._alert_grades.append(GRADES.index(alert.grade))
        self._incident_sizes[alert.incident_id] += 1
        peaks = self._group_peaks if alert.customer_id is None else self._card_peaks
        if alert.degree >= peaks.get(alert.incident_id, alert).degree:
            peaks[alert.incident_id] = alert
        if len(peaks) > 10 * _CANDIDATES:
            kept = _highest(peaks)
            peaks.clear()
            peaks.update((peak.incident_id, peak) for peak in kept)


def _highest(peaks: dict[str, Alert]) -> list[Alert]:
    return heapq.nlargest(_CANDIDATES, peaks.values(), key=lambda alert: alert.degree)
