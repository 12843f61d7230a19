"""Values that are new to a stream, weighted by how rarely it brings new ones."""

import math
from collections import Counter, deque
from collections.abc import Hashable

from river.base import AnomalyDetector

from cardwatch.outliers.kernels.rarity import novelty_surprise
from cardwatch.outliers.parameters import check_parameters
from cardwatch.outliers.streaming.recent import Record, WindowSize

_PRIOR_RATE, _PRIOR_WEIGHT = 0.5, 1.0


class Rarity(AnomalyDetector):
    """Scores a record by its values that the latest records don't have. Every value is a category.

    A new value adds minus the logarithm of the chance of a new one, judged by how many of that feature's
    latest values were new. Does badly on a new combination of known values, and on measurements, which are
    always new and so add nothing.

    Parameters
    ----------
    window_size
        How many records to keep.

    References
    ----------
    Witten and Bell, "The zero-frequency problem: estimating the probabilities of novel events in adaptive
    text compression", IEEE Transactions on Information Theory, 1991.

    Examples
    --------
    >>> model = Rarity()
    >>> for _ in range(29):
    ...     model.learn_one({"country": "FR"})
    >>> model.score_one({"country": "FR"}), round(model.score_one({"country": "BR"}), 1)
    (0.0, 3.0)
    """

    def __init__(self, window_size: WindowSize = 64) -> None:
        self.window_size = window_size
        check_parameters(self)
        self._records: deque[list[tuple[Hashable, Hashable, bool]]] = deque()
        self._held: Counter[tuple[Hashable, Hashable]] = Counter()
        self._arrivals: Counter[tuple[Hashable, bool]] = Counter()  # by feature, and whether new

    def learn_one(self, x: Record) -> None:
        record = [(name, value, (name, value) not in self._held) for name, value in _present(x)]
        self._records.append(record)
        for name, value, new in record:
            self._held[name, value] += 1
            self._arrivals[name, new] += 1
        if len(self._records) > self.window_size:
            for name, value, new in self._records.popleft():
                _forget(self._held, (name, value))
                _forget(self._arrivals, (name, new))

    def score_one(self, x: Record) -> float:
        return math.fsum(
            self._surprise(name) for name, value in _present(x) if (name, value) not in self._held
        )

    def _surprise(self, name: Hashable) -> float:
        new, known = self._arrivals[name, True], self._arrivals[name, False]
        return novelty_surprise(float(new), float(new + known), _PRIOR_RATE, _PRIOR_WEIGHT)


def _present(x: Record) -> list[tuple[Hashable, Hashable]]:
    return [(name, value) for name, value in x.items() if value is not None and value == value]


def _forget(counts: Counter, key: Hashable) -> None:
    counts[key] -= 1
    if not counts[key]:
        del counts[key]
