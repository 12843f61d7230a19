"""A growing array of records with a hash index on their `key`, usable from compiled code."""

from typing import NamedTuple

import numpy as np

from cardwatch.outliers.kernels.compiler import helper, kernel

_SLOT = np.dtype([("key", "u8"), ("row", "i8")])


class Table(NamedTuple):
    rows: np.ndarray
    slots: np.ndarray  # open addressing, at most half full; key 0 marks a free slot
    size: np.ndarray  # one number, in an array so that kernels can change it

    @property
    def used(self) -> np.ndarray:
        return self.rows[: self.size[0]]


def table_of(rows: np.ndarray, count: int | None = None) -> Table:
    """Index the first `count` rows, or all. The table takes the array over."""
    count = len(rows) if count is None else count
    slots = np.zeros(1 << (2 * len(rows)).bit_length(), _SLOT)
    size = np.zeros(1, np.int64)
    _index(slots, size, rows["key"][:count].copy())
    return Table(rows, slots, size)


def with_room(table: Table, extra: int) -> Table:
    """The table, or a larger one in its place, with space for `extra` more rows."""
    count = int(table.size[0])
    if count + extra <= len(table.rows):
        return table
    # Pages cost memory only once written, so a small table can afford to grow seldom.
    growth = 8 if table.rows.nbytes < 2**25 else 2
    rows = np.zeros(growth * count + extra, table.rows.dtype)
    rows[:count].view(np.uint8)[:] = table.used.view(np.uint8)
    return table_of(rows, count)


def keep_only(table: Table, keep: np.ndarray) -> Table:
    """Drop the other rows in place, by moving the last rows into the gaps."""
    count = int(keep.sum())
    table.rows[np.flatnonzero(~keep[:count])] = table.rows.take(count + np.flatnonzero(keep[count:]))
    table.rows[count : len(keep)].view(np.uint8)[:] = 0
    return table_of(table.rows, count)


def copy_of(rows: np.ndarray) -> np.ndarray:
    """Numpy copies records field by field; bytes go several times faster."""
    return rows.view(np.uint8).copy().view(rows.dtype)


def rows_for(table: Table, keys: np.ndarray) -> tuple[Table, np.ndarray]:
    """Each key's row, added if need be, and the table that now holds them."""
    table = with_room(table, len(keys))
    positions = np.empty(len(keys), np.int64)
    _place_all(table.slots, table.size, np.ascontiguousarray(keys), positions, True)
    table.rows["key"][positions] = keys
    return table, positions


def find_all(table: Table, keys: np.ndarray) -> np.ndarray:
    """Each key's row, or -1."""
    positions = np.empty(len(keys), np.int64)
    _place_all(table.slots, table.size, np.ascontiguousarray(keys), positions, False)
    return positions


def joined(parts: list[np.ndarray], dtype: np.dtype) -> np.ndarray:
    """Concatenate records, as bytes for speed."""
    return np.concatenate([np.zeros(0, np.uint8), *(part.view(np.uint8) for part in parts)]).view(dtype)


@helper
def find(slots: np.ndarray, key: np.uint64) -> int:
    """The key's row, or -1."""
    slot = slots[_probe(slots, key)]
    return slot.row if slot.key else -1


@helper
def place(slots: np.ndarray, size: np.ndarray, key: np.uint64) -> int:
    """The key's row. A new key gets the next row, which is all zeros; the caller writes its `key`."""
    slot = slots[_probe(slots, key)]
    if not slot.key:
        slot.key, slot.row = key, size[0]
        size[0] += 1
    return slot.row


@helper
def home_of(slots: np.ndarray, key: np.uint64) -> int:
    """Where the search for a key starts. It skips the low bits, which also choose the shard."""
    return int(np.int64(key >> np.uint64(24))) & (len(slots) - 1)


@helper
def _probe(slots: np.ndarray, key: np.uint64) -> int:
    position, mask = home_of(slots, key), len(slots) - 1
    while slots[position].key and slots[position].key != key:
        position = (position + 1) & mask
    return position


@kernel
def _place_all(
    slots: np.ndarray, size: np.ndarray, keys: np.ndarray, positions: np.ndarray, add: bool
) -> None:
    for number in range(len(keys)):
        positions[number] = place(slots, size, keys[number]) if add else find(slots, keys[number])


def _index(slots: np.ndarray, size: np.ndarray, keys: np.ndarray) -> None:
    _place_all(slots, size, keys, np.empty(len(keys), np.int64), True)
