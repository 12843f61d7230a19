"""The angle-based outlier factor."""

import math
from typing import Annotated, Any

import numpy as np
from numba import njit
from pydantic import Field

from cardwatch.outliers.base import Detector, sample_rows
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import Seed, Share

_WITNESSES = 64  # rows that stand for the whole table in the plain factor
_LEAST_VARIANCE = 1e-4


class Angles(Detector):
    """Scores a row by how little the angles vary under which it sees pairs of other rows.

    From outside, all rows lie in one direction. The plain factor, the variance of the cosines over the
    whole table, has a blind spot: a lone row between clusters sees them all round, and passes for the most
    ordinary of all. The repair looks only at the k nearest rows and divides each cosine by the two
    distances, so that being surrounded from afar no longer counts. The score is the variance to the power
    -1/4, which with the repair is a distance.

    Does badly on a group of more than k outliers, and on a single column, where angles say little.

    Parameters
    ----------
    k
        The number of neighbours.
    repair
        False gives the plain factor, over a sample of 64 rows.
    random_state
        Seeds that sample.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    Kriegel, Schubert and Zimek, "Angle-based outlier detection in high-dimensional data", KDD 2008.

    Examples
    --------
    >>> turns = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    >>> ring_and_centre = np.vstack([np.c_[np.cos(turns), np.sin(turns)], [[0, 0]]])
    >>> Angles().fit(ring_and_centre).outliers_.nonzero()[0].tolist()
    [60]
    """

    def __init__(
        self,
        k: Annotated[int, Field(ge=2, le=200)] = 10,
        repair: bool = True,
        random_state: Seed | None = 0,
        contamination: Share | None = None,
    ) -> None:
        self.k = k
        self.repair = repair
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        self.neighbours_ = Neighbours(X if self.repair else sample_rows(X, _WITNESSES, self.random_state))
        if not self.repair:
            return self._score(X)
        return _angle_scores(X, self.neighbours_.points, *self.neighbours_.nearest(self.k), True)

    def _score(self, X: np.ndarray) -> np.ndarray:
        nearest = self.neighbours_.nearest(self.k if self.repair else _WITNESSES, X)
        return _angle_scores(X, self.neighbours_.points, *nearest, bool(self.repair))


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})
def _angle_scores(
    queries: np.ndarray, points: np.ndarray, distances: np.ndarray, neighbours: np.ndarray, weighted: bool
) -> np.ndarray:
    k, axes = neighbours.shape[1], queries.shape[1]
    scores, arms = np.zeros(len(queries)), np.empty((k, axes))
    for row in range(len(queries)):
        unit, count = distances[row, k - 1], 0
        for rank in range(k):
            distance = distances[row, rank]
            if distance > 1e-9 * unit:  # an identical row lies in no direction
                stretch = (unit / distance if weighted else 1.0) / distance
                for axis in range(axes):
                    arms[count, axis] = (points[neighbours[row, rank], axis] - queries[row, axis]) * stretch
                count += 1
        total = squares = 0.0
        for first in range(count):
            for second in range(first):
                cosine = 0.0
                for axis in range(axes):
                    cosine += arms[first, axis] * arms[second, axis]
                total += cosine
                squares += cosine * cosine
        pairs = count * (count - 1) / 2
        variance = max(squares / pairs - (total / pairs) ** 2, 0.0) if pairs > 1 else 1.0
        # Each identical neighbour makes the row more ordinary.
        size = (unit if weighted else 1.0) * (count / k) ** 2
        scores[row] = size / math.sqrt(math.sqrt(variance + _LEAST_VARIANCE))
    return scores
