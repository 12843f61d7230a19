"""Rounding, scaling and the filling of gaps, before a method measures distances."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from cardwatch.outliers.base import sample_rows
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import check_parameters

Scale = Literal["none", "decimal", "minmax", "zscore", "robust"]
_DONORS = 2000


class Preparer(TransformerMixin, BaseEstimator):
    """Rounds, scales and fills, in that order.

    A missing value is copied from the row that is nearest in the columns that are there. A median would
    put the row between clusters, and make an outlier of it.

    Parameters
    ----------
    scale
        "robust": less the median, over the interquartile range, or over the standard deviation where that
        range is zero. "zscore": less the mean, over the standard deviation. "minmax": onto `feature_range`.
        "decimal": over the least power of ten that brings every magnitude below 1. "none": as it is.
    feature_range
        The lowest and highest value after "minmax".
    digits
        Smooths by rounding to this many decimal places; -1 rounds to tens.

    Examples
    --------
    >>> rows = [[1, 5], [2, 6], [5, 9], [4.8, np.nan]]
    >>> Preparer("minmax", (0, 10)).fit_transform(rows)[-1].round(1).tolist()
    [9.5, 10.0]
    """

    def __init__(
        self, scale: Scale = "robust", feature_range: tuple[float, float] = (0, 1), digits: int | None = None
    ) -> None:
        self.scale = scale
        self.feature_range = feature_range
        self.digits = digits

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        check_parameters(self)
        if not -np.inf < self.feature_range[0] < self.feature_range[1] < np.inf:
            raise ValueError("the range must go from a lower number to a higher one")
        X = self._rounded(X, fitting=True)
        X[:, np.isnan(X).all(axis=0)] = 0
        self.centre_, self.unit_ = self._centre_and_unit(X)
        complete = ~np.isnan(X).any(axis=1)
        donors = sample_rows(X[complete] if complete.sum() >= min(len(X) / 4, 100) else X, _DONORS, seed=0)
        self.donors_ = self._scaled(np.where(np.isnan(donors), np.nanmedian(X, axis=0), donors))
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._scaled(self._rounded(X, fitting=False))
        gaps = np.isnan(X)
        holed = np.flatnonzero(gaps.any(axis=1))
        if len(holed):
            pattern_of = np.unique(np.packbits(gaps[holed], axis=1), axis=0, return_inverse=True)[1]
            order = np.argsort(pattern_of, kind="stable")
            for rows in np.split(holed[order], np.flatnonzero(np.diff(pattern_of[order])) + 1):
                X[rows] = np.where(gaps[rows], self._nearest_donors(X[rows], ~gaps[rows[0]]), X[rows])
        return X

    def _nearest_donors(self, rows: np.ndarray, present: np.ndarray) -> np.ndarray:
        donors = self.donors_
        if not present.any():
            return donors[np.abs(donors - np.median(donors, axis=0)).sum(axis=1).argmin()]
        return donors[Neighbours(donors[:, present]).nearest(1, rows[:, present])[1][:, 0]]

    def _rounded(self, X: Any, fitting: bool) -> np.ndarray:
        X = validate_data(self, X, reset=fitting, dtype=np.float64, copy=True, ensure_all_finite="allow-nan")
        return X if self.digits is None else X.round(self.digits)

    def _scaled(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre_) / self.unit_ + (self.feature_range[0] if self.scale == "minmax" else 0)

    def _centre_and_unit(self, X: np.ndarray) -> tuple[Any, Any]:
        if self.scale == "none":
            return 0.0, 1.0
        low, high = np.nanmin(X, axis=0), np.nanmax(X, axis=0)
        if self.scale == "decimal":
            largest = np.maximum(-low, high)
            return 0.0, 10.0 ** (np.floor(np.log10(np.where(largest > 0, largest, 0.1))) + 1)
        if self.scale == "minmax":
            return low, np.where(high > low, high - low, 1) / (self.feature_range[1] - self.feature_range[0])
        deviation = np.where(high > low, np.nanstd(X, axis=0), 1)
        if self.scale == "zscore":
            return np.nanmean(X, axis=0), deviation
        lower, median, upper = np.nanquantile(X, [0.25, 0.5, 0.75], axis=0)
        return median, np.where(upper > lower, upper - lower, deviation)
