"""Exact neighbour searches, shared by the methods."""

import math

import numpy as np
from sklearn.neighbors import NearestNeighbors

from cardwatch.outliers.kernels.tree import Tree, fill_counts, fill_nearest, fill_squares, fill_tree

_LEAF = 64
_TURN_FROM = 12  # dimensions from which a tree prunes better along the principal axes
_SCAN_FROM = 48  # dimensions from which it prunes too little to beat a matrix product


class Neighbours:
    """Finds the nearest of some points.

    >>> distances, rows = Neighbours(np.array([[0.0], [1.0], [5.0]])).nearest(1)
    >>> distances.ravel().tolist(), rows.ravel().tolist()
    ([1.0, 1.0, 4.0], [1, 0, 1])
    """

    def __init__(self, points: np.ndarray) -> None:
        self.points = _plain(points)
        self._axes = self._scan = None
        if points.shape[1] >= _TURN_FROM:
            sample = self.points[:: len(points) // 512 + 1]
            self._centre = np.median(sample, axis=0)
        if points.shape[1] >= _SCAN_FROM:
            self._scan = NearestNeighbors(algorithm="brute").fit(self.points - self._centre)
            return
        if points.shape[1] >= _TURN_FROM:
            scatter = (sample - self._centre).T @ (sample - self._centre)
            self._axes = np.linalg.eigh(-scatter)[1]  # the widest first
        self._tree = build_tree(self._turned(self.points))

    def nearest(self, k: int, queries: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The distances to the k nearest points, ascending, and their rows. k shrinks to what there is.

        Without `queries`, for the points themselves, each leaving itself out.
        """
        own = queries is None
        rows = self.points if queries is None else _plain(queries)
        k = min(k, len(self.points) - own)
        squares = np.full((len(rows), k), np.inf)
        if self._scan is not None:
            found = self._scan.kneighbors(None if own else rows - self._centre, k, return_distance=False)
        else:
            found = np.zeros((len(rows), k), np.int64)
            fill_nearest(self._tree, self._turned(rows), own, squares, found)
        if rows.shape[1] >= _TURN_FROM:  # either search rounds, and identical rows must be at 0
            fill_squares(rows, self.points, _plain(found, np.int64), squares)
        return np.sqrt(squares, out=squares), found

    def k_distance(self, k: int, queries: np.ndarray | None = None) -> np.ndarray:
        return self.nearest(k, queries)[0][:, -1].copy()

    def _turned(self, rows: np.ndarray) -> np.ndarray:
        return rows if self._axes is None else (rows - self._centre) @ self._axes


def build_tree(points: np.ndarray) -> Tree:
    rows, axes = points.shape
    leaf = _LEAF if axes < _TURN_FROM else 2 * _LEAF  # wide boxes prune little
    leaves = 2 ** max(math.ceil(math.log2(rows / leaf)), 0)
    slots = math.ceil(rows / leaves / 16) * 16
    tree = Tree(
        lows=np.full((2 * leaves - 1, axes), np.inf),
        highs=np.full((2 * leaves - 1, axes), -np.inf),
        spans=np.zeros((2 * leaves - 1, 2), np.int64),
        leaves=np.full((leaves, axes, slots), np.inf),
        order=np.arange(rows),
    )
    fill_tree(_plain(points), tree)
    return tree


def count_within(tree: Tree, queries: np.ndarray, d: float) -> np.ndarray:
    counts = np.empty(len(queries), np.int64)
    fill_counts(tree, _plain(queries), squared_limit(d), counts)
    return counts


def squared_limit(d: float) -> float:
    """The largest number whose root is at most d. Plain d * d can round a point at exactly d outside."""
    limit = min(float(d), 1e150) ** 2
    while math.sqrt(above := math.nextafter(limit, math.inf)) <= min(d, 1e150):
        limit = above
    return limit


def _plain(array: np.ndarray, dtype: type = np.float64) -> np.ndarray:
    """One memory layout for every caller, so that each kernel is compiled once."""
    return np.require(array, dtype, ["C", "W"])
