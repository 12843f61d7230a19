"""Sequential exceptions."""

from typing import Any

import numpy as np
from scipy.special import chdtri

from cardwatch.outliers.base import Detector
from cardwatch.outliers.parameters import Count, Share

_ONE_BY_ONE_UP_TO = 2000  # rows
_FALSE_ALARM = 0.01  # the chance of any exception in a normally distributed table


class SequentialExceptions(Detector):
    """Removes, again and again, the row whose removal most reduces the total variance.

    The exceptions are the rows removed up to the last one that lay too far out for normally distributed
    data; looking ahead like this keeps a group from hiding itself. A row's score is its squared distance
    from the mean of the rest, over their total variance. `order_` lists the exceptions as they were removed.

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
        if self.n is None:
            self.limit_ = _limit(np.delete(X, order, axis=0), len(X))
            order = order[: np.flatnonzero(ratios > self.limit_).max(initial=-1) + 1]
        self.order_ = order
        rest = np.delete(X, order, axis=0)
        self.mean_ = rest[0] + (rest - rest[0]).mean(axis=0)
        self.variance_ = _squares(rest - self.mean_).mean() or _squares(X - self.mean_).mean() or 1.0
        return self._score(X)

    def _score(self, X: np.ndarray) -> np.ndarray:
        return _squares(X - self.mean_) / self.variance_

    def _threshold(self) -> float:
        if len(self.order_):
            return np.nextafter(self.scores_[self.order_].min(), 0)
        return max(self.limit_, self.scores_.max())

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


def _limit(core: np.ndarray, rows: int) -> float:
    """A squared distance, over the total variance, that normal data of the core's shape rarely reach."""
    centred = core - core.mean(axis=0)
    scatter = centred.T @ centred / (np.abs(centred).max() ** 2 or 1.0)
    freedom = np.trace(scatter) ** 2 / (scatter**2).sum() if scatter.any() else 1.0
    return float(chdtri(freedom, _FALSE_ALARM / rows) / freedom)


def _squares(gaps: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", gaps, gaps)
