"""What every format gives: named columns, in pieces, with the line that each row came from."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from cardwatch.files.headers import match_columns
from cardwatch.records import scans
from cardwatch.records.columns import UNUSUAL_TEXT, Column
from cardwatch.records.events import DAY, SEPARATOR
from cardwatch.records.payloads import Chunk, FieldMap
from cardwatch.records.rejects import Reject

PIECE_ROWS = 65_536

# Spellings that no setting changes, such as $12.50 and 12,5.
_SURE_NUMBER = r"^[$€£]?(-?[0-9]{1,8})[.,]([0-9]{1,2}|[0-9]{4,15})$"


class Piece(NamedTuple):
    frame: pl.DataFrame
    lines: np.ndarray
    rejects: list[Reject]


class Table(ABC):
    names: list[str]
    unit = "line"  # what a position counts
    semicolons = False

    @abstractmethod
    def pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        """These columns, from the top. It may be called again."""

    def find_columns(
        self, fields: FieldMap, required: Sequence[str], expected: Sequence[str]
    ) -> dict[str, list[str]]:
        """Each field's columns. `expected` fields are optional, but the user has said where they are."""
        return match_columns(self.names, fields, dict.fromkeys([*required, *expected])) if self.names else {}

    def chunks(self, columns: Mapping[str, Sequence[str]]) -> Iterator[Chunk]:
        """The same by field, for the intake. A field with two columns gets them joined by a space."""
        used = list(dict.fromkeys(name for names in columns.values() for name in names))
        for frame, lines, rejects in self.pieces(used):
            cells = {
                field: SeriesColumn(_joined([frame[name] for name in names]))
                for field, names in columns.items()
            }
            yield Chunk(dict(cells), lines, rejects)


def text_piece(frame: pl.DataFrame, lines: np.ndarray, rejects: list[Reject], names: Sequence[str]) -> Piece:
    """These columns of a frame of text, without its empty rows."""
    first = frame.to_series()
    if first.has_nulls() or (first.min() or "") < "!":  # type: ignore[operator]
        filled = frame.select(
            pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False)
        ).to_series()
        frame, lines = frame.filter(filled), lines[filled.to_numpy()]
    return Piece(pl.DataFrame([frame[name] for name in names]), lines, rejects)


def _joined(parts: Sequence[pl.Series]) -> pl.Series:
    if len(parts) == 1:
        return parts[0]
    # A spreadsheet's time of day comes with a date of 1899.
    day, clock = (part.cast(pl.String).str.replace("^1899-12-3. ", "") for part in (parts[0], parts[-1]))
    return day + " " + clock.fill_null("")


class SeriesColumn(Column):
    """A column of a table. A blank cell is an absent value."""

    values: pl.Series

    def __init__(self, values: pl.Series) -> None:
        if values.dtype == pl.Float32:  # by way of text, so that 9.99 stays 9.99
            values = values.cast(pl.String).cast(pl.Float64)
        elif values.dtype in (pl.Categorical, pl.Enum, pl.Null):
            values = values.cast(pl.String)
        self._is_text = values.dtype == pl.String
        if self._is_text and len(values) and (first := values[0] or "") != first.strip(" "):
            values = values.str.strip_chars(" ")  # the rules would, but one cell at a time
        super().__init__(values)

    def pick(self, positions: np.ndarray) -> Sequence[Any]:
        picked = self.values.gather(positions)
        if self._is_text:
            return picked.set(picked.str.strip_chars() == "", None).to_list()
        if picked.dtype.is_temporal():  # Python's types can't hold every value
            return picked.dt.to_string().to_list()
        return picked.to_list()

    def absent(self) -> np.ndarray:
        return self.values.is_null().to_numpy()

    def text(self) -> bytes:
        if not (self._is_text or self.values.dtype.is_integer()):
            return Column(self.pick(np.arange(len(self.values)))).text()
        cells = self.values.cast(pl.String).fill_null("")
        text = _join(cells)
        if np.count_nonzero(np.frombuffer(text, np.uint8) == ord(SEPARATOR)) > len(cells):
            text = _join(cells.str.replace_all(SEPARATOR, UNUSUAL_TEXT, literal=True))
        return text

    def numbers(self, thousands: bool = False) -> np.ndarray:
        if self._is_text:
            numbers = self.values.cast(pl.Float64, strict=False)
            if numbers.null_count() > self.values.null_count():
                plain = self.values.str.replace(_SURE_NUMBER, "${1}.${2}")
                numbers = plain.cast(pl.Float64, strict=False)
            if thousands:
                numbers = numbers.set(self.values.str.contains(r"\.[0-9]{3}$"), None)
            return numbers.to_numpy()
        if self.values.dtype.is_numeric():
            return self.values.cast(pl.Float64).to_numpy()
        return np.full(len(self.values), np.nan)

    def times(self) -> tuple[np.ndarray, np.ndarray] | None:
        dtype = self.values.dtype
        if isinstance(dtype, pl.Datetime):
            times, form = self.values.dt.epoch("us"), scans.INSTANT if dtype.time_zone else scans.WALL_TIME
        elif dtype == pl.Date:
            times, form = self.values.to_physical().cast(pl.Int64).clip(0, 100_000) * DAY, scans.DATE
        else:
            return None
        return times.fill_null(0).to_numpy(writable=True), np.full(len(times), form, np.uint8)

    def distinct(self) -> tuple[Sequence[Any], np.ndarray]:
        if not (self._is_text or self.values.dtype.is_numeric() or self.values.dtype == pl.Boolean):
            return Column(self.pick(np.arange(len(self.values)))).distinct()
        pool = self.values.unique()
        places = self.values.replace_strict(pool, pl.int_range(len(pool), eager=True))
        return pool.to_list(), places.to_numpy()


def _join(cells: pl.Series) -> bytes:
    return cells.str.join(SEPARATOR).cast(pl.Binary).item() + SEPARATOR.encode()
