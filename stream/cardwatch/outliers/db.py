"""Distance-based outliers, DB(p, d)."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from cardwatch.outliers.base import Detector, fence, sample_rows, spread
from cardwatch.outliers.neighbours import Neighbours, build_tree, count_within
from cardwatch.outliers.parameters import Positive

_FEW = 5


def _count_or_share(p: float) -> float:
    if p > 1 and p != int(p):
        raise ValueError("should be a whole number of rows, or a share below 1")
    return p


CountOrShare = Annotated[Positive, AfterValidator(_count_or_share)]


class DB(Detector):
    """Scores a row by the number of rows farther than d from it. An outlier has at least p.

    Does badly where densities differ, as one d serves the whole table. Exact counts take up to quadratic
    time; `NestedLoop` and `Cells` find the same outliers without them.

    Parameters
    ----------
    p
        A number of rows, or a share of them if below 1. By default, all but five.
    d
        A distance in the data's units. By default, one that is far out for the (n - p)-th neighbour.

    References
    ----------
    Knorr and Ng, "Algorithms for mining distance-based outliers in large datasets", VLDB 1998.

    Examples
    --------
    >>> points = [[2, 4], [3, 2], [1, 1], [4, 3], [1, 6], [5, 3], [4, 2]]
    >>> model = DB(p=4, d=3).fit(points)
    >>> model.scores_.tolist(), model.outliers_.nonzero()[0].tolist()
    ([2, 1, 5, 2, 5, 3, 2], [2, 4])
    """

    def __init__(self, p: CountOrShare | None = None, d: Positive | None = None) -> None:
        self.p = p
        self.d = d

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        self.points_ = X
        self.p_ = _rows_of(self.p, len(X))
        self.d_ = self.d or _far_distance(X, len(X) - self.p_)
        return self._count_farther(X)

    def _count_farther(self, X: np.ndarray) -> np.ndarray:
        return self._score(X)

    def _score(self, X: np.ndarray) -> np.ndarray:
        return len(self.points_) - count_within(build_tree(self.points_), X, self.d_)

    def _threshold(self) -> float:
        return self.p_ - 0.5


def count_outliers(
    X: Any, ps: Sequence[float | None], ds: Sequence[float | None]
) -> list[tuple[float, float, int]]:
    """(p, d, the number of DB(p, d) outliers) for each pair, to help choose them.

    >>> count_outliers([[0], [1], [2], [9]], ps=[1, 3], ds=[2])
    [(1, 2, 4), (3, 2, 1)]
    """
    models = [DB(ps[0], d).fit(X) for d in ds]
    return [
        (p or model.p_, model.d_, int((model.scores_ >= _rows_of(p, len(model.scores_))).sum()))
        for p in ps
        for model in models
    ]


def _rows_of(p: float | None, rows: int) -> int:
    if p is None:
        return rows - min(_FEW, max(rows // 4, 1))
    return max(math.ceil(round(p * rows, 9)), 1) if p < 1 else int(p)


def _far_distance(X: np.ndarray, near: int) -> float:
    # A large count of neighbours is as well judged in a thinner table.
    kept = X if near <= 50 else sample_rows(X, max(len(X) * 50 // near, 2), seed=1)
    k = max(near * len(kept) // len(X), 1)
    distances = Neighbours(kept).k_distance(k + 1, sample_rows(X, 2000, seed=0))
    return fence(distances) or spread(X)
