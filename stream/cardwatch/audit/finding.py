"""What an audit reports."""

from typing import Literal

import msgspec

from cardwatch.records.alert import AlertKind, Grade, Reason, grade_of


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """A strange customer, or a strange group of neighbours.

    About one ordinary customer in 10^degree has a finding this strong. A collective finding has no
    `customer_id`: its `subject` is a place, and its `members` are customer ids. Only a contextual
    finding has a `direction`, and what that suggests.
    """

    schema_version: int = 1
    kind: AlertKind
    customer_id: str | None = None
    subject: str | None = None
    members: list[str] = []
    degree: float
    grade: Grade
    direction: Literal["less", "more"] | None = None
    suggestion: Literal["offer", "monitor"] | None = None
    reasons: list[Reason]


def graded(degree: float) -> dict:
    """The `degree` and `grade` of a finding, rounded so that the two agree."""
    rounded = round(float(degree), 2)
    return {"degree": rounded, "grade": grade_of(rounded)}


def reason(code: str, text: str, observed: float, expected: float) -> Reason:
    return Reason(code, text, float(observed), float(f"{expected:.6g}"))


def label(column: str) -> str:
    return column.replace("_", " ")


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def against(observed: float, expected: float) -> str:
    """Words such as "4.2 times" or "9% of", to stand between two figures."""
    ratio = observed / expected if expected > 0 else -1
    if ratio >= 1.15:
        return f"{ratio:,.{int(ratio < 10)}f} times"
    if 0.01 <= ratio <= 0.9:
        return f"{ratio:.0%} of"
    return "far above" if observed > expected else "far below"
