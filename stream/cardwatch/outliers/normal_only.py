"""Learning from a few rows that are known to be normal."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from cardwatch.outliers.base import NORMAL, OUTLIER, Detector, fence, partial_labels
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import NeighbourCount, Positive, Share


class NormalOnly(Detector):
    """Spreads labels of normal rows through the dense regions they lie in, and scores by distance from those.

    In `y`, 0 marks a normal row and -1 or NaN a row without a label. A row marked 1 never counts as normal.
    The score is the mean distance to the nearest normal rows, which `normal_` marks, over the usual such
    distance in their region. A dense region without a label is not normal, however large.

    Does badly when a kind of normal row has no label, or when outliers touch a normal region.

    Parameters
    ----------
    k
        A row is dense if it has k neighbours within the radius. Dense neighbours share a region.
    radius
        By default, one and a half times what most rows, and most labelled ones, need.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    Ester, Kriegel, Sander and Xu, "A density-based algorithm for discovering clusters in large spatial
    databases with noise", KDD 1996.

    Examples
    --------
    >>> rows = np.r_[np.arange(30), 100 + np.arange(20)].reshape(-1, 1)
    >>> model = NormalOnly().fit(rows, [0] + [-1] * 49)
    >>> int(model.outliers_[:30].sum()), int(model.outliers_[30:].sum())
    (0, 20)
    """

    def __init__(
        self, k: NeighbourCount = 10, radius: Positive | None = None, contamination: Share | None = None
    ) -> None:
        self.k = k
        self.radius = radius
        self.contamination = contamination

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        labels = partial_labels(y, len(X), needed=NORMAL)
        # Identical rows would use up each other's neighbours, and cut a region into pieces.
        places, place_of = np.unique(X, axis=0, return_inverse=True)
        seeds, barred = np.zeros((2, len(places)), bool)
        seeds[place_of[labels == NORMAL]] = barred[place_of[labels == OUTLIER]] = True
        if len(places) > 1:
            regions, radius = self._regions(places, seeds, barred)
        else:
            regions, radius = np.zeros(1, np.int64), 1.0
        normal = np.isin(regions, regions[seeds])
        self.normal_ = normal[place_of]
        self.neighbours_ = Neighbours(places[normal])
        distances, regions = self._distances(places[normal])[0], regions[normal]
        self.spacings_ = np.full(len(regions), radius)
        for region in np.flatnonzero(np.bincount(regions) > self.k):
            self.spacings_[regions == region] = np.quantile(distances[regions == region], 0.9)
        return self._score(X)

    def _regions(self, places: np.ndarray, seeds: np.ndarray, barred: np.ndarray) -> tuple[np.ndarray, float]:
        distances, neighbours = Neighbours(places).nearest(min(self.k, max(len(places) // 5, 1)))
        reach = distances[:, -1]
        radius = self.radius or 1.5 * max(np.quantile(reach, 0.7), np.quantile(reach[seeds], 0.75))
        dense = (reach <= radius) & ~barred
        # A labelled row at the edge of a region still belongs to it.
        linked = (dense | seeds)[:, None] & dense[neighbours] & (distances <= 2 * radius)
        # A sparse row may point into a much denser cluster; that doesn't make them one region.
        linked &= distances <= 3 * reach[neighbours]
        starts = np.nonzero(linked)[0]
        graph = coo_array((np.ones(len(starts), bool), (starts, neighbours[linked])), (len(places),) * 2)
        return connected_components(graph, directed=False)[1], float(radius)

    def _distances(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, neighbours = self.neighbours_.nearest(max(self.k // 2, 2), X)
        return distances.mean(axis=1), neighbours[:, 0]

    def _score(self, X: np.ndarray) -> np.ndarray:
        distances, nearest = self._distances(X)
        return distances / self.spacings_[nearest]

    def _threshold(self) -> float:
        # The normal rows are the dense ones; their region's fringe lies a little farther out.
        inside = self.scores_[self.normal_]
        return max(2 * fence(inside), inside.max())
