"""Distance to the k-th nearest neighbour."""

from typing import Any

import numpy as np

from cardwatch.outliers.base import Detector, fitting_k
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import NeighbourCount, NotNegative, Share


class KNN(Detector):
    """Scores a row by the distance to its k-th nearest neighbour.

    Does badly where densities differ: it flags the edge of a sparse cluster before a row that is odd
    only beside a dense one. More than k outliers together hide each other.

    Parameters
    ----------
    k
        Which neighbour. It shrinks in a table with fewer other rows.
    epsilon
        Distances count as at least this.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    Ramaswamy, Rastogi and Shim, "Efficient algorithms for mining outliers from large data sets",
    SIGMOD 2000.

    Examples
    --------
    >>> KNN(k=1).fit([[0], [1], [2], [9]]).scores_.tolist()
    [1.0, 1.0, 1.0, 7.0]
    """

    def __init__(
        self, k: NeighbourCount = 5, epsilon: NotNegative = 0.0, contamination: Share | None = None
    ) -> None:
        self.k = k
        self.epsilon = epsilon
        self.contamination = contamination

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        self.neighbours_, self.k_ = Neighbours(X), fitting_k(self.k, len(X))
        return np.maximum(self.neighbours_.k_distance(self.k_), self.epsilon)

    def _score(self, X: np.ndarray) -> np.ndarray:
        return np.maximum(self.neighbours_.k_distance(self.k_, X), self.epsilon)
