"""What a whole column says about values that are ambiguous one by one, such as 01/02/2025 and 1,234."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import polars as pl

from cardwatch.records.amounts import DOUBTFUL
from cardwatch.records.columns import Column
from cardwatch.records.payloads import Chunk
from cardwatch.records.rules import MONEY
from cardwatch.records.times import NUMERIC_DATE

_MAJORITY = 20  # a few typing errors don't unsettle a column


def _decimal_pattern(mark: str, other: str) -> str:
    """Matches numbers in which `mark` can only be the decimal mark."""
    return rf"\d[{mark}](\d\d?|\d{{4,}})\D*$|(\d{{4}}|^\D*0)[{mark}]\d{{3}}\D*$|[{other}]\d{{3}}[.,]\d"


class Survey:
    """Counts the values that can be read one way only."""

    def __init__(self, semicolons: bool) -> None:
        self._semicolons = semicolons
        self._votes: Counter[str] = Counter()

    def add_dates(self, cells: pl.Series) -> None:
        first, second = cells.str.extract_groups(NUMERIC_DATE).struct.unnest().cast(pl.Int8, strict=False)
        self._votes["day-first"] += int((first.is_between(13, 31) & (second <= 12)).sum())
        self._votes["month-first"] += int((second.is_between(13, 31) & (first <= 12)).sum())

    def add_numbers(self, cells: pl.Series) -> None:
        self._votes["point"] += int(cells.str.contains(_decimal_pattern(".", ",")).sum())
        self._votes["comma"] += int(cells.str.contains(_decimal_pattern(",", ".")).sum())
        doubtful = cells.filter(cells.str.contains(rf"^\D*{DOUBTFUL}\D*$"))
        self._votes["doubtful comma"] += int(doubtful.str.contains(",", literal=True).sum())

    def add_chunks(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            for field, column in chunk.columns.items():
                if field == "timestamp":
                    self.add_dates(_strings(column))
                elif field in MONEY:
                    self.add_numbers(_strings(column))

    @property
    def date_order(self) -> Any:
        return self._winner("day-first", "month-first")

    @property
    def decimal_mark(self) -> Any:
        # Where nothing speaks of commas, 1.234 is what a program would write.
        if not (self._votes["comma"] or self._votes["doubtful comma"] or self._semicolons):
            return "point"
        return self._winner("point", "comma")

    def _winner(self, *choices: str) -> str | None:
        loser, winner = sorted(choices, key=self._votes.__getitem__)
        return winner if self._votes[winner] > _MAJORITY * self._votes[loser] else None


def _strings(column: Column) -> pl.Series:
    if isinstance(column.values, pl.Series):
        return column.values if column.values.dtype == pl.String else pl.Series([], dtype=pl.String)
    return pl.Series([value for value in column.values if isinstance(value, str)], dtype=pl.String)
