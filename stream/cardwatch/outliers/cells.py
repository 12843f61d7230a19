"""Distance-based outliers by counting in a grid."""

import math

import numpy as np

from cardwatch.outliers.db import DB
from cardwatch.outliers.kernels.tree import exact_kernel, square_between
from cardwatch.outliers.neighbours import squared_limit

# Cells are a little smaller than the paper's, so that rounding in a grid this wide can't misplace a row.
_MARGIN, _WIDEST_GRID = 1e-3, 1e11


class Cells(DB):
    """Finds the DB(p, d) outliers, clearing whole cells of a grid without measuring a distance.

    A cell's diagonal is d / 2, so all rows in it and the cells it touches are within d of its own. If they
    are too many for an outlier, the cell is cleared. Other rows are measured against nearby cells only.
    An outlier's score is exact; another row's is an upper bound below p. `distances_` counts the distances
    worked out.

    Does badly beyond about four dimensions, where cells are tiny and few are cleared.

    Parameters
    ----------
    p, d
        As for `DB`.

    References
    ----------
    Knorr and Ng, "Algorithms for mining distance-based outliers in large datasets", VLDB 1998.

    Examples
    --------
    >>> model = Cells(p=4, d=3).fit([[0.0], [0.1], [0.2], [0.3], [9.0]])
    >>> model.outliers_.tolist(), model.distances_
    ([False, False, False, False, True], 0)
    """

    def _count_farther(self, X: np.ndarray) -> np.ndarray:
        side = self.d_ / (2 * math.sqrt(X.shape[1])) * (1 - _MARGIN)
        if np.ptp(X, axis=0).max() > side * _WIDEST_GRID:
            raise ValueError(f"d={self.d_:g} is too small for a grid over these values; use nested-loop")
        places = ((X - X.min(axis=0)) / side).astype(np.int64)
        order = np.lexsort(places.T[::-1])
        places = places[order]
        starts = np.flatnonzero(np.r_[True, (places[1:] != places[:-1]).any(axis=1), True])
        cells = np.ascontiguousarray(places[starts[:-1]].T)
        reach = (self.d_ / side) ** 2 * (1 + _MARGIN)
        near = np.empty(len(X), np.int64)
        near[order], self.distances_ = _count_near(
            X[order], cells, starts, reach, squared_limit(self.d_), len(X) - self.p_
        )
        return len(X) - near


@exact_kernel
def _count_near(
    points: np.ndarray, cells: np.ndarray, starts: np.ndarray, reach: float, limit: float, most_near: int
) -> tuple[np.ndarray, int]:
    near = np.empty(len(points), np.int64)
    found, gaps = np.empty(cells.shape[1], np.int64), np.empty(cells.shape[1], np.int64)
    computed = 0
    for cell in range(cells.shape[1]):
        sure = starts[cell + 1] - starts[cell]
        if sure <= most_near:
            sure = 0
            for touching in found[: _cells_around(cells, cell, 0.0, found, gaps)]:
                sure += starts[touching + 1] - starts[touching]
        near[starts[cell] : starts[cell + 1]] = sure
        if sure > most_near:
            continue
        around = _cells_around(cells, cell, reach, found, gaps)
        for row in range(starts[cell], starts[cell + 1]):
            # The nearer cells come first, as they are likelier to clear the row.
            for inner, outer in ((0.0, reach / 4), (reach / 4, reach)):
                for place in range(around):
                    if inner < gaps[place] <= outer:
                        for other in range(starts[found[place]], starts[found[place] + 1]):
                            if near[row] > most_near:
                                break
                            near[row] += square_between(points, row, points, other) <= limit
                            computed += 1
    return near, computed


@exact_kernel
def _cells_around(cells: np.ndarray, home: int, reach: float, found: np.ndarray, gaps: np.ndarray) -> int:
    """List the occupied cells whose squared gap from `home`, in sides, is at most `reach`; return how many.

    Cells are sorted, so those that agree on their first axes form a run, which is narrowed axis by axis.
    """
    count = 0
    runs = [(0, 0, cells.shape[1], 0)]
    while runs:
        axis, start, end, gap = runs.pop()
        if axis == len(cells):
            found[count], gaps[count] = start, gap
            count += 1
            continue
        centre, steps = cells[axis, home], int(math.sqrt(reach - gap)) + 1
        start += np.searchsorted(cells[axis, start:end], centre - steps)
        while start < end and cells[axis, start] <= centre + steps:
            place = cells[axis, start]
            stop = start + np.searchsorted(cells[axis, start:end], place + 1)
            runs.append((axis + 1, start, stop, gap + max(abs(place - centre) - 1, 0) ** 2))
            start = stop
    return count
