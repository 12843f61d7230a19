"""Small or distant clusters."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from sklearn.cluster import DBSCAN, Birch

from cardwatch.outliers.base import Detector, fence, sample_rows, spread
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import NeighbourCount, Positive, Seed, Share

SampleSize = Annotated[int, Field(ge=20, le=20_000)]
_NEIGHBOURS = 32
_DISTANT = 5  # spreads of the main clusters


class Clusters(Detector):
    """Clusters the rows, sets aside small and distant clusters, and scores by the distance to the rest.

    A cluster is minor if it has under a quarter of the rows of the typical row's cluster. A minor cluster
    is set aside if it is small, or lies five times the main clusters' spread away from them. The score is
    the mean distance to the nearest rows of those that remain, as many as an eighth of a typical cluster.

    Does badly where one radius doesn't suit all clusters: a sparse one falls apart and is flagged.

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
        At most this many rows are clustered. All are scored.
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
        sample_size: SampleSize = 1024,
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
        sample = sample_rows(X, self.sample_size, self.random_state)
        k_distances = Neighbours(sample).k_distance(min(self.min_samples, max(len(sample) // 4, 1)))
        usual = 1.5 * np.quantile(k_distances, 0.75, method="lower")
        self.radius_ = self.radius or float(usual) or spread(sample) / 10
        labels = self._cluster(sample)
        sizes = np.bincount(labels)[labels]
        ordinary = sample[self._in_ordinary_cluster(sample, labels, sizes)]
        # Thinned, so that a few neighbours reach over an eighth of the typical cluster.
        thinning = min(8 * _NEIGHBOURS / np.median(sizes), 1)
        self.k_ = int(np.clip(np.median(sizes) // 8, 2, _NEIGHBOURS))
        self.neighbours_ = Neighbours(
            sample_rows(ordinary, round(len(ordinary) * thinning), self.random_state)
        )
        return self._score(X)

    def _score(self, X: np.ndarray) -> np.ndarray:
        return self.neighbours_.nearest(self.k_, X)[0].mean(axis=1)

    def _threshold(self) -> float:
        return max(fence(self.scores_), self.radius_)

    def _cluster(self, rows: np.ndarray) -> np.ndarray:
        """A cluster number for each row. Noise is clusters of one."""
        rows = (rows - np.median(rows, axis=0)) / self.radius_
        if self.algorithm == "birch":
            birch = Birch(threshold=0.5, n_clusters=None).fit(rows)
            return DBSCAN(eps=1.75, min_samples=1).fit_predict(birch.subcluster_centers_)[birch.labels_]
        labels = DBSCAN(eps=1 + 1e-6, min_samples=self.min_samples, algorithm="brute").fit_predict(rows)
        return np.where(labels < 0, len(rows) + np.arange(len(rows)), labels)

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
