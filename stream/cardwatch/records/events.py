"""Validated transactions and labels, in the array form that the engine reads."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from cardwatch.storage import State

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR


class Kind(IntEnum):
    PURCHASE = 0
    CLEARING = 1
    REFUND = 2
    REVERSAL = 3
    VERIFICATION = 4
    # Labels travel in the same arrays, so that they keep their place among the transactions.
    FRAUD_LABEL = 5
    GENUINE_LABEL = 6


class Status(IntEnum):
    APPROVED = 0
    DECLINED = 1
    ERROR = 2


class Channel(IntEnum):
    UNKNOWN = 0
    CARD_PRESENT = 1
    ONLINE = 2


class Text(NamedTuple):
    """An event's strings. An absent one is empty."""

    transaction_id: str
    customer_id: str
    merchant_id: str = ""
    category: str = ""
    country: str = ""
    currency: str = ""  # of `value`
    original_id: str = ""


SEPARATOR = "\x1f"
_SEPARATOR_BYTE = ord(SEPARATOR)
_TEXT_FIELDS = len(Text._fields)

EVENT = np.dtype(
    [
        ("time", "i8"),  # microseconds since the epoch; for a label, when it became known
        ("amount", "f8"),  # as sent, in major units
        ("value", "f8"),  # the amount in the base currency where a rate is known, else as sent
        # One key per field of `Text`, in its order; 0 if the field is absent.
        ("id", "u8"),
        ("customer", "u8"),
        ("merchant", "u8"),
        ("category", "u8"),
        ("country", "u8"),
        ("currency", "u8"),
        ("original", "u8"),
        ("text_start", "i8"),
        ("latitude", "f4"),  # NaN if absent
        ("longitude", "f4"),
        ("text_size", "u2"),
        ("kind", "u1"),
        ("status", "u1"),
        ("channel", "u1"),
        ("date_only", "?"),
        ("history", "?"),  # learn from it, but never alert
        ("spare", "u1"),  # keeps rows aligned
    ]
)
_TEXT_START, _TEXT_SIZE = map(list(EVENT.names or ()).index, ("text_start", "text_size"))


@dataclass(frozen=True, slots=True)
class Events:
    """Rows of `EVENT`, and the UTF-8 text that they point into."""

    rows: np.ndarray
    text: bytes

    @classmethod
    def build(cls, rows: np.ndarray, text: bytes) -> Self:
        """Fill in the keys. `text` holds each row's `Text` fields in turn, each ended by `SEPARATOR`."""
        _fill_keys(rows, text)
        return cls(rows, text)

    @classmethod
    def concat(cls, parts: Sequence["Events"]) -> Self:
        rows = np.empty(sum(map(len, parts)), EVENT)
        texts = []
        row = byte = 0
        for part in parts:
            texts.append(_copy_rows(part.rows, part.text, rows[row : row + len(part)], byte).data)
            row, byte = row + len(part), byte + len(texts[-1])
        return cls(rows, b"".join(texts))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, selection: slice | np.ndarray) -> "Events":
        """Rows by slice, positions or mask. They share this batch's text."""
        if isinstance(selection, slice):
            return Events(self.rows[selection], self.text)
        # Several times faster than indexing, on structured arrays.
        positions = np.flatnonzero(selection) if selection.dtype == bool else selection
        return Events(self.rows.take(positions), self.text)

    def text_of(self, position: int) -> Text:
        row = self.rows.item(position)
        start = row[_TEXT_START]
        return Text._make(self.text[start : start + row[_TEXT_SIZE]].decode().split(SEPARATOR))

    def compact(self) -> "Events":
        """A copy that holds only its own rows' text."""
        return self.concat([self])

    def state(self) -> State:
        own = self.compact()
        return {"rows": own.rows.view(np.uint8), "text": own.text}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(state["rows"].view(EVENT), state["text"])


def key_of(text: str) -> int:
    """The key that events carry for this string. Stored state depends on it, so it never changes."""
    data = text.encode()
    return int(_key(data, 0, len(data)))


@njit(cache=True)  # too short to be worth giving up the GIL for
def _key(text: bytes, start: int, end: int) -> np.uint64:
    """FNV-1a, then MurmurHash3's finaliser so that the low bits are as good as the high ones."""
    if start == end:
        return np.uint64(0)
    key = np.uint64(0xCBF29CE484222325)
    for position in range(start, end):
        key = (key ^ np.uint64(text[position])) * np.uint64(0x100000001B3)
    key = (key ^ (key >> np.uint64(33))) * np.uint64(0xFF51AFD7ED558CCD)
    key = (key ^ (key >> np.uint64(33))) * np.uint64(0xC4CEB9FE1A85EC53)
    return max(key ^ (key >> np.uint64(33)), np.uint64(1))


@njit(cache=True, nogil=True)
def _fill_keys(rows: np.ndarray, text: bytes) -> None:
    keys = np.empty(_TEXT_FIELDS, np.uint64)
    position = 0
    for row in rows:
        row.text_start = position
        for field in range(_TEXT_FIELDS):
            start = position
            while position < len(text) and text[position] != _SEPARATOR_BYTE:
                position += 1
            keys[field] = _key(text, start, position)
            position += 1
        row.text_size = position - 1 - row.text_start
        row.id, row.customer, row.merchant, row.category = keys[0], keys[1], keys[2], keys[3]
        row.country, row.currency, row.original = keys[4], keys[5], keys[6]
    if position != len(text):
        raise ValueError("the text does not hold one set of fields for each row")


@njit(cache=True, nogil=True)
def _copy_rows(rows: np.ndarray, text: bytes, copies: np.ndarray, first_byte: int) -> np.ndarray:
    """Returns the rows' own text. The copies expect to find it at `first_byte`."""
    size = 0
    for row in rows:
        size += row.text_size + 1
    gathered = np.empty(size, np.uint8)
    position = 0
    for number, row in enumerate(rows):
        copies[number] = row
        copies[number].text_start = first_byte + position
        start = row.text_start
        for offset in range(row.text_size + 1):
            gathered[position + offset] = text[start + offset]
        position += row.text_size + 1
    return gathered
