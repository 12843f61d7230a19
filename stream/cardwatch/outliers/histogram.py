"""Equi-depth histograms, one per column."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cardwatch.outliers.base import Detector, fence
from cardwatch.outliers.kernels.compiler import helper, kernel
from cardwatch.outliers.kernels.histogram import bucket_width
from cardwatch.outliers.parameters import Positive, Share

Buckets = Annotated[int, Field(ge=2, le=1000)]
_SORTED = 2**16  # values sorted at a time: a copy of the whole table costs more than sorting it
_BLOCK = 256  # rows that are placed in buckets together, with vector instructions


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
    step = max(_SORTED // len(X), 1)
    if X.shape[1] > step:
        parts = [fit_edges(X[:, at : at + step], buckets, epsilon) for at in range(0, X.shape[1], step)]
        return np.concatenate([edges for edges, _ in parts]), np.concatenate([least for _, least in parts])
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
    logs, products = np.zeros(len(X)), np.ones(len(X))
    known = np.zeros((*edges.shape, 2))
    _fill_known_widths(edges, epsilons, known)
    _multiply_widths(X, edges, epsilons, known, np.empty(_BLOCK), np.empty(_BLOCK, np.uint64), products, logs)
    logs += np.log(products, out=products)
    logs /= X.shape[1]
    return np.exp(logs, out=logs)


@helper
def _width(edge: np.ndarray, value: float, epsilon: float) -> float:
    width = bucket_width(edge, value, epsilon)
    if edge[0] <= value < edge[1]:
        return min(width, max(edge[1] - value, edge[2] - edge[1], epsilon))
    if edge[-2] < value <= edge[-1]:
        return min(width, max(value - edge[-2], edge[-2] - edge[-3], epsilon))
    return width


@kernel
def _fill_known_widths(edges: np.ndarray, epsilons: np.ndarray, known: np.ndarray) -> None:
    """The widths just below each edge and on it. Those that depend on the value stay zero."""
    for column in range(len(edges)):
        for edge in range(edges.shape[1]):
            known[column, edge, 1] = _width(edges[column], edges[column, edge], epsilons[column])
            if 1 < edge < edges.shape[1] - 1:
                known[column, edge, 0] = max(edges[column, edge] - edges[column, edge - 1], epsilons[column])


@kernel
def _multiply_widths(
    X: np.ndarray,
    edges: np.ndarray,
    epsilons: np.ndarray,
    known: np.ndarray,
    values: np.ndarray,
    above: np.ndarray,
    products: np.ndarray,
    logs: np.ndarray,
) -> None:
    """Multiply each row's widths into `products`, moving what would overflow into `logs`.

    `values` and `above` are room for a block's values, and for the number of the edge that reaches each.
    """
    for start in range(0, len(X), _BLOCK):
        block, product = X[start : start + _BLOCK], products[start : start + _BLOCK]
        for column in range(len(edges)):
            own = edges[column]
            for row in range(len(block)):
                values[row], above[row] = block[row, column], 0
            for edge in range(len(own) - 1):
                bound = own[edge]
                for row in range(len(block)):
                    above[row] += np.uint64(bound < values[row])
            for row in range(len(block)):
                width = known[column, above[row], np.uint64(own[above[row]] == values[row])]
                product[row] *= width or _width(own, values[row], epsilons[column])
                if not 1e-100 < product[row] < 1e100:
                    logs[start + row] += math.log(product[row])
                    product[row] = 1.0
