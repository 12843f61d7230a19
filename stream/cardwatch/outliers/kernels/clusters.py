"""Kernels of the cluster method. Both scan columns, so that their loops vectorise."""

import numpy as np
from numba import njit

from cardwatch.outliers.kernels.tree import add_squares

_kernel = njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"})
_BLOCK = 128  # rows whose columns stay in the fastest cache


@_kernel
def grow_clusters(rows: np.ndarray, dense: np.ndarray, radius: float) -> np.ndarray:
    """DBSCAN, given the dense rows: each row's cluster, named by its first dense row. Noise names itself.

    Only unclaimed rows are scanned, and a cluster claims most of its rows in its first few scans.
    """
    labels, free, columns = np.arange(len(rows)), np.arange(len(rows)), rows.T.copy()
    queue, claimed = np.empty(len(rows) + 1, np.int64), np.zeros(len(rows), np.bool_)
    squares, count = np.empty(len(rows)), len(rows)
    for seed in range(len(rows)):
        queue[0], head, tail = seed, 0, int(dense[seed] and not claimed[seed])
        while head < tail:
            squares[:count] = 0.0
            add_squares(columns, count, rows[queue[head]], squares)
            head += 1
            for slot in range(count - 1, -1, -1):
                if squares[slot] <= radius * radius:
                    row, count = free[slot], count - 1
                    labels[row], claimed[row], queue[tail] = seed, True, row
                    tail += dense[row]
                    free[slot] = free[count]
                    for axis in range(len(columns)):
                        columns[axis, slot] = columns[axis, count]
    return labels


@_kernel
def patch_distances(rows: np.ndarray, centres: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each row's root mean square distance to the members of its nearest patch."""
    least = np.full(len(rows), np.inf)
    columns, squares = np.empty((rows.shape[1], _BLOCK)), np.empty(_BLOCK)
    for start in range(0, len(rows), _BLOCK):
        block, best = rows[start : start + _BLOCK], least[start : start + _BLOCK]
        for slot in range(len(block)):
            for axis in range(rows.shape[1]):
                columns[axis, slot] = block[slot, axis]
        for patch in range(len(centres)):
            variance = variances[patch]
            for slot in range(len(block)):
                squares[slot] = variance
            add_squares(columns, len(block), centres[patch], squares)
            for slot in range(len(block)):
                best[slot] = min(best[slot], squares[slot])
    return np.sqrt(least)
