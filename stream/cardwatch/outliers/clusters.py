"""Small or distant clusters."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from sklearn.cluster import Birch

from cardwatch.outliers.base import Detector, fence, sample_rows, spread
from cardwatch.outliers.kernels.clusters import grow_clusters, patch_distances
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import NeighbourCount, Positive, Seed, Share

SampleSize = Annotated[int, Field(ge=20, le=20_000)]
_PATCH = 32  # rows at most
_OVERLAP = 8  # patches that hold a row, on average
_DISTANT = 5  # spreads of the main clusters


class Clusters(Detector):
    """Clusters the rows, sets aside small and distant clusters, and scores by the distance to the rest.

    A cluster is minor if it has under a quarter of the rows of the typical row's cluster. A minor cluster
    is set aside if it is small, or lies five times the main clusters' spread away from them. The rest are
    covered with overlapping patches of neighbouring rows, each an eighth of a typical cluster. The score is
    the root mean square distance to the rows of the nearest patch.

    Does badly where one radius doesn't suit all clusters: a sparse one falls apart and is flagged.
    Many dozens of clusters need a larger `sample_size`.

    Parameters
    ----------
    algorithm
        "dbscan", or "birch", whose sub-clusters are joined where they touch.
    radius
        Rows this close belong together. By default, half as far again as three rows in four
        need to reach `min_samples` others.
    min_samples
        The neighbours that make a row dense, for DBSCAN.
    small
        The share of the rows up to which a minor cluster is small. Ten rows are always small.
    sample_size
        At most this many rows are clustered: by default a quarter, from 400 to 1,024. All are scored.
    random_state
        Seeds the sample.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    He, Xu and Deng, "Discovering cluster-based local outliers", Pattern Recognition Letters, 2003.

    Examples
    --------
    >>> rows = np.random.default_rng(0).uniform(size=(105, 2))
    >>> rows[100:] = 9 + rows[100:] / 100
    >>> Clusters().fit(rows).outliers_.nonzero()[0].tolist()
    [100, 101, 102, 103, 104]
    """

    def __init__(
        self,
        algorithm: Literal["dbscan", "birch"] = "dbscan",
        radius: Positive | None = None,
        min_samples: NeighbourCount = 5,
        small: Share = 0.05,
        sample_size: SampleSize | None = None,
        random_state: Seed | None = 0,
        contamination: Share | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.radius = radius
        self.min_samples = min_samples
        self.small = small
        self.sample_size = sample_size
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        sample = sample_rows(X, self.sample_size or min(max(len(X) // 4, 400), 1024), self.random_state)
        distances = Neighbours(sample).nearest(self.min_samples)[0]
        k_distances = np.sort(distances[:, min(self.min_samples, max(len(sample) // 4, 1)) - 1])
        usual = 1.5 * k_distances[(len(sample) - 1) * 3 // 4]
        self.radius_ = self.radius or float(usual) or spread(sample) / 10
        labels = self._cluster(sample, distances)
        sizes = np.bincount(labels)[labels]
        ordinary = self._in_ordinary_cluster(sample, labels, sizes)
        self._cover(sample[ordinary], labels[ordinary], float(np.median(sizes)))
        return self._score(X)

    def _cover(self, rows: np.ndarray, labels: np.ndarray, typical: float) -> None:
        # Taken cluster by cluster, so that every cluster gets its share of the patches.
        order = np.random.default_rng(self.random_state).permutation(len(rows))
        rows = rows[order[np.argsort(labels[order], kind="stable")]]
        # Thinned, so that a few neighbours reach over an eighth of the typical cluster.
        rows = rows[np.arange(0, len(rows) - 0.5, max(typical / 8 / _PATCH, 1)).astype(int)]
        size = int(min(max(typical // 8, 2), _PATCH))
        patches = rows[Neighbours(rows).nearest(size, rows[:: max(size // _OVERLAP, 1)])[1]]
        gaps = patches - patches[:, :1]
        shifts = gaps.mean(axis=1)
        gaps -= shifts[:, None]
        self.centres_ = patches[:, 0] + shifts
        self.variances_ = np.einsum("ijk,ijk->i", gaps, gaps) / gaps.shape[1]

    def _score(self, X: np.ndarray) -> np.ndarray:
        return patch_distances(X, self.centres_, self.variances_)

    def _threshold(self) -> float:
        return max(fence(self.scores_), self.radius_)

    def _cluster(self, rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """A cluster number for each row, given the distances to its neighbours. Noise is clusters of one."""
        if self.algorithm == "birch":
            rows = (rows - np.median(rows, axis=0)) / self.radius_
            birch = Birch(threshold=0.5, n_clusters=None).fit(rows)
            centres = birch.subcluster_centers_
            return grow_clusters(centres, np.ones(len(centres), bool), 1.75)[birch.labels_]
        reach = self.radius_ * (1 + 1e-6)
        return grow_clusters(rows, (distances <= reach).sum(axis=1) + 1 >= self.min_samples, reach)

    def _in_ordinary_cluster(self, rows: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        main, ordinary = ~is_minor(sizes), ~is_small(sizes, self.small)
        for label in np.unique(labels[ordinary & ~main]):
            gap = Neighbours(rows[main]).k_distance(1, rows[labels == label]).min()
            ordinary[labels == label] = gap <= _DISTANT * spread(rows[main])
        return ordinary


def is_minor(sizes: np.ndarray) -> np.ndarray:
    """For each row, given the size of its cluster: is that far smaller than the typical row's?"""
    return sizes < np.median(sizes) / 4


def is_small(sizes: np.ndarray, share: float) -> np.ndarray:
    return is_minor(sizes) & (sizes <= max(share * len(sizes), 10))
