"""Rare values, and rare combinations of common ones, in unordered and mixed columns."""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from cardwatch.outliers.base import Detector, fence
from cardwatch.outliers.parameters import Count, Share

_MOST_COMBINATIONS = 2000
_FEWEST = 20  # rows from which a group has a usual range


class Categorical(Detector):
    """Scores a row by its most surprising value, alone or given the values of its other columns.

    For a category, the surprise is the logarithm of how many times rarer the value is than a typical one,
    or the combination than its parts would suggest. For a number, it grows with the distance from the usual
    range, overall and among the rows that share its categories. A missing category is a category; a missing
    number is no surprise. `culprits_` holds the column numbers behind each row's score.

    Does badly on combinations of numbers alone, and when columns have so many values that every
    combination is rare.

    Parameters
    ----------
    order
        The most columns in a combination. It shrinks while there would be over 2,000 beyond the pairs.
    levels
        A column of whole numbers with at most this many values holds categories.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    Das and Schneider, "Detecting anomalous records in categorical datasets", KDD 2007.

    Examples
    --------
    >>> rows = [["Paris", "EUR"]] * 50 + [["Leeds", "GBP"]] * 50 + [["Paris", "GBP"]]
    >>> Categorical().fit(rows).outliers_.nonzero()[0].tolist()
    [100]
    """

    def __init__(
        self,
        order: Annotated[int, Field(ge=1, le=4)] = 3,
        levels: Count = 12,
        contamination: Share | None = None,
    ) -> None:
        self.order = order
        self.levels = levels
        self.contamination = contamination

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: Any, fitting: bool) -> Any:
        if isinstance(X, pl.DataFrame) and X.height > fitting and X.width:
            validate_data(self, X, reset=fitting, skip_check_array=True)
            columns = X.get_columns()
        else:
            cells = np.array(X, dtype=object) if isinstance(X, list) else X
            checks = {"dtype": None, "ensure_all_finite": False, "ensure_min_samples": 1 + fitting}
            columns = [_series(column) for column in validate_data(self, cells, reset=fitting, **checks).T]
        if fitting:
            self.numeric_ = [_is_measure(column, self.levels) for column in columns]
        return pl.DataFrame(
            (_as_numbers if numeric else _as_categories)(column).alias(str(position))
            for position, (column, numeric) in enumerate(zip(columns, self.numeric_, strict=True))
        )

    def _fit(self, X: Any, y: Any) -> np.ndarray:
        self.table_ = X
        scores, self.culprits_ = self._worst(X)
        return scores

    def _score(self, X: Any) -> np.ndarray:
        return self._worst(X)[0]

    def _threshold(self) -> float:
        # Twenty times rarer than expected is an outlier, unless the table is full of such rows.
        rare = max(math.log(20), np.quantile(self.scores_, 0.98, method="lower"))
        return min(max(fence(self.scores_), math.log(8)), rare)

    def _worst(self, rows: pl.DataFrame) -> tuple[np.ndarray, list[tuple[int, ...]]]:
        scores, worst = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
        tried: list[tuple[int, ...]] = [()]
        for columns, surprise in self._surprises(rows):
            worst[surprise > scores + 1e-9] = len(tried)
            np.maximum(scores, surprise, out=scores)
            tried.append(tuple(sorted(map(int, columns))))
        return scores, [tried[place] for place in worst]

    def _surprises(self, rows: pl.DataFrame) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
        fitted = self.table_
        numbers = [name for name in fitted.columns if self.numeric_[int(name)]]
        categories = [name for name in fitted.columns if name not in numbers]
        counts: dict[tuple[str, ...], np.ndarray] = {}
        for size in range(self.order + 1):
            if size > 2 and math.comb(len(categories), size) > _MOST_COMBINATIONS:
                return
            for columns in combinations(categories, size):
                if size < self.order and numbers:
                    ranges = _usual_ranges(fitted, columns, numbers, rows)
                    for name in numbers:
                        yield (*columns, name), _range_surprise(rows[name], ranges[name])
                if not columns:
                    continue
                seen = _look_up(fitted.group_by(columns).len(), columns, rows)["len"]
                observed = seen.cast(pl.Float32).fill_null(0.5).to_numpy()
                if size < self.order:
                    counts[columns] = observed
                if size == 1:
                    yield columns, _value_surprise(fitted[columns[0]], observed)
                    continue
                expected = np.max(
                    [counts[columns[:at] + columns[at + 1 :]] * counts[columns[at],] for at in range(size)], 0
                )
                yield columns, np.log(expected / len(fitted) / observed)


def _value_surprise(column: pl.Series, observed: np.ndarray) -> np.ndarray:
    """Rare beside the typical value, and of a rarity that few rows have: an id is neither."""
    counts = np.sort(column.unique_counts().to_numpy()).astype(float)
    as_rare = np.r_[0.5, counts.cumsum()][np.searchsorted(counts, observed, side="right")]
    return np.log(np.minimum(counts @ counts / len(column) / observed, len(column) / as_rare))


def _usual_ranges(
    fitted: pl.DataFrame, columns: tuple[str, ...], numbers: list[str], rows: pl.DataFrame
) -> pl.DataFrame:
    ranges = [
        pl.struct(
            low=pl.col(name).quantile(0.04, "higher"),
            middle=pl.col(name).median(),
            high=pl.col(name).quantile(0.96, "lower"),
            count=pl.col(name).count(),
            least=pl.lit((fitted[name].std() or 1.0) / 100),
        ).alias(name)
        for name in numbers
    ]
    return _look_up(fitted.group_by(columns).agg(ranges), columns, rows) if columns else fitted.select(ranges)


def _range_surprise(values: pl.Series, ranges: pl.Series) -> np.ndarray:
    low, middle, high, count, least = ranges.struct.unnest().cast(pl.Float64).to_numpy().T
    gap = values.to_numpy() - middle
    usual = np.maximum(np.where(gap > 0, high - middle, middle - low), np.maximum((high - low) / 3, least))
    return np.where(count >= _FEWEST, 3 * np.log(np.fmax(np.abs(gap) / usual, 1)), 0)


def _look_up(table: pl.DataFrame, columns: tuple[str, ...], rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(columns).join(table, columns, "left", nulls_equal=True, maintain_order="left")


def _series(cells: np.ndarray) -> pl.Series:
    if cells.dtype != object:
        return pl.Series(cells)
    present = [None if cell != cell else cell for cell in cells]
    if all(cell is None or isinstance(cell, int | float | np.number) for cell in present):
        return pl.Series(np.array(present, dtype=float))
    return pl.Series([None if cell is None else str(cell) for cell in present])


def _is_measure(column: pl.Series, levels: int) -> bool:
    if not column.dtype.is_numeric():
        return False
    values = _as_numbers(column).drop_nulls()
    return values.n_unique() > levels or bool((values != values.round()).any())


def _as_numbers(column: pl.Series) -> pl.Series:
    numbers = column.cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.is_infinite().any():
        raise ValueError("a column of numbers contains infinity")
    return numbers


def _as_categories(column: pl.Series) -> pl.Series:
    """Hashes, which group and join faster than text."""
    return (_as_numbers(column) + 0.0 if column.dtype.is_numeric() else column).cast(pl.String).hash()
