"""Distance and density of one point against a small window of points.

A window lives in records whose shapes fix its slots, dimensions and k. The compiler then knows every
loop's length, and works on many slots at once with no branches. Time grows with the square of the slots.
"""

from typing import Any, NamedTuple

import numpy as np

from cardwatch.outliers.kernels.compiler import helper, kernel

# An unused slot holds this in its first dimension.
EMPTY = np.float32(1e18)
# Rounding must not put the k-th neighbour outside its own neighbourhood.
_SLACK = np.float32(1.000001)
_FARTHEST = np.iinfo(np.int32).max
_F0, _F1 = np.float32(0), np.float32(1)


class Window(NamedTuple):
    """Two arrays of one record each. Only if they are apart does the compiler vectorise the loops."""

    given: np.ndarray  # the caller fills in `points`, a row for each dimension, and `query`
    work: np.ndarray


def empty_window(slots: int, dimensions: int, k: int) -> Window:
    slots += -slots % 4
    given = np.zeros(1, [("points", "f4", (dimensions, slots)), ("query", "f4", (dimensions,))])
    given["points"][0, 0] = EMPTY
    work = [
        # Each slot's least squared distances, itself included. As integers they sort alike, and faster.
        ("nearest", "i4", (k + 1, slots)),
        ("reach", "f4", (slots,)),  # each slot's k-distance
        ("squares", "f4", (slots,)),  # from the query
        ("query_nearest", "i4", (k,)),
    ]
    return Window(given, np.zeros(1, work))


@kernel
def neighbourhood(window: Window, count: int, d: float, epsilon: float) -> tuple[float, float, float]:
    """Return the query's k-th neighbour distance, the share of the window farther than d, and its exact LOF.

    `count` is the number of slots in use; k shrinks to `count - 1` in a small window. Distances are
    floored at `epsilon`, so repeated points can't make the factor infinite. With fewer than two points
    there is no density, and the result is (epsilon, 0, 1).
    """
    given, work = window.given[0], window.work[0]
    k = min(len(work.query_nearest), count - 1)
    if k < 1:
        return epsilon, 0.0, 1.0
    _find_k_distances(given, work, k, np.float32(epsilon))
    near = _measure_query(given, work, np.float32(d * d))
    limit = _square_of(work.query_nearest[k - 1])

    # Of the points tied with the k-th neighbour, only enough are taken to make k.
    tied = k
    for slot in range(len(work.squares)):
        tied -= work.squares[slot] < limit
    reach = density = 0.0
    for slot in range(len(work.squares)):
        square = work.squares[slot]
        if square <= limit and (square < limit or tied > 0):
            tied -= square == limit
            reach += max(np.sqrt(square), work.reach[slot])
            density += _density(given, work, slot, k)
    return max(float(np.sqrt(limit)), epsilon), 1 - near / count, reach * density / k**2


@helper
def _square(given: Any, first: int, second: int) -> np.float32:
    total = _F0
    for dimension in range(len(given.query)):
        gap = given.points[dimension, first] - given.points[dimension, second]
        total += gap * gap
    return total


@helper
def _bits_of(square: np.float32) -> np.int32:
    return np.float32(square).view(np.int32)


@helper
def _square_of(bits: np.int32) -> np.float32:
    return np.int32(bits).view(np.float32)


@helper
def _find_k_distances(given: Any, work: Any, k: int, epsilon: np.float32) -> None:
    ranks, slots = work.nearest.shape
    for rank in range(ranks):
        for slot in range(slots):
            work.nearest[rank, slot] = _FARTHEST
    for first in range(0, slots, 4):
        # Offer four points to every slot's nearest, as a sorting network does.
        for slot in range(slots):
            a, b = _bits_of(_square(given, slot, first)), _bits_of(_square(given, slot, first + 1))
            c, d = _bits_of(_square(given, slot, first + 2)), _bits_of(_square(given, slot, first + 3))
            for rank in range(ranks):
                kept = work.nearest[rank, slot]
                kept, a = min(kept, a), max(kept, a)
                kept, b = min(kept, b), max(kept, b)
                kept, c = min(kept, c), max(kept, c)
                kept, d = min(kept, d), max(kept, d)
                work.nearest[rank, slot] = kept
    for slot in range(slots):
        work.reach[slot] = max(np.sqrt(_square_of(work.nearest[k, slot])), epsilon)


@helper
def _measure_query(given: Any, work: Any, within: np.float32) -> int:
    """Find the query's least squared distances. Returns how many are at most `within`."""
    near = 0
    for slot in range(len(work.squares)):
        total = _F0
        for dimension in range(len(given.query)):
            gap = given.points[dimension, slot] - given.query[dimension]
            total += gap * gap
        work.squares[slot] = total
        near += int(total <= within)
    for rank in range(len(work.query_nearest)):
        work.query_nearest[rank] = _FARTHEST
    for slot in range(len(work.squares)):
        square = _bits_of(work.squares[slot])
        for rank in range(len(work.query_nearest)):
            kept = work.query_nearest[rank]
            work.query_nearest[rank], square = min(kept, square), max(kept, square)
    return near


@helper
def _density(given: Any, work: Any, point: int, k: int) -> float:
    """The local reachability density: one over the mean reachability distance to the point's neighbours."""
    limit = _square_of(work.nearest[k, point]) * _SLACK
    total = neighbours = _F0
    for slot in range(len(work.squares)):
        square = _square(given, slot, point)
        inside = _F1 if (square <= limit) & (slot != point) else _F0
        total += inside * max(np.sqrt(square), work.reach[slot])
        neighbours += inside
    return float(neighbours / total)
