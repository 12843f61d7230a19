"""Distance-based outliers by a nested loop in random order that stops early."""

from typing import Any

import numpy as np

from cardwatch.outliers.db import DB, CountOrShare
from cardwatch.outliers.kernels.tree import exact_kernel, square_between
from cardwatch.outliers.neighbours import Neighbours, squared_limit
from cardwatch.outliers.parameters import Count, NeighbourCount, Positive, Seed


class NestedLoop(DB):
    """Finds the DB(p, d) outliers or, given `n`, the n rows farthest from their k-th neighbour.

    A row's search ends as soon as it can't be an outlier. An outlier's score is exact. Another row's is
    what was known by then: the far rows met so far, or the k-th distance so far. `distances_` counts the
    distances worked out.

    Does badly when outliers are many, since each costs a pass over the table.

    Parameters
    ----------
    p, d
        As for `DB`.
    n
        How many rows to flag, in place of p and d.
    k
        With `n`, which neighbour.
    random_state
        Seeds the order. The outliers don't depend on it, but for ties.

    References
    ----------
    Bay and Schwabacher, "Mining distance-based outliers in near linear time with randomization and a
    simple pruning rule", KDD 2003.

    Examples
    --------
    >>> NestedLoop(n=1, k=1).fit_predict([[0], [1], [2], [9]]).tolist()
    [1, 1, 1, -1]
    """

    def __init__(
        self,
        p: CountOrShare | None = None,
        d: Positive | None = None,
        n: Count | None = None,
        k: NeighbourCount = 5,
        random_state: Seed | None = 0,
    ) -> None:
        super().__init__(p, d)
        self.n = n
        self.k = k
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        if self.n is None:
            return super()._fit(X, y)
        if self.p is not None or self.d is not None:
            raise ValueError("give either n, for the top rows, or p and d, but not both")
        self.points_ = X
        order = np.random.default_rng(self.random_state).permutation(len(X))
        squares, top, self.distances_ = _top_rows(X[order], min(self.n, len(X)), min(self.k, len(X) - 1))
        self.top_ = order[top]
        return _unshuffled(np.sqrt(squares), order)

    def _count_farther(self, X: np.ndarray) -> np.ndarray:
        order = np.random.default_rng(self.random_state).permutation(len(X))
        farther, self.distances_ = _count_until_cleared(X[order], squared_limit(self.d_), len(X) - self.p_)
        return _unshuffled(farther, order)

    def _score(self, X: np.ndarray) -> np.ndarray:
        return super()._score(X) if self.n is None else Neighbours(self.points_).k_distance(self.k, X)

    def _threshold(self) -> float:
        return super()._threshold() if self.n is None else np.nextafter(self.scores_[self.top_].min(), 0)

    def _flags(self) -> np.ndarray:
        return super()._flags() if self.n is None else np.isin(np.arange(len(self.scores_)), self.top_)


def _unshuffled(values: np.ndarray, order: np.ndarray) -> np.ndarray:
    restored = np.empty_like(values)
    restored[order] = values
    return restored


@exact_kernel
def _count_until_cleared(points: np.ndarray, limit: float, most_near: int) -> tuple[np.ndarray, int]:
    farther = np.zeros(len(points), np.int64)
    computed = 0
    for row in range(len(points)):
        near = seen = 0
        while seen < len(points) and near <= most_near:
            near += square_between(points, row, points, seen) <= limit
            seen += 1
        farther[row] = seen - near
        computed += seen
    return farther, computed


@exact_kernel
def _top_rows(points: np.ndarray, n: int, k: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Drop a row once its k-th neighbour so far is no farther than the weakest of the top n."""
    squares, nearest = np.empty(len(points)), np.empty(k)
    top, top_squares = np.zeros(n, np.int64), np.full(n, -1.0)
    weakest = computed = 0
    for row in range(len(points)):
        nearest[:] = np.inf
        cutoff = top_squares[weakest]
        for other in range(len(points)):
            if other == row:
                continue
            square = square_between(points, row, points, other)
            computed += 1
            if square < nearest[k - 1]:
                rank = k - 1
                while rank > 0 and nearest[rank - 1] > square:
                    nearest[rank] = nearest[rank - 1]
                    rank -= 1
                nearest[rank] = square
                if nearest[k - 1] <= cutoff:
                    break
        squares[row] = nearest[k - 1]
        if squares[row] > cutoff:
            top[weakest], top_squares[weakest] = row, squares[row]
            weakest = int(top_squares.argmin())
    return squares, top, computed
