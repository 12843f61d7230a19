"""The spellings of a timestamp."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from numbers import Real
from typing import Any

from cardwatch.records.rejects import Refusal, missing
from cardwatch.records.settings import DateOrder

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
# A fixed range, since nothing may depend on the wall clock. It is narrow enough to tell epoch units apart.
EARLIEST = (datetime(1990, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND
LATEST = (datetime(2070, 1, 1, tzinfo=UTC) - EPOCH) // MICROSECOND
EPOCH_UNITS = (1_000_000, 1000, 1)  # seconds, milliseconds and microseconds

# Day and month in either order, then the year.
NUMERIC_DATE = r"^\s*(\d{1,2})[./-](\d{1,2})[./-](?:\d{4}|\d{2})(?:[^\d]|$)"

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:[0-5]\d(\.\d+)?)?(Z|[+-]\d\d(:?[0-5]\d)?)?", re.ASCII)
_NUMBER = re.compile(r"[+-]?(\d{1,30}[.,]?\d{0,30}|\.\d{1,30})(e[+-]?\d{1,9})?", re.ASCII)
_SPELT = re.compile(
    r"""
    (?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?
    (?P<a>\d{4}|\d\d?|[a-z]{3,9}) (?P<mark>[./\s-])\s? (?P<b>\d\d?|[a-z]{3,9}) [.,/\s-]\s? (?P<c>\d{4}|\d\d?)
    (?: (?:t|,?\s+) (?P<hour>\d\d?) : (?P<minute>\d\d) (?: : (?P<second>\d\d) (?:[.,](?P<fraction>\d+))? )?
        \s* (?P<half>[ap]m)? \s* (?P<utc>z|utc|gmt)? (?P<offset>[+-]\d\d(?::?[0-5]\d)?)?
    )?
    """,
    re.VERBOSE,
)
_COMPACT = re.compile(r"(19|20)\d{6}(t?\d{6}z?)?", re.ASCII)


def read_time(value: object, zone: tzinfo, order: DateOrder | None) -> tuple[int, bool]:
    """Microseconds since the epoch, and whether the value was a date alone."""
    try:
        moment = _parse(value.strip(), order) if isinstance(value, str) else value
        if isinstance(moment, datetime):
            instant, date_only = instant_of(moment, zone), False
        elif isinstance(moment, date):
            instant, date_only = instant_of(datetime.combine(moment, time()), zone), True
        elif isinstance(moment, int | float | Real):
            if isinstance(moment, int) and _COMPACT.fullmatch(str(moment)):
                return read_time(str(moment), zone, order)
            instant, date_only = _from_epoch(moment), False
        elif moment is None:
            raise missing("timestamp")
        else:
            raise ValueError
    except (ValueError, OverflowError):
        raise Refusal(
            "bad_timestamp", "timestamp is not a date or time: write it like 2025-01-31T09:30:00Z"
        ) from None
    if not EARLIEST <= instant < LATEST:
        raise Refusal("bad_timestamp", "timestamp is outside the years 1990 to 2069")
    return instant, date_only


def instant_of(moment: datetime, zone: tzinfo) -> int:
    """A wall time that a clock change skips or repeats is read with the offset from before the change."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=zone)) - EPOCH) // MICROSECOND


def _from_epoch(number: Any) -> int:
    for unit in EPOCH_UNITS:
        if EARLIEST <= number * unit < LATEST:
            return round(number * unit)
    if EARLIEST <= number // 1000 < LATEST:
        return int(number // 1000)
    raise Refusal(
        "bad_timestamp",
        "timestamp is a number, but not an epoch time in the years 1990 to 2069 "
        "(if it is a spreadsheet's day number, format the column as dates)",
    )


def _parse(text: str, order: DateOrder | None) -> date | float | None:
    if _ISO.fullmatch(text):
        return datetime.fromisoformat(text)
    if not text:
        return None
    text = text.lower()
    if _COMPACT.fullmatch(text):
        if len(text) == 8:
            return date.fromisoformat(text)
        return datetime.fromisoformat(f"{text[:8]}T{text[8:].lstrip('t').upper()}")
    if _NUMBER.fullmatch(text):
        return int(text) if text.isdigit() else float(text.replace(",", "."))
    spelt = _SPELT.fullmatch(text) if len(text) < 64 else None
    if not spelt:
        raise ValueError
    day = _date(spelt["a"], spelt["b"], spelt["c"], spelt["mark"], order)
    if spelt["hour"] is None:
        return day
    hour = int(spelt["hour"])
    if spelt["half"] and hour <= 12:
        hour = hour % 12 + (12 if spelt["half"] == "pm" else 0)
    offset = spelt["offset"] or ("Z" if spelt["utc"] else "")
    second = "59" if spelt["second"] == "60" else spelt["second"] or "00"  # a leap second
    clock = f"{hour:02}:{spelt['minute']}:{second}.{spelt['fraction'] or '0'}{offset}"
    return datetime.combine(day, time.fromisoformat(clock))


@lru_cache(4096)
def _date(a: str, b: str, c: str, mark: str, order: DateOrder | None) -> date:
    if len(a) == 4 and a.isdigit():
        return date(int(a), _month(b), int(c))
    if len(c) == 1:
        raise ValueError
    year = int(c) if len(c) == 4 else int(c) + (1900 if int(c) >= 90 else 2000)
    if a.isalpha() or b.isalpha():
        day_first = b.isalpha()
    elif order:
        day_first = order == "day-first"
    elif mark == "." and not (int(a) <= 12 < int(b) <= 31):  # the places that write dots put the day first
        day_first = True
    elif mark != "." and (max(int(a), int(b)) > 12 or int(a) == int(b)):
        day_first = int(a) > 12
    else:
        raise Refusal(
            "ambiguous",
            "day and month can't be told apart in timestamp: "
            "set date_order (--date-order) to day-first or month-first, or write dates like 2025-01-31",
        )
    return date(year, _month(b), int(a)) if day_first else date(year, _month(a), int(b))


def _month(text: str) -> int:
    return _MONTHS.index(text[:3]) + 1 if text.isalpha() else int(text)
