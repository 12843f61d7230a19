"""The local outlier factor."""

from typing import Any

import numpy as np

from cardwatch.outliers.base import Detector, fence, fitting_k, spread
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import NeighbourCount, NotNegative, Share


class LOF(Detector):
    """Scores a row by how much denser its neighbours' surroundings are than its own. About 1 is ordinary.

    Does badly on a group of more than k outliers, which is as dense as its own neighbours, and beside
    many identical rows unless `epsilon` says what difference matters.

    Parameters
    ----------
    k
        The number of neighbours.
    epsilon
        Distances count as at least this, so identical rows can't make the factor infinite. By default
        it is no more than the smallest k-distance above zero, which changes nothing on tie-free rows.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    Breunig, Kriegel, Ng and Sander, "LOF: identifying density-based local outliers", SIGMOD 2000.

    Examples
    --------
    >>> payments = [[9.99]] * 30 + [[10.49], [900.0]]
    >>> LOF(k=5, epsilon=1.0).fit(payments).scores_[-3:].round().tolist()
    [1.0, 1.0, 890.0]
    """

    def __init__(
        self, k: NeighbourCount = 20, epsilon: NotNegative | None = None, contamination: Share | None = None
    ) -> None:
        self.k = k
        self.epsilon = epsilon
        self.contamination = contamination

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        self.neighbours_, self.k_ = Neighbours(X), fitting_k(self.k, len(X))
        distances, neighbours = self.neighbours_.nearest(self.k_)
        k_distances = distances[:, -1]
        self.epsilon_ = self.epsilon or float(k_distances.min(where=k_distances > 0, initial=spread(X) / 10))
        self.k_distances_ = np.maximum(k_distances, self.epsilon_)
        self.densities_ = self._local_reachability_density(distances, neighbours)
        return self.densities_[neighbours].mean(axis=1) / self.densities_

    def _score(self, X: np.ndarray) -> np.ndarray:
        distances, neighbours = self.neighbours_.nearest(self.k_, X)
        own_density = self._local_reachability_density(distances, neighbours)
        return self.densities_[neighbours].mean(axis=1) / own_density

    def _local_reachability_density(self, distances: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
        return 1 / np.maximum(distances, self.k_distances_[neighbours]).mean(axis=1)

    def _threshold(self) -> float:
        return max(fence(self.scores_), 1.5)
