"""Turning a shard's strange transactions into alerts."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from cardwatch.engine.features import COLUMNS, SCORERS
from cardwatch.engine.reasons import explain
from cardwatch.records.alert import Alert, AlertKind, grade_of
from cardwatch.records.events import SEPARATOR, Events, key_of

SHORTEST_BURST = 3
# Purchases of history that give a confidence of one half.
HALF_CONFIDENCE = 10
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Rarer than 1 in 1,000 among everyone's amounts.
_GLOBAL_TAIL = 6.9


def timestamp_of(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time)


def id_from(*parts: object) -> str:
    """An id that any replay gives again."""
    return hex_id(key_of(SEPARATOR.join(map(str, parts))))


def hex_id(key: int) -> str:
    """The letter keeps an id from being read as a number, or as a card number."""
    digits = f"{key:016x}"
    return f"a{digits[:8]}x{digits[8:]}"


@dataclass
class Run:
    """A card's transactions that came in quick succession."""

    time: int
    ids: list[str]
    announced: int = 0

    def members(self) -> list[str]:
        """The ids, when the run is first reported as a burst and each time it has doubled."""
        if len(self.ids) < max(SHORTEST_BURST, 2 * self.announced):
            return []
        self.announced = len(self.ids)
        return self.ids.copy()


def extend_run(runs: dict[int, Run], events: Events, row: int, outcome: np.void) -> Run:
    event = events.rows[row]
    customer = int(event["customer"])
    if outcome["run"] == 2 or customer not in runs:
        first, whole, _ = outcome["first_id"].tobytes().partition(SEPARATOR.encode())
        runs[customer] = Run(0, [first.decode()] if whole else [])
    run = runs[customer]
    run.time = int(event["time"])
    run.ids.append(events.text_of(row).transaction_id)
    return run


def alert_for(
    events: Events, row: int, values: np.ndarray, outcome: np.void, run: Run | None, model_version: int
) -> Alert:
    event, text, flags = events.rows[row], events.text_of(row), int(outcome["flags"])
    figures = values.tolist()
    reading = dict(zip(COLUMNS, figures, strict=True))
    reasons = explain(reading, flags, float(event["value"]), text)
    members = run.members() if run and any(reason.code == "velocity" for reason in reasons) else []
    kind: AlertKind = "contextual"
    if members:
        kind = "collective"
    elif reasons[0].code == "amount_peers" or reading["population_tail"] >= _GLOBAL_TAIL:
        kind = "global"
    degree = float(outcome["degree"])
    return Alert(
        alert_id=id_from(text.customer_id, text.transaction_id, event["kind"], event["time"]),
        incident_id=hex_id(int(outcome["incident"])),
        kind=kind,
        timestamp=timestamp_of(int(event["time"])),
        transaction_id=text.transaction_id,
        customer_id=text.customer_id,
        amount=float(event["amount"]),
        members=members,
        degree=degree,
        grade=grade_of(degree) or "low",
        confidence=round(reading["baseline"] / (reading["baseline"] + HALF_CONFIDENCE), 2),
        reasons=reasons,
        scores=dict(zip(SCORERS, values[: len(SCORERS)].astype(float).round(4).tolist(), strict=True)),
        model_version=model_version,
    )
