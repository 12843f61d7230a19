"""Bursts, against a stream's own pace."""

from datetime import UTC, datetime

import numpy as np
from river.base import AnomalyDetector

from cardwatch.outliers.kernels.velocity import count_surprise, sliding_totals
from cardwatch.outliers.parameters import Positive, check_parameters
from cardwatch.outliers.streaming.recent import Record, WindowSize, numbers_of

_MICROSECONDS = 10**6


class Velocity(AnomalyDetector):
    """Scores a record by how unlikely the count or total of the last `span` seconds is at the earlier pace.

    The score is minus the logarithm of a bound on that chance, for arrivals at random. A record without a
    time scores 0 and is not learned. Does badly on a stream that is bursty by habit, and when one span holds
    most of the window.

    Parameters
    ----------
    time
        The feature that holds the time: a `datetime`, or seconds. Keep it from any scaler.
    amount
        A feature to add up as well as counting, if records have it.
    span
        The length of the sliding window, in seconds.
    window_size
        How many records to keep.

    References
    ----------
    Chernoff, "A measure of asymptotic efficiency for tests of a hypothesis based on the sum of
    observations", Annals of Mathematical Statistics, 1952.

    Examples
    --------
    >>> model = Velocity(span=600)
    >>> for time in [day * 86_400 for day in range(30)] + [2_600_000, 2_600_010]:
    ...     model.learn_one({"timestamp": time})
    >>> round(model.score_one({"timestamp": 2_600_020})), model.score_one({"timestamp": 2_700_000})
    (9, 0.0)
    """

    def __init__(
        self,
        time: str = "timestamp",
        amount: str | None = "amount",
        span: Positive = 3600.0,
        window_size: WindowSize = 64,
    ) -> None:
        self.time = time
        self.amount = amount
        self.span = span
        self.window_size = window_size
        check_parameters(self)
        self._times = np.zeros(window_size, np.int64)
        self._amounts = np.zeros(window_size, np.float32)
        self._in_use = np.zeros(window_size, np.uint8)
        self._next = 0

    def learn_one(self, x: Record) -> None:
        now, amount = self._read(x)
        if now is not None:
            slot, self._next = self._next, (self._next + 1) % self.window_size
            self._times[slot], self._amounts[slot], self._in_use[slot] = now, amount, 1

    def score_one(self, x: Record) -> float:
        now, amount = self._read(x)
        if now is None:
            return 0.0
        span = int(min(self.span, 1e11) * _MICROSECONDS)
        earlier = (self._in_use != 0) & (self._times <= now - span)
        if not earlier.any():
            return 0.0
        count, total = sliding_totals(self._times, self._amounts, self._in_use, now, span)
        expected = earlier.sum() * span / max(now - span - self._times[earlier].min(), span)
        surprise = count_surprise(float(count), expected)
        if usual := float(self._amounts[earlier].mean()):
            # In usual amounts; as with the count, the record at hand is owed one.
            surprise = max(surprise, count_surprise((total + amount) / usual, expected + 1))
        return surprise

    def _read(self, x: Record) -> tuple[int | None, float]:
        time = x.get(self.time)
        if isinstance(time, datetime):
            time = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
        numbers = numbers_of({self.time: time, self.amount: x.get(self.amount)})
        if abs(numbers.get(self.time, 0)) > 1e11:
            raise ValueError(f"feature {self.time!r} is too large for a time in seconds")
        now = round(numbers[self.time] * _MICROSECONDS) if self.time in numbers else None
        return now, max(numbers.get(self.amount, 0.0), 0.0)
