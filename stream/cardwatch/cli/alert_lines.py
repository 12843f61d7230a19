"""Records of the alerts topic as lines that are safe in a terminal."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from cardwatch.records.alert import GRADES, Alert, Grade
from cardwatch.records.display import printable

_ROW = "{:<19}  {:<8}  {:>6}  {:<29}  {:>12}  {}"
HEADING = _ROW.format("TIME (UTC)", "GRADE", "DEGREE", "CUSTOMER OR SUBJECT", "AMOUNT", "WHY")


class _Graded(msgspec.Struct, gc=False):
    """All that JSON Lines needs. The rest passes through, with any fields of a later schema."""

    alert_id: str
    grade: Grade


class AlertLines:
    def __init__(self, lowest: Grade, as_table: bool) -> None:
        self._wanted = GRADES[GRADES.index(lowest) :]
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(Alert if as_table else _Graded).decode
        self._as_table = as_table

    def __call__(self, values: Sequence[bytes]) -> tuple[list[str], int]:
        """A line for each alert of a wanted grade, and the count of records that are not alerts."""
        lines, unreadable = [], 0
        for value in values:
            try:
                alert = self._decode(value)
                if alert.grade in self._wanted:
                    lines.append(_table_row(alert) if self._as_table else _json_line(value))
            except (ValueError, RecursionError):
                unreadable += 1
        return lines, unreadable


def _json_line(value: bytes) -> str:
    if value.isascii() and not (b"\n" in value or b"\r" in value):
        return value.decode()
    # Escapes all but ASCII, since Unicode has terminal controls and line breaks of its own.
    return json.dumps(json.loads(value), separators=(",", ":"))


def _table_row(alert: Alert) -> str:
    who = alert.customer_id or f"{alert.subject} ({len(alert.members)} cards)"
    amount = "" if alert.amount is None else f"{alert.amount:,.2f}"
    why = "; ".join(reason.text for reason in alert.reasons)
    time = alert.timestamp.isoformat(" ")[:19]
    return _ROW.format(time, alert.grade, f"{alert.degree:.1f}", printable(who), amount, printable(why))
