"""Equi-depth histograms of a sliding window."""

import math

from river.base import AnomalyDetector

from cardwatch.outliers.histogram import Buckets, fit_edges, mean_widths
from cardwatch.outliers.parameters import Positive, check_parameters
from cardwatch.outliers.streaming.recent import Recent, Record, WindowSize


class WindowHistogram(AnomalyDetector):
    """Scores a record as `Histogram` would, fitted on the latest records.

    Until two records are learned, the score is 0. Does badly on odd combinations of ordinary values.

    Parameters
    ----------
    buckets
        The most buckets per feature. There are never more than the square root of the records held.
    window_size
        How many records to keep.
    epsilon
        Widths count as at least this. By default, a feature's standard deviation over the buckets.

    References
    ----------
    Goldstein and Dengel, "Histogram-based outlier score (HBOS): a fast unsupervised anomaly detection
    algorithm", KI 2012.

    Examples
    --------
    >>> model = WindowHistogram()
    >>> for amount in range(100):
    ...     model.learn_one({"amount": amount})
    >>> round(model.score_one({"amount": 55})), round(model.score_one({"amount": 199}))
    (10, 110)
    """

    def __init__(
        self, buckets: Buckets = 16, window_size: WindowSize = 256, epsilon: Positive | None = None
    ) -> None:
        self.buckets = buckets
        self.window_size = window_size
        self.epsilon = epsilon
        check_parameters(self)
        self._recent = Recent(window_size)

    def learn_one(self, x: Record) -> None:
        self._recent.append(x)

    def score_one(self, x: Record) -> float:
        query, values = self._recent.beside(x)
        if len(self._recent) < 2 or not len(query):
            return 0.0
        buckets = min(max(math.isqrt(len(self._recent)), 2), self.buckets)
        return float(mean_widths(query[None], *fit_edges(values.T, buckets, self.epsilon))[0])
