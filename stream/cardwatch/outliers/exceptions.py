"""Sequential exceptions."""

from typing import Any

import numpy as np
from scipy.special import chdtri

from cardwatch.outliers.base import Detector
from cardwatch.outliers.parameters import Count, Share

_ONE_BY_ONE_UP_TO = 2000  # rows
_SHRINKAGE = 0.1  # of the mean variance, added to each column's so that no direction has none
_FALSE_ALARM = 0.01  # the chance of any exception in a normally distributed table


class SequentialExceptions(Detector):
    """Removes, again and again, the row whose removal most reduces the total variance.

    The exceptions are the rows removed up to the last one that lay too far out for normally distributed
    data; looking ahead like this keeps a group from hiding itself. `order_` lists them as they were removed.

    An exception scores its squared distance from the mean of the rest, over their total variance. The other
    rows rank below, by their Mahalanobis distance from the core that the look-ahead leaves, which outliers
    too mild to be exceptions have not distorted.

    In a table of over 2,000 rows, each step removes a quarter as many rows as are gone already, so the
    steps are few and the time is near-linear.

    Does badly on anything but one cloud of rows: it can't see between clusters, and flags a small one.

    Parameters
    ----------
    n
        Remove exactly this many rows.
    max_share
        Without `n`, the largest share of the rows that can be exceptions.

    References
    ----------
    Arning, Agrawal and Raghavan, "A linear method for deviation detection in large databases", KDD 1996.

    Examples
    --------
    >>> SequentialExceptions().fit([[3], [4], [5], [4], [3], [5], [4], [40], [4], [41]]).order_.tolist()
    [9, 7]
    """

    def __init__(self, n: Count | None = None, max_share: Share = 0.25) -> None:
        self.n = n
        self.max_share = max_share

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        most = min(self.n or max(int(len(X) * self.max_share), 1), len(X) - 1)
        order, ratios = _remove_greedily(X, most)
        core = np.delete(X, order, axis=0)
        self.core_mean_ = _mean(core)
        core -= self.core_mean_
        scatter = core.T @ core / len(core)
        shape = scatter / np.trace(scatter) if scatter.any() else np.eye(len(scatter)) / len(scatter)
        limit = _limit(shape if scatter.any() else np.ones((1, 1)), len(X))
        if self.n is None:
            order = order[: np.flatnonzero(ratios > limit).max(initial=-1) + 1]
        self.order_ = order
        rest = np.delete(X, order, axis=0)
        self.mean_ = _mean(rest)
        self.variance_ = _squares(rest - self.mean_).mean() or _squares(X - self.mean_).mean() or 1.0
        shrunk = len(shape) * shape + _SHRINKAGE * np.eye(len(shape))
        self.whitening_ = np.linalg.inv(np.linalg.cholesky(shrunk * self.variance_)).T
        far = self._far(X)
        self.limit_ = np.nextafter(far[order].min(), 0) if len(order) else max(limit, far.max())
        return self._score(X)

    def _far(self, X: np.ndarray) -> np.ndarray:
        return _squares(X - self.mean_) / self.variance_

    def _score(self, X: np.ndarray) -> np.ndarray:
        far, odd = self._far(X), _squares((X - self.core_mean_) @ self.whitening_)
        return np.where(far > self.limit_, far, self.limit_ * (odd / (odd + max(self.limit_, 1))))

    def _threshold(self) -> float:
        return self.limit_

    def _flags(self) -> np.ndarray:
        return np.isin(np.arange(len(self.scores_)), self.order_)


def _remove_greedily(X: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in order of removal, and each one's squared distance over the variance it left behind."""
    axes, rows = np.array(X.T, order="C"), np.arange(len(X))
    order, ratios = np.empty(most, np.int64), np.empty(most)
    gone = 0
    while gone < most:
        step = 1 if len(X) <= _ONE_BY_ONE_UP_TO else min(max(gone // 4, 1), most - gone)
        # Removing a row cuts the sum of squares in proportion to its squared distance from the mean.
        squares = np.zeros(len(rows))
        for values in axes:
            gaps = values - values[0]
            gaps -= gaps.mean()
            squares += np.square(gaps, out=gaps)
        farthest = np.argpartition(squares, -step)[-step:]
        farthest = farthest[np.argsort(-squares[farthest], kind="stable")]
        cuts = squares[farthest] * len(rows) / (len(rows) - 1)
        left = np.maximum(squares.sum() - cuts.cumsum(), 1e-12 * cuts + 1e-300)
        order[gone : gone + step] = rows[farthest]
        ratios[gone : gone + step] = cuts / left * (len(rows) - 1 - np.arange(step))
        # The last rows move into the holes, which saves copying the table.
        holes = farthest[farthest < len(rows) - step]
        movers = np.setdiff1d(np.arange(len(rows) - step, len(rows)), farthest, assume_unique=True)
        axes[:, holes], rows[holes] = axes[:, movers], rows[movers]
        axes, rows, gone = axes[:, :-step], rows[:-step], gone + step
    return order, ratios


def _limit(shape: np.ndarray, rows: int) -> float:
    """A squared distance, over the total variance, that normal data rarely reach.

    `shape` is their covariance over its trace.
    """
    freedom = 1 / (shape**2).sum()
    return float(chdtri(freedom, _FALSE_ALARM / rows) / freedom)


def _mean(rows: np.ndarray) -> np.ndarray:
    """Exact for identical rows."""
    return rows[0] + (rows - rows[0]).mean(axis=0)


def _squares(gaps: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", gaps, gaps)
