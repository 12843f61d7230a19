"""Lengths of time on the command line."""

import re
from datetime import timedelta

from cardwatch.errors import CardwatchError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_duration(text: str, option: str) -> timedelta:
    match = re.fullmatch(r"([0-9]{1,7}(?:\.[0-9]+)?) ?([smhdw])", text.strip())
    if not match:
        raise CardwatchError(f"Write {option} as a number and a unit (s, m, h, d or w), such as 12h or 7d.")
    return timedelta(**{_UNITS[match[2]]: float(match[1])})
