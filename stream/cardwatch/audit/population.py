"""The customers' figures on a common scale, and how they go together."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import chdtri

from cardwatch.audit.tails import most_normal_scale
from cardwatch.outliers.base import sample_rows

FIGURES = ("age", "annual_income", "annual_expense", "average_balance", "credit_limit")
FEWEST = 30  # customers with a figure, before it has a usual range
_SAMPLE = 50_000
_LEAST_VARIANCE = 0.005  # of one figure given the others, for figures that follow a formula


class Population:
    """One row a customer and one column for each figure that enough of them have.

    `values` are as given and `standard` in robust standard deviations; both have NaN for gaps. In `filled`,
    a gap holds what the customer's other figures suggest, so that it is never what makes them strange.
    """

    def __init__(self, profiles: pl.DataFrame) -> None:
        self.profiles = profiles
        self.names = [name for name in FIGURES if is_usable(profiles[name])]
        self.values = np.empty((len(profiles), len(self.names)))
        self.standard = np.empty_like(self.values)
        self._scales, self._centres, self._units = [], [], []
        for column, name in enumerate(self.names):
            values = self.values[:, column] = profiles[name].to_numpy()
            sample = sample_rows(values[~np.isnan(values)], _SAMPLE, seed=0)
            scale = most_normal_scale(sample)
            low, centre, high = np.quantile(scale(sample), [0.1, 0.5, 0.9])
            unit = (high - low) / 2.563 or max(float(scale(sample).std()), 0.2)
            self.standard[:, column] = (scale(values) - centre) / unit
            self._scales.append(scale)
            self._centres.append(centre)
            self._units.append(unit)
        self.filled = np.nan_to_num(self.standard)
        self.mean, self.covariance = np.zeros(len(self.names)), np.eye(len(self.names))
        if self.names:
            self._relate()

    def __len__(self) -> int:
        return len(self.profiles)

    def ids(self, rows: np.ndarray) -> list[str]:
        return self.profiles["customer_id"].gather(rows).to_list()

    def value_at(self, column: int, standard: float) -> float:
        """The figure that lies this many standard deviations from the median."""
        return float(self._scales[column].undo(self._centres[column] + standard * self._units[column]))

    def whitened(self, columns: list[int]) -> np.ndarray:
        """These figures along axes where ordinary customers vary independently, by about 1."""
        variances, axes = np.linalg.eigh(self.covariance[np.ix_(columns, columns)])
        return (self.filled[:, columns] - self.mean[columns]) @ (axes / np.sqrt(variances))

    def given_the_others(self, filled: np.ndarray, columns: list[int]) -> tuple[np.ndarray, np.ndarray]:
        """For rows of `filled`: what the others suggest for each figure, and its deviations from that."""
        precision = np.linalg.inv(self.covariance[np.ix_(columns, columns)])
        residuals = (filled[:, columns] - self.mean[columns]) @ precision / precision.diagonal()
        return filled[:, columns] - residuals, residuals * np.sqrt(precision.diagonal())

    def _relate(self) -> None:
        """Estimate the covariance of the bulk and fill the gaps, each in turn improving the other."""
        rows = sample_rows(self.standard, _SAMPLE, seed=0)
        complete = ~np.isnan(rows).any(axis=1)
        rows = rows[complete] if complete.sum() >= min(len(rows) / 3, 500) else rows
        count = len(self.names)
        for _ in range(6):
            filled = self._fill(rows)
            gaps = filled - self.mean
            squares = np.einsum("ij,ij->i", gaps @ np.linalg.inv(self.covariance), gaps)
            bulk = filled[squares <= max(chdtri(count, 0.01), np.quantile(squares, 0.85))]
            self.mean = bulk.mean(axis=0)
            self.covariance = 1.05 * np.atleast_2d(np.cov(bulk.T)) + _LEAST_VARIANCE * np.eye(count)
        self.filled = self._fill(self.standard)

    def _fill(self, rows: np.ndarray) -> np.ndarray:
        filled = rows.copy()
        for members, present in gap_patterns(rows):
            if not present.all():
                slopes = np.linalg.solve(self.covariance[np.ix_(present, present)], self.covariance[present])
                suggested = self.mean + (rows[members][:, present] - self.mean[present]) @ slopes
                filled[members] = np.where(present, rows[members], suggested)
        return filled


def is_usable(column: pl.Series) -> bool:
    return column.count() >= FEWEST and column.min() != column.max()


def gap_patterns(values: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows that have the same columns, and which those columns are."""
    present = ~np.isnan(values)
    patterns = present @ (1 << np.arange(values.shape[1]))
    for pattern in np.flatnonzero(np.bincount(patterns)):
        rows = np.flatnonzero(patterns == pattern)
        yield rows, present[rows[0]]
