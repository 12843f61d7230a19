"""Distance and density of one point against a small window of points.

A window is a float32 array with one row per dimension and one column per slot. An unused slot holds
`EMPTY` in its first dimension, so every loop has the same length and vectorises.
"""

from typing import NamedTuple

import numpy as np

from cardwatch.outliers.kernels.compiler import helper, kernel

EMPTY = np.float32(1e18)
_HALF = np.uint64(32)
_SLOT = np.uint64(0xFFFFFFFF)
_LAST = np.uint64(0xFFFFFFFFFFFFFFFF)


class Workspace(NamedTuple):
    """Scratch arrays for `neighbourhood`. Their shapes fix the number of slots, and k."""

    squares: np.ndarray
    keys: np.ndarray
    neighbours: np.ndarray  # of each slot, then of the query; -1 until worked out
    distances: np.ndarray


def workspace(slots: int, k: int) -> Workspace:
    return Workspace(
        np.empty(slots, np.float32),
        np.empty(slots, np.uint64),
        np.empty((slots + 1, k), np.int32),
        np.empty((slots + 1, k), np.float32),
    )


@kernel
def neighbourhood(
    window: np.ndarray, count: int, query: np.ndarray, d: float, epsilon: float, work: Workspace
) -> tuple[float, float, float]:
    """Return the k-th neighbour distance, the share of the window farther than d, and the exact LOF.

    `count` is the number of slots in use; k shrinks to `count - 1` in a small window. Distances are
    floored at `epsilon`, so repeated points can't make the factor infinite. With fewer than two points
    there is no density, and the result is (epsilon, 0, 1).
    """
    slots = window.shape[1]
    k = min(work.neighbours.shape[1], count - 1)
    if k < 1:
        return epsilon, 0.0, 1.0
    for slot in range(slots):
        work.neighbours[slot, 0] = -1
        work.squares[slot] = 0
    for dimension in range(window.shape[0]):
        _add_squares(window, dimension, query[dimension], work.squares)
    near, limit = 0, np.float32(d * d)
    for slot in range(slots):
        near += work.squares[slot] <= limit
    _keep_nearest(slots, k, epsilon, work)

    neighbour_density = 0.0
    for rank in range(k):
        neighbour_density += 1 / _mean_reach(window, np.int64(work.neighbours[slots, rank]), k, epsilon, work)
    factor = neighbour_density / k * _mean_reach(window, slots, k, epsilon, work)
    return float(work.distances[slots, k - 1]), 1 - near / count, factor


@helper
def _mean_reach(window: np.ndarray, point: int, k: int, epsilon: float, work: Workspace) -> float:
    """The mean reachability distance from a point to its neighbours: one over its local density."""
    if work.neighbours[point, 0] < 0:
        _find_neighbours(window, point, k, epsilon, work)
    total = 0.0
    for rank in range(k):
        other = np.int64(work.neighbours[point, rank])
        if work.neighbours[other, 0] < 0:
            _find_neighbours(window, other, k, epsilon, work)
        total += max(work.distances[point, rank], work.distances[other, k - 1])
    return total / k


@helper
def _find_neighbours(window: np.ndarray, point: int, k: int, epsilon: float, work: Workspace) -> None:
    """Only the points that the query's factor depends on get here: about a quarter of the window."""
    for slot in range(len(work.squares)):
        work.squares[slot] = 0
    for dimension in range(window.shape[0]):
        _add_squares(window, dimension, window[dimension, point], work.squares)
    work.squares[point] = np.inf
    _keep_nearest(point, k, epsilon, work)


@helper
def _add_squares(window: np.ndarray, dimension: int, value: float, squares: np.ndarray) -> None:
    for slot in range(len(squares)):
        gap = window[dimension, slot] - value
        squares[slot] += gap * gap


@helper
def _keep_nearest(point: int, k: int, epsilon: float, work: Workspace) -> None:
    """Select without branches: a key sorts as its distance does, and carries its slot."""
    keys = work.keys
    for slot in range(len(keys)):
        keys[slot] = (np.uint64(np.float32(work.squares[slot]).view(np.uint32)) << _HALF) | np.uint64(slot)
    floor = np.uint64(0)
    for rank in range(k):
        least = _LAST
        for slot in range(len(keys)):
            least = min(least, keys[slot] - floor)  # keys already taken wrap round to huge values
        nearest = (floor + least) & _SLOT
        floor += least + np.uint64(1)
        work.neighbours[point, rank] = nearest
        work.distances[point, rank] = max(np.sqrt(work.squares[nearest]), epsilon)
