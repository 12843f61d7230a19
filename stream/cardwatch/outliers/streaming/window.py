"""Distance and density against a sliding window: three readings of one kernel."""

import numpy as np
from river.base import AnomalyDetector

from cardwatch.outliers.kernels.window import empty_window, neighbourhood
from cardwatch.outliers.parameters import NeighbourCount, Positive, check_parameters
from cardwatch.outliers.streaming.recent import Recent, Record, WindowSize


class _Window(AnomalyDetector):
    def _start(self, window_size: int, k: int) -> None:
        check_parameters(self)
        self._recent = Recent(window_size)
        self._window = empty_window(window_size, 1, k)

    def learn_one(self, x: Record) -> None:
        self._recent.append(x)

    def _measure(self, x: Record, d: float, epsilon: float) -> tuple[float, float, float]:
        query, values = self._recent.beside(x)
        count = len(self._recent) if len(query) else 0
        if count:
            if len(query) != self._window.given["query"].size:
                slots, k = self._window.work["reach"].size, self._window.work["query_nearest"].size
                self._window = empty_window(slots, len(query), k)
            points = self._window.given["points"][0]
            # The kernel works in single precision: centring keeps small gaps between large values.
            np.subtract(values, values[:, :1], out=points[:, : values.shape[1]], casting="same_kind")
            self._window.given["query"] = query - values[:, 0]
        return neighbourhood(self._window, count, float(d), float(epsilon))

    def __getstate__(self) -> dict:
        # Scratch space is no part of what was learned.
        return {
            **vars(self),
            "_window": (self._window.work["reach"].size, self._window.work["query_nearest"].size),
        }

    def __setstate__(self, state: dict) -> None:
        slots, k = state["_window"]
        vars(self).update(state, _window=empty_window(slots, 1, k))


class _Nearest(_Window):
    def __init__(self, k: NeighbourCount = 5, window_size: WindowSize = 64, epsilon: Positive = 0.01) -> None:
        self.k = k
        self.window_size = window_size
        self.epsilon = epsilon
        self._start(window_size, k)


class WindowKNN(_Nearest):
    """Scores a record by the distance to its k-th nearest neighbour among the latest records.

    Until two records are learned, the score is `epsilon`. Does badly on features of unlike scales, and
    once k outliers alike are in the window.

    Parameters
    ----------
    k
        Which neighbour.
    window_size
        How many records to keep.
    epsilon
        Distances count as at least this.

    References
    ----------
    Ramaswamy, Rastogi and Shim, "Efficient algorithms for mining outliers from large data sets",
    SIGMOD 2000.

    Examples
    --------
    >>> model = WindowKNN(k=2)
    >>> for amount in (10, 11, 12):
    ...     model.learn_one({"amount": amount})
    >>> model.score_one({"amount": 20})
    9.0
    """

    def score_one(self, x: Record) -> float:
        return self._measure(x, 1.0, self.epsilon)[0]


class WindowLOF(_Nearest):
    """Scores a record by its exact local outlier factor among the latest records. About 1 is ordinary.

    Until two records are learned, the score is 1. Does badly after a run of identical records unless
    `epsilon` is the least difference that matters.

    Parameters
    ----------
    k
        The number of neighbours.
    window_size
        How many records to keep.
    epsilon
        Distances count as at least this.

    References
    ----------
    Breunig, Kriegel, Ng and Sander, "LOF: identifying density-based local outliers", SIGMOD 2000.

    Examples
    --------
    >>> model = WindowLOF(epsilon=1.0)
    >>> for _ in range(30):
    ...     model.learn_one({"amount": 9.99})
    >>> round(model.score_one({"amount": 10.49})), round(model.score_one({"amount": 900}))
    (1, 890)
    """

    def score_one(self, x: Record) -> float:
        return self._measure(x, 1.0, self.epsilon)[2]


class WindowDB(_Window):
    """Scores a record by the share of the latest records that are farther than d from it.

    Until two records are learned, the score is 0. Does badly if d doesn't suit the data: all scores are
    then 0, or all 1. The default suits a few standardised features.

    Parameters
    ----------
    d
        A distance in the features' units.
    window_size
        How many records to keep.

    References
    ----------
    Knorr and Ng, "Algorithms for mining distance-based outliers in large datasets", VLDB 1998.

    Examples
    --------
    >>> model = WindowDB(d=5)
    >>> for amount in (10, 11, 12, 18):
    ...     model.learn_one({"amount": amount})
    >>> model.score_one({"amount": 20})
    0.75
    """

    def __init__(self, d: Positive = 3.0, window_size: WindowSize = 64) -> None:
        self.d = d
        self.window_size = window_size
        self._start(window_size, 1)

    def score_one(self, x: Record) -> float:
        return self._measure(x, self.d, 1.0)[1]
