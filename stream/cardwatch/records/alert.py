"""The alert: what Cardwatch publishes."""

from bisect import bisect_right
from datetime import datetime
from typing import Literal

import msgspec

Grade = Literal["low", "medium", "high", "critical"]
AlertKind = Literal["global", "contextual", "collective"]

GRADES: tuple[Grade, ...] = ("low", "medium", "high", "critical")
GRADE_DEGREES = (2.0, 3.0, 4.0, 5.0)


def grade_of(degree: float) -> Grade | None:
    """The grade that this degree reaches, if any."""
    reached = bisect_right(GRADE_DEGREES, degree)
    return GRADES[reached - 1] if reached else None


class Reason(msgspec.Struct, frozen=True):
    """One thing that is strange, in words and in figures."""

    code: str
    text: str
    observed: float
    expected: float


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """A strange transaction, or a strange group of them.

    About one ordinary transaction in 10^degree looks this strange or stranger. `confidence`, from 0
    to 1, says how much history stands behind it. An alert about many cards has no transaction,
    customer or amount: its `subject` is a merchant or region, and its `members` are customer ids.
    The `members` of a burst on one card are transaction ids.
    """

    schema_version: int = 1
    alert_id: str
    incident_id: str
    kind: AlertKind
    timestamp: datetime
    transaction_id: str | None = None
    customer_id: str | None = None
    amount: float | None = None
    subject: str | None = None
    members: list[str] = []
    degree: float
    grade: Grade
    confidence: float
    reasons: list[Reason]
    scores: dict[str, float]
    model_version: int
