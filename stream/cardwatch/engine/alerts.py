"""Turning a shard's strange transactions into alerts."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from cardwatch.engine.features import COLUMNS, SCORERS
from cardwatch.engine.reasons import explain
from cardwatch.engine.sheet import Sheet
from cardwatch.records.alert import Alert, AlertKind, grade_of
from cardwatch.records.events import SEPARATOR, Text, key_of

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


def alert_for(
    sheet: Sheet, row: int, text: Text, burst: Callable[[], list[str]], model_version: int
) -> Alert:
    """`burst` gives the members if this transaction is to be reported as a burst."""
    event, outcome, values = sheet.events.rows[row], sheet.outcomes[row], sheet.values[row]
    figures, flags = values.tolist(), int(outcome["flags"])
    reading = dict(zip(COLUMNS, figures, strict=True))
    reasons = explain(reading, flags, float(event["value"]), text)
    members = burst() if any(reason.code == "velocity" for reason in reasons) else []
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
