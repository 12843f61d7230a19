"""Equi-depth histograms, one per column."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cardwatch.outliers.base import Detector, fence
from cardwatch.outliers.kernels.compiler import kernel
from cardwatch.outliers.kernels.histogram import bucket_width
from cardwatch.outliers.parameters import Positive, Share

Buckets = Annotated[int, Field(ge=2, le=1000)]


class Histogram(Detector):
    """Scores a row by the widths of the equi-depth buckets that its values fall in.

    Every bucket holds as many rows, so a wide one is a sparse region. The score is the geometric mean of
    the widths over the columns: with one column, the width itself. An end bucket is measured only as far
    as the value, so that one wild row doesn't taint the others in it. Values outside the range score
    higher still.

    Does badly on odd combinations of ordinary values, as it sees one column at a time. A row alone in a
    gap shares its score with the rest of its bucket.

    Parameters
    ----------
    buckets
        How many per column. By default 40, or the square root of the number of rows if that is less.
    epsilon
        Widths count as at least this, so ties can't make them zero. By default, a column's standard
        deviation over the number of buckets.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    Goldstein and Dengel, "Histogram-based outlier score (HBOS): a fast unsupervised anomaly detection
    algorithm", KI 2012.

    Examples
    --------
    >>> Histogram(buckets=3).fit([[1], [2], [3], [4], [5], [50]]).scores_.round(1).tolist()[-1]
    45.0
    """

    def __init__(
        self,
        buckets: Buckets | None = None,
        epsilon: Positive | None = None,
        contamination: Share | None = None,
    ) -> None:
        self.buckets = buckets
        self.epsilon = epsilon
        self.contamination = contamination

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        buckets = self.buckets or min(max(math.isqrt(len(X)), 2), 40)
        self.edges_, self.epsilons_ = fit_edges(X, buckets, self.epsilon)
        return self._score(X)

    def _score(self, X: np.ndarray) -> np.ndarray:
        return mean_widths(X, self.edges_, self.epsilons_)

    def _threshold(self) -> float:
        # Evenly spread values still give widths that differ a few times over, by chance.
        median = np.sort(self.scores_)[len(self.scores_) // 2]
        return max(fence(self.scores_), median * 6 ** (1 / self.n_features_in_))


def fit_edges(X: np.ndarray, buckets: int, epsilon: float | None) -> tuple[np.ndarray, np.ndarray]:
    """Each column's bucket edges, and its least width."""
    columns = np.array(X.T, order="C")
    columns.sort()
    edges = np.ascontiguousarray(
        columns[:, np.minimum(np.arange(buckets + 1) * len(X) // buckets, len(X) - 1)]
    )
    if epsilon:
        return edges, np.full(len(columns), float(epsilon))
    columns -= columns.mean(axis=1, keepdims=True)
    deviations = np.sqrt(np.einsum("ij,ij->i", columns, columns) / len(X))
    return edges, np.where(edges[:, -1] > edges[:, 0], deviations / buckets, 1.0)


def mean_widths(X: np.ndarray, edges: np.ndarray, epsilons: np.ndarray) -> np.ndarray:
    logs = np.empty(len(X))
    _fill_log_widths(X, edges, epsilons, logs)
    return np.exp(logs / X.shape[1])


@kernel
def _fill_log_widths(X: np.ndarray, edges: np.ndarray, epsilons: np.ndarray, logs: np.ndarray) -> None:
    for row in range(len(X)):
        total, product = 0.0, 1.0
        for column in range(X.shape[1]):
            value, edge, epsilon = X[row, column], edges[column], epsilons[column]
            width = bucket_width(edge, value, epsilon)
            if edge[0] <= value < edge[1]:
                width = min(width, max(edge[1] - value, edge[2] - edge[1], epsilon))
            elif edge[-2] < value <= edge[-1]:
                width = min(width, max(value - edge[-2], edge[-2] - edge[-3], epsilon))
            product *= width
            if not 1e-100 < product < 1e100:  # one logarithm a row is usually enough
                total, product = total + math.log(product), 1.0
        logs[row] = total + math.log(product)
