"""Outliers at each level of a hierarchy of clusters."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from scipy.cluster.hierarchy import fcluster, linkage

from cardwatch.outliers.base import Detector, fence, sample_rows, spread
from cardwatch.outliers.clusters import SampleSize, is_small
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import NeighbourCount, Seed, Share

_FEWEST = 12  # rows in a cluster that is worth a level of its own
_FINER_CUTS = (0.7, 0.5, 0.35)  # the last resort, as shares of the finest radius
_COARSEST = 0.5  # a level's radius, as a share of its cluster's


@dataclass
class _Cluster:
    """One cluster, seen at the radius that splits it into sub-clusters."""

    centre: np.ndarray
    axes: np.ndarray
    radius: float
    rows: Neighbours
    shares: np.ndarray  # of each row's sub-cluster
    likely: Neighbours  # the rows of the sub-clusters that are not small
    parts: np.ndarray  # which sub-cluster each of those is in
    children: dict[int, "_Cluster"] = field(default_factory=dict)


class Hierarchy(Detector):
    """Splits the table into clusters, and those again, and judges each row inside every cluster it is in.

    Level 1 is the whole table. Each cluster is cut, by single linkage, at a radius in proportion to its own
    size; one that doesn't split is measured along its own axes. A score above 1 is an outlier. A row's score
    is its highest at any level, and `levels_` holds the first level at which it is an outlier, or 0.

    Does badly on clusters that touch or overlap, which it takes for one.

    Parameters
    ----------
    by
        "density": the distance to the k-th neighbour within the parent cluster, in radii.
        "probability": a sub-cluster with a small share of its parent is unlikely; its rows score their
        distance from the likely ones, in radii, weighted by the logarithm of that share.
    k
        Which neighbour.
    small
        The share of its parent up to which a sub-cluster is unlikely.
    depth
        The most levels.
    sample_size
        At most this many rows of a cluster are linked. All are scored.
    random_state
        Seeds the samples.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    Gower and Ross, "Minimum spanning trees and single linkage cluster analysis", Applied Statistics, 1969.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> tight, wide = rng.uniform(0, 0.1, (100, 2)), rng.uniform(20, 25, (100, 2))
    >>> Hierarchy().fit(np.vstack([tight, wide, [[1, 1], [90, 0]]])).levels_[-3:].tolist()
    [0, 2, 1]
    """

    def __init__(
        self,
        by: Literal["density", "probability"] = "density",
        k: NeighbourCount = 5,
        small: Share = 0.05,
        depth: Annotated[int, Field(ge=1, le=10)] = 4,
        sample_size: SampleSize = 1500,
        random_state: Seed | None = 0,
        contamination: Share | None = None,
    ) -> None:
        self.by = by
        self.k = k
        self.small = small
        self.depth = depth
        self.sample_size = sample_size
        self.random_state = random_state
        self.contamination = contamination

    def fit(self, X: Any, y: Any = None) -> "Hierarchy":
        above = super().fit(X, y).level_scores_ > self.threshold_
        self.levels_ = np.where(self.outliers_, above.argmax(axis=1) + 1, 0)
        return self

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        self.root_ = self._grow(X, self.depth)
        self.level_scores_ = self._descend(self.root_, X, self.depth)
        return self.level_scores_.max(axis=1)

    def _score(self, X: np.ndarray) -> np.ndarray:
        return self._descend(self.root_, X, self.depth).max(axis=1)

    def _threshold(self) -> float:
        return 1.0

    def _grow(self, X: np.ndarray, depth: int) -> _Cluster:
        sample = sample_rows(X, self.sample_size, self.random_state)
        centre = np.median(sample, axis=0)
        cluster = self._cut(sample, centre, np.eye(X.shape[1]))
        if np.ptp(cluster.parts) == 0:
            cluster = self._cut(sample, centre, _whitening(cluster.likely.points))
        if np.ptp(cluster.parts) == 0:
            finer = self._cut(sample, centre, np.eye(X.shape[1]), _FINER_CUTS)
            cluster = finer if np.ptp(finer.parts) else cluster
        parts = np.unique(cluster.parts)
        if depth > 1 and len(parts) > 1:
            gaps, nearest = cluster.likely.nearest(1, (X - centre) @ cluster.axes)
            for part in parts:
                members = (cluster.parts[nearest[:, 0]] == part) & (gaps[:, 0] <= cluster.radius)
                if members.sum() >= _FEWEST:
                    cluster.children[part] = self._grow(X[members], depth - 1)
        return cluster

    def _cut(
        self, sample: np.ndarray, centre: np.ndarray, axes: np.ndarray, finer_cuts: tuple[float, ...] = ()
    ) -> _Cluster:
        """Shrink the radius until the rows split, but not to where neighbours fall apart by chance."""
        rows = Neighbours((sample - centre) @ axes)
        finest = fence(rows.k_distance(self._k(len(sample)))) or spread(rows.points) / 10
        size = np.quantile(np.linalg.norm(rows.points, axis=1), 0.9, method="lower")
        radius, links = max(_COARSEST * size, finest), linkage(rows.points, "single")
        labels, sizes, likely = self._sub_clusters(links, radius)
        while radius > finest and np.ptp(labels[likely]) == 0:
            radius = max(radius * 0.7, finest)
            labels, sizes, likely = self._sub_clusters(links, radius)
        # The fringe of a wide cluster may bridge to a tight one. A finer cut counts if it leaves few loose.
        for finer in finer_cuts if np.ptp(labels[likely]) == 0 else ():
            tried = self._sub_clusters(links, finer * radius)
            if tried[2].mean() >= 0.9 and tried[1].max() <= 0.8 * tried[2].sum():
                labels, sizes, likely = tried
                break
        shares = sizes / len(sample)
        return _Cluster(centre, axes, radius, rows, shares, Neighbours(rows.points[likely]), labels[likely])

    def _sub_clusters(self, links: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's sub-cluster, its size, and whether it is likely."""
        labels = fcluster(links, radius, "distance")
        sizes = np.bincount(labels)[labels]
        return labels, sizes, ~is_small(sizes, self.small)

    def _descend(self, cluster: _Cluster, X: np.ndarray, depth: int) -> np.ndarray:
        """The rows' scores in this cluster and those below it: one column a level."""
        scores = np.zeros((len(X), depth))
        placed = (X - cluster.centre) @ cluster.axes
        gaps, nearest = cluster.likely.nearest(2, placed)  # the nearest may be the row itself
        if self.by == "density":
            k = self._k(len(cluster.shares)) + 1
            scores[:, 0] = cluster.rows.k_distance(k, placed) / cluster.radius
        else:
            apart, beside = cluster.rows.nearest(1, placed)
            share = np.where(apart <= cluster.radius, cluster.shares[beside], 1 / len(cluster.shares))[:, 0]
            weight = np.where(gaps[:, 0] > cluster.radius, np.log(share) / np.log(self.small), 1)
            scores[:, 0] = gaps[:, -1] / cluster.radius * np.maximum(weight, 1)
        for part, child in cluster.children.items():
            members = cluster.parts[nearest[:, 0]] == part
            if members.any():
                scores[members, 1:] = self._descend(child, X[members], depth - 1)
        return scores

    def _k(self, rows: int) -> int:
        return min(self.k, max(rows // 4, 1))


def _whitening(rows: np.ndarray) -> np.ndarray:
    """Axes along which the rows vary about equally. Few rows for their columns are trusted less."""
    centred = rows - rows.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred / len(rows))
    floor = variances.mean() * max((rows.shape[1] / len(rows)) ** 2, 1e-4)
    return axes / np.sqrt(np.maximum(variances, 0) + (floor if floor > 0 else 1.0))
