"""A k-d tree whose leaves are scanned with vector instructions.

The tree is complete: node i has children 2i + 1 and 2i + 2. A leaf holds one row per dimension and one
column per point, padded with infinity. Squares are summed in column order, without fast math, so that a
distance on the edge of a radius falls on the same side as in a plain loop.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

exact_kernel = njit(cache=True, nogil=True, error_model="numpy")
_MAX_DEPTH = 64
_ONE = np.uint64(1)  # unsigned indexes spare the check for negative ones
_LEADING = 12  # axes that bound a distance well, as wide tables come turned to their principal axes


class Tree(NamedTuple):
    lows: np.ndarray  # each node's bounding box
    highs: np.ndarray
    spans: np.ndarray  # each node's start and end in `order`
    leaves: np.ndarray
    order: np.ndarray  # row numbers, leaf by leaf


@exact_kernel
def fill_tree(points: np.ndarray, tree: Tree) -> None:
    """Split each node at the median of its widest dimension."""
    lows, highs, spans, leaves, order = tree
    first_leaf = len(leaves) - 1
    spans[0, 0], spans[0, 1] = 0, len(points)
    keys = np.empty(len(points))
    for node in range(len(spans)):
        start, end = spans[node, 0], spans[node, 1]
        widest = 0
        for position in range(start, end):
            row = order[position]
            for axis in range(points.shape[1]):
                lows[node, axis] = min(lows[node, axis], points[row, axis])
                highs[node, axis] = max(highs[node, axis], points[row, axis])
        for axis in range(points.shape[1]):
            if highs[node, axis] - lows[node, axis] > highs[node, widest] - lows[node, widest]:
                widest = axis
        if node >= first_leaf:
            for position in range(start, end):
                for axis in range(points.shape[1]):
                    leaves[node - first_leaf, axis, position - start] = points[order[position], axis]
            continue
        for position in range(start, end):
            keys[position] = points[order[position], widest]
        middle = (start + end) // 2
        _select(keys, order, start, end - 1, middle)
        spans[2 * node + 1, 0], spans[2 * node + 1, 1] = start, middle
        spans[2 * node + 2, 0], spans[2 * node + 2, 1] = middle, end


@exact_kernel
def _select(keys: np.ndarray, order: np.ndarray, low: int, high: int, rank: int) -> None:
    """Hoare's selection: leave smaller keys before `rank` and larger ones after it."""
    while low < high:
        pivot = keys[low + (low * 31 + high * 2654435761) // 7 % (high - low + 1)]
        left, right = low, high
        while left <= right:
            while keys[left] < pivot:
                left += 1
            while keys[right] > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                order[left], order[right] = order[right], order[left]
                left += 1
                right -= 1
        if right < rank:
            low = left
        if rank < left:
            high = right


@njit(inline="always", fastmath={"reassoc", "nnan", "nsz"})
def _child_gaps(lows: np.ndarray, highs: np.ndarray, node: int, point: np.ndarray) -> tuple[float, float]:
    """Lower bounds of the squared distances to the node's two children."""
    first, second = np.uint64(2 * node + 1), np.uint64(2 * node + 2)
    left = right = 0.0
    for axis in range(min(len(point), _LEADING)):
        value = point[axis]
        left += (value - min(max(value, lows[first, axis]), highs[first, axis])) ** 2
        right += (value - min(max(value, lows[second, axis]), highs[second, axis])) ** 2
    return left, right


@njit(inline="always")
def add_squares(columns: np.ndarray, count: int, point: np.ndarray, squares: np.ndarray) -> None:
    """Add the squared distances from `point` to the first `count` points, which are held one to a column."""
    whole = len(point) // 3 * 3
    for axis in range(0, whole, 3):  # three axes a pass, as loading and storing the sums is most of the cost
        x, y, z = point[axis], point[axis + 1], point[axis + 2]
        for slot in range(count):
            a, b, c = columns[axis, slot] - x, columns[axis + 1, slot] - y, columns[axis + 2, slot] - z
            squares[slot] = squares[slot] + a * a + b * b + c * c
    for axis in range(whole, len(point)):
        x = point[axis]
        for slot in range(count):
            a = columns[axis, slot] - x
            squares[slot] += a * a


@njit(inline="always")
def _any_within(leaf: np.ndarray, point: np.ndarray, limit: float, squares: np.ndarray) -> bool:
    """Is any point of the leaf under the limit? If so, `squares` holds all their squared distances."""
    for slot in range(len(squares)):
        squares[slot] = 0.0
    for axis in range(0, len(point), _LEADING):
        add_squares(leaf[axis:], len(squares), point[axis : axis + _LEADING], squares)
        closer = 0
        for slot in range(len(squares)):
            closer += squares[slot] < limit
        if not closer:
            return False
    return True


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nnan", "nsz"})
def fill_nearest(tree: Tree, queries: np.ndarray, own: bool, best: np.ndarray, found: np.ndarray) -> None:
    """Write each query's nearest rows and their squared distances. `best` starts at infinity.

    With `own`, the queries are the tree's points, and none is its own neighbour.
    """
    lows, highs, spans, leaves, order = tree
    first_leaf, last = len(leaves) - 1, best.shape[1] - 1
    squares, closer = np.empty(leaves.shape[2]), np.empty(leaves.shape[2] + 1, np.uint64)
    nodes, gaps = np.empty(_MAX_DEPTH, np.int64), np.empty(_MAX_DEPTH)
    for turn in range(len(queries)):
        row = order[turn] if own else turn  # neighbours in turn keep the cache warm
        point, kept, names = queries[row], best[row], found[row]
        nodes[0], gaps[0], pending, worst = 0, 0.0, 1, kept[last]
        while pending:
            pending -= 1
            node = nodes[pending]
            if gaps[pending] >= worst:
                continue
            if node < first_leaf:
                left, right = _child_gaps(lows, highs, node, point)
                nearer = right < left
                nodes[pending], gaps[pending] = 2 * node + 2 - nearer, max(left, right)
                nodes[pending + 1], gaps[pending + 1] = 2 * node + 1 + nearer, min(left, right)
                pending += 2
                continue
            if not _any_within(leaves[node - first_leaf], point, worst, squares):
                continue
            start, count = spans[node, 0], np.uint64(0)
            for slot in range(len(squares)):  # gathered without a branch, which would be mispredicted
                closer[count] = slot
                count += np.uint64(squares[slot] < worst)
            for index in range(count):
                square, position = squares[closer[index]], start + np.int64(closer[index])
                if square < worst and not (own and position == turn):
                    rank = np.uint64(last)
                    while rank and kept[rank - _ONE] > square:
                        kept[rank], names[rank] = kept[rank - _ONE], names[rank - _ONE]
                        rank -= _ONE
                    kept[rank], names[rank] = square, order[position]
                    worst = kept[last]


@exact_kernel
def fill_counts(tree: Tree, queries: np.ndarray, limit: float, counts: np.ndarray) -> None:
    """Count the points whose squared distance from each query is at most `limit`."""
    lows, highs, spans, leaves, _ = tree
    first_leaf = len(leaves) - 1
    squares = np.empty(leaves.shape[2])
    nodes = np.empty(_MAX_DEPTH, np.int64)
    for row in range(len(queries)):
        nodes[0], pending, count = 0, 1, 0
        while pending:
            pending -= 1
            node = nodes[pending]
            nearest = farthest = 0.0
            for axis in range(queries.shape[1]):
                below, above = lows[node, axis] - queries[row, axis], queries[row, axis] - highs[node, axis]
                nearest += max(below, above, 0.0) ** 2
                farthest += min(below, above) ** 2
            if nearest > limit:
                continue
            if farthest <= limit:
                count += spans[node, 1] - spans[node, 0]
            elif node < first_leaf:
                nodes[pending], nodes[pending + 1] = 2 * node + 1, 2 * node + 2
                pending += 2
            else:
                squares[:] = 0.0
                add_squares(leaves[node - first_leaf], len(squares), queries[row], squares)
                for slot in range(len(squares)):
                    count += squares[slot] <= limit
        counts[row] = count


@exact_kernel
def square_between(these: np.ndarray, this: int, those: np.ndarray, that: int) -> float:
    total = 0.0
    for axis in range(these.shape[1]):
        gap = these[this, axis] - those[that, axis]
        total += gap * gap
    return total


@exact_kernel
def fill_squares(queries: np.ndarray, points: np.ndarray, found: np.ndarray, squares: np.ndarray) -> None:
    for row in range(len(found)):
        for rank in range(found.shape[1]):
            squares[row, rank] = square_between(queries, row, points, found[row, rank])
