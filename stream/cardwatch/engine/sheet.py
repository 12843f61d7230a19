"""A batch's working figures, and the results that runtimes take from them."""

from dataclasses import dataclass

import numpy as np

from cardwatch.engine import features
from cardwatch.engine.features import COLUMNS, OUTCOME, READING, SCORERS
from cardwatch.engine.observations import Observations
from cardwatch.records.alert import Alert
from cardwatch.records.events import Events

_COUNTED = {
    "duplicate": features.DUPLICATE,
    "late": features.LATE,
    "unconverted": features.UNCONVERTED,
    "cold": features.COLD,
    "labels": features.LABEL,
    "suppressed": features.SUPPRESSED,
}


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
        if counts["duplicate"] or counts["labels"]:
            kept = np.flatnonzero(flags & features.SCORED)
            events, degree, scores = events[kept], degree[kept], scores[kept]
        return Scored(events, degree, scores, self.alerts, counts)
