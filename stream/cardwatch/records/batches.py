"""Columns to events. Plain cells pass in bulk, and each of the others goes through `Rules` by itself."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, timedelta
from typing import Any, NamedTuple

import numpy as np

from cardwatch.records import scans
from cardwatch.records.columns import Column
from cardwatch.records.events import EVENT, MINUTE, SEPARATOR, Events, Text
from cardwatch.records.fields import CANONICAL, FIELDS, REQUIRED, What
from cardwatch.records.rejects import Refusal, Reject, missing
from cardwatch.records.rules import BOUNDS, CHOICES, MONEY, NO_LABEL, Rules
from cardwatch.records.times import EARLIEST, EPOCH, EPOCH_UNITS, LATEST, instant_of

_CLOCK_STEP = 15 * MINUTE  # zones change their offsets on quarter hours
_BLANK = np.zeros(1, EVENT)
_BLANK["latitude"] = _BLANK["longitude"] = np.nan


class Decoded(NamedTuple):
    """`positions` holds the offset or line of each event."""

    events: Events
    positions: np.ndarray
    rejects: list[Reject]


class Batch:
    """Reads one batch of columns. `accepted` then marks the rows that became events."""

    def __init__(self, rules: Rules, columns: Mapping[str, Column], positions: np.ndarray) -> None:
        self._rules, self._columns, self._positions = rules, columns, positions
        self._size = len(positions)
        self._rows = np.repeat(_BLANK.view(f"V{EVENT.itemsize}"), self._size).view(EVENT)
        self._rejects: dict[int, Reject] = {}
        self.accepted = np.ones(self._size, bool)
        # Each text cell is a span of the pieces, joined.
        self._pieces: list[bytes] = []
        self._length = 0
        self._starts = np.zeros((len(Text._fields), self._size), np.int64)
        self._ends = np.zeros_like(self._starts)

    def read(self, what: What, derive_ids: Callable[[np.ndarray], list[str]] | None = None) -> Decoded:
        """`derive_ids` names, by their positions, the transactions that have no id."""
        for field in FIELDS[what] if self._size else ():
            column = self._columns.get(field)
            if field == "currency":
                self._read_currency(column)
            elif column is None:
                if field in REQUIRED[what]:
                    self.refuse(np.arange(self._size), missing(field))
            elif field == "timestamp":
                self._read_times(column)
            elif field in BOUNDS:
                self._rows[field] = self._numbers(field, column)
            elif field in CHOICES:
                codes, places = self._each_distinct(field, column, 0)
                self._rows["kind" if field == "is_fraud" else field] = np.array(codes, np.uint8)[places]
            elif field == "country":
                self._put_distinct(field, *self._each_distinct(field, column, ""))
            else:
                self._read_text(field, column)

        nameless = np.flatnonzero(self._starts[0] == self._ends[0])
        if what == "labels":
            self.refuse(nameless, missing("transaction_id"))
            self.refuse(np.flatnonzero(self._rows["kind"] == NO_LABEL), missing("is_fraud"))
        elif derive_ids and len(nameless):
            self._put("transaction_id", nameless, derive_ids(self._positions[nameless]))
        return self._finish()

    def read_profiles(self) -> tuple[dict[str, Any], np.ndarray, list[Reject]]:
        """An array for each field present (absent cells are NaN or empty), the positions and the rejects."""
        arrays = {}
        for field in FIELDS["profiles"] if self._size else ():
            column = self._columns.get(field)
            if column is not None:
                arrays[field] = (
                    self._numbers(field, column) if field in BOUNDS else self._strings(field, column)
                )
            elif field in REQUIRED["profiles"]:
                self.refuse(np.arange(self._size), missing(field))
        kept = {field: array[self.accepted] for field, array in arrays.items()}
        return kept, self._positions[self.accepted], self._in_order()

    def refuse(self, rows: np.ndarray, refusal: Refusal) -> None:
        """A row keeps its first cause."""
        for row in rows[self.accepted[rows]].tolist():
            self._rejects[row] = refusal.at(self._positions[row])
        self.accepted[rows] = False

    def _finish(self) -> Decoded:
        rows, starts, ends, positions = self._rows, self._starts, self._ends, self._positions
        if self._rejects:
            kept = np.flatnonzero(self.accepted)
            rows, positions = rows.take(kept), positions[kept]
            starts, ends = starts.take(kept, axis=1), ends.take(kept, axis=1)
        if "latitude" in self._columns or "longitude" in self._columns:
            nowhere = ~has_place(rows["latitude"], rows["longitude"])
            rows["latitude"][nowhere] = rows["longitude"][nowhere] = np.nan
        text = np.empty(int(ends.sum() - starts.sum()) + starts.size, np.uint8)
        scans.interleave(b"".join(self._pieces), starts, ends, text)
        return Decoded(Events.build(rows, text.tobytes()), positions, self._in_order())

    def _in_order(self) -> list[Reject]:
        return [self._rejects[row] for row in sorted(self._rejects)]

    def _each(self, field: str, column: Column, unusual: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        """Apply the field's rule to the marked cells. Returns the rows that passed, and their values."""
        rows = np.flatnonzero(unusual & self.accepted)
        if not len(rows):
            return rows, []
        read, values = self._rules.read[field], []
        for row, value in zip(rows.tolist(), column.pick(rows), strict=True):
            try:
                values.append(read(value))
            except Refusal as refusal:
                self._rejects[row] = refusal.at(self._positions[row])
                self.accepted[row] = False
        return rows[self.accepted[rows]], values

    def _each_distinct(self, field: str, column: Column, refused: Any) -> tuple[list[Any], np.ndarray]:
        """Apply the field's rule once to each different value; `refused` stands for those that fail."""
        distinct, places = column.distinct()
        values = []
        refusals: dict[str, tuple[Refusal, list[int]]] = {}
        for place, value in enumerate(distinct):
            try:
                values.append(self._rules.read[field](value))
            except Refusal as refusal:
                values.append(refused)
                refusals.setdefault(str(refusal), (refusal, []))[1].append(place)
        for reason, failed in refusals.values():
            self.refuse(np.flatnonzero(np.isin(places, failed)), reason)
        return values, places

    def _read_times(self, column: Column) -> None:
        times, forms = column.times() or self._scan_times(column)
        if self._rules.zone.key != "UTC":
            local = forms >= scans.WALL_TIME
            times[local] += self._zone_shifts(times[local])
        self._rows["time"], self._rows["date_only"] = times, forms == scans.DATE
        rows, values = self._each(
            "timestamp", column, (forms == scans.UNUSUAL) | (times < EARLIEST) | (times >= LATEST)
        )
        if values:
            self._rows["time"][rows], self._rows["date_only"][rows] = zip(*values, strict=True)

    def _scan_times(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        times, forms = np.zeros(self._size, np.int64), np.zeros(self._size, np.uint8)
        if not isinstance(column.pick(np.zeros(1, np.intp))[0], int | float):
            text = column.text()
            scans.scan_times(text, self._scan(text)[0], times, forms)
        if np.count_nonzero(forms) < self._size * 0.9:
            numbers = column.numbers()
            for unit in EPOCH_UNITS:
                epoch = (numbers >= EARLIEST / unit) & (numbers < LATEST / unit)
                times[epoch], forms[epoch] = np.rint(numbers[epoch] * unit), scans.INSTANT
        return times, forms

    def _zone_shifts(self, wall_times: np.ndarray) -> np.ndarray:
        steps, places = np.unique(np.clip(wall_times, 0, 2 * LATEST) // _CLOCK_STEP, return_inverse=True)
        starts = [EPOCH + timedelta(microseconds=step * _CLOCK_STEP) for step in steps.tolist()]
        zone = self._rules.zone
        shifts = [instant_of(start.replace(tzinfo=zone), zone) - instant_of(start, UTC) for start in starts]
        return np.array(shifts, np.int64)[places]

    def _numbers(self, field: str, column: Column) -> np.ndarray:
        numbers = column.numbers(field in MONEY and self._rules.settings.decimal_mark != "point")
        least, most = BOUNDS[field]
        unusual = ~((numbers >= least) & (numbers <= most))
        if unusual.any():
            numbers = np.where(unusual, np.nan, numbers)
            rows, values = self._each(
                field, column, unusual if field == "amount" else unusual & ~column.absent()
            )
            numbers[rows] = values
        return numbers

    def _read_currency(self, column: Column | None) -> None:
        default = self._rules.currency(None)
        currencies, places = [default], np.zeros(1, np.intp)
        if column is not None:
            currencies, places = self._each_distinct("currency", column, default)
        codes, rates, divisors = zip(*currencies, strict=True)
        if any(codes):
            self._put_distinct("currency", codes, places)
        if self._rules.settings.minor_units:
            scaled = self._columns.get(CANONICAL)
            self._rows["amount"] /= np.where(
                scaled.absent() if scaled else True, np.array(divisors)[places], 1
            )
        self._rows["value"] = self._rows["amount"] * np.array(rates)[places]

    def _read_text(self, field: str, column: Column) -> None:
        text = column.text()
        ends, unusual = self._scan(text)
        at = Text._fields.index(field)
        self._ends[at] = ends + self._length
        self._starts[at, 0], self._starts[at, 1:] = self._length, self._ends[at, :-1] + 1
        self._append(text)
        if field in ("customer_id", "transaction_id"):
            empty = self._starts[at] == self._ends[at]
            if empty.any():
                unusual |= empty if field == "customer_id" else empty & ~column.absent()
        rows, values = self._each(field, column, unusual)
        if values:
            self._put(field, rows, values)

    def _strings(self, field: str, column: Column) -> np.ndarray:
        text = column.text()
        strings = np.array(text.decode(errors="replace").split(SEPARATOR)[:-1], object)
        unusual = self._scan(text)[1]
        rows, values = self._each(
            field, column, unusual | (strings == "") if field == "customer_id" else unusual
        )
        strings[rows] = values
        return strings

    def _scan(self, text: bytes) -> tuple[np.ndarray, np.ndarray]:
        ends, unusual = np.empty(self._size, np.int64), np.empty(self._size, bool)
        scans.scan_text(text, ends, unusual)
        return ends, unusual

    def _put(self, field: str, rows: np.ndarray, values: Sequence[str]) -> None:
        at = Text._fields.index(field)
        self._starts[at, rows], self._ends[at, rows] = self._spans(values)

    def _put_distinct(self, field: str, values: Sequence[str], places: np.ndarray) -> None:
        at = Text._fields.index(field)
        starts, ends = self._spans(values)
        self._starts[at], self._ends[at] = starts[places], ends[places]

    def _spans(self, values: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        encoded = list(map(str.encode, values))
        sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
        ends = self._length + np.cumsum(sizes)
        self._append(b"".join(encoded))
        return ends - sizes, ends

    def _append(self, text: bytes) -> None:
        self._pieces.append(text)
        self._length += len(text)


def has_place(latitude: Any, longitude: Any) -> Any:
    """Half a position is none, and so is 0, 0, which systems write for "unknown". Takes numbers or arrays."""
    return abs(latitude) + abs(longitude) > 0
