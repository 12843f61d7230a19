"""Compiled passes over a column's text, in which each cell ends with the separator.

They settle only plain cells. The rest are left to `Rules`, so a scan never rejects anything.
"""

import numpy as np
from numba import njit

from cardwatch.records.events import DAY, MINUTE, SECOND, SEPARATOR
from cardwatch.records.fields import MAX_TEXT
from cardwatch.records.tokens import FEWEST_DIGITS

UNUSUAL, INSTANT, WALL_TIME, DATE = range(4)

_END = ord(SEPARATOR)
_SPACE, _PLUS, _DASH, _POINT, _COLON, _ZERO, _NINE, _T, _Z, _UNDERSCORE, _TILDE = b" +-.:09TZ_~"
_MONTH_DAYS = np.array([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE = np.cumsum(_MONTH_DAYS) - _MONTH_DAYS


@njit(cache=True, nogil=True)
def scan_text(text: bytes, ends: np.ndarray, unusual: np.ndarray) -> None:
    """Find where cells end. Plain ones are unpadded printable ASCII that can't hold a card number."""
    cell = start = digits = 0
    odd = False
    for position in range(len(text)):
        byte = text[position]
        if byte == _END:
            padded = position > start and (text[start] == _SPACE or text[position - 1] == _SPACE)
            ends[cell] = position
            unusual[cell] = odd or padded or position - start > MAX_TEXT
            cell, start, digits, odd = cell + 1, position + 1, 0, False
        elif _ZERO <= byte <= _NINE:
            digits += 1
            odd |= digits >= FEWEST_DIGITS
        elif byte != _SPACE and byte != _DASH and byte != _POINT and byte != _UNDERSCORE:
            digits = 0
            odd |= byte < _SPACE or byte > _TILDE or byte == _PLUS


@njit(cache=True, nogil=True)
def _pair(text: bytes, at: int) -> int:
    """The value of two digits, or one too large for any part of a time."""
    tens, ones = np.int64(text[at]) - _ZERO, np.int64(text[at + 1]) - _ZERO
    return tens * 10 + ones if 0 <= tens <= 9 and 0 <= ones <= 9 else 9999  # type: ignore[return-value]


@njit(cache=True, nogil=True)
def scan_times(text: bytes, ends: np.ndarray, times: np.ndarray, forms: np.ndarray) -> None:
    """Read RFC 3339 dates and times into microseconds. `forms` starts as UNUSUAL, and stays so for others."""
    for cell in range(len(ends)):
        at, end = ends[cell - 1] + 1 if cell else 0, ends[cell]
        if end - at < 10 or text[at + 4] != _DASH or text[at + 7] != _DASH:
            continue
        year = _pair(text, at) * 100 + _pair(text, at + 2)
        month, day = _pair(text, at + 5), _pair(text, at + 8)
        leap = year % 4 == 0  # true of all years in the range below
        if not (1970 <= year < 2100 and 1 <= month <= 12):
            continue
        if not 1 <= day <= _MONTH_DAYS[month] + (leap and month == 2):
            continue
        days = (year - 1970) * 365 + (year - 1969) // 4 + _DAYS_BEFORE[month] + (leap and month > 2) + day - 1
        times[cell] = days * DAY
        if end - at == 10:
            forms[cell] = DATE
        if end - at < 19 or (text[at + 10] != _T and text[at + 10] != _SPACE):
            continue
        hour, minute, second = _pair(text, at + 11), _pair(text, at + 14), _pair(text, at + 17)
        if text[at + 13] != _COLON or text[at + 16] != _COLON or hour > 23 or minute > 59 or second > 59:
            continue
        times[cell] += (hour * 60 + minute) * MINUTE + second * SECOND
        at += 19
        if text[at] == _POINT and _ZERO <= text[at + 1] <= _NINE:
            at, unit = at + 1, SECOND // 10
            while _ZERO <= text[at] <= _NINE:
                times[cell] += (np.int64(text[at]) - _ZERO) * unit
                at, unit = at + 1, unit // 10
        if at == end:
            forms[cell] = WALL_TIME
        elif end - at == 1 and text[at] == _Z:
            forms[cell] = INSTANT
        elif end - at == 5 or (end - at == 6 and text[at + 3] == _COLON):
            hour, minute = _pair(text, at + 1), _pair(text, end - 2)
            if (text[at] == _PLUS or text[at] == _DASH) and hour < 24 and minute < 60:
                times[cell] += (hour * 60 + minute) * (-MINUTE if text[at] == _PLUS else MINUTE)
                forms[cell] = INSTANT


@njit(cache=True, nogil=True)
def interleave(text: bytes, starts: np.ndarray, ends: np.ndarray, out: np.ndarray) -> None:
    """Turn columns into rows: copy `text[starts[field, row] : ends[field, row]]` for each row in turn."""
    position = 0
    for row in range(starts.shape[1]):
        for field in range(starts.shape[0]):
            for source in range(starts[field, row], ends[field, row]):
                out[position] = text[source]
                position += 1
            out[position] = _END
            position += 1
