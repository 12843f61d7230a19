"""Where values fall along a chart's side, and the round numbers that label it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

_DAY = 86_400
# A calendar unit, how many of it make a step, about how many seconds that is, and the labels' format.
_TIME_STEPS = (
    ("s", 15, 15, "%H:%M:%S"),
    *(("m", count, 60 * count, "%H:%M") for count in (1, 5, 15, 60, 180)),
    ("h", 12, _DAY // 2, "%d %b %Hh"),
    *(("D", count, _DAY * count, "%d %b") for count in (1, 2, 7, 14)),
    *(("M", count, 30 * _DAY * count, "%b %Y") for count in (1, 3, 6)),
    *(("Y", count, 365 * _DAY * count, "%Y") for count in (1, 2, 5, 20)),
)
_MOST_TICKS = 6


def short(value: float) -> str:
    """1,200,000 as "1.2M"."""
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.4g}{suffix}"
    return f"{value:.4g}"


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


@dataclass(frozen=True)
class Axis:
    """Without `limits`, an axis fits its values. A `time` axis takes seconds since the epoch."""

    label: str = ""
    log: bool = False
    time: bool = False
    limits: tuple[float, float] | None = None
    format: Callable[[float], str] = short


class Scale:
    """An axis fitted to values and laid between two pixel positions."""

    def __init__(self, axis: Axis, values: np.ndarray, start: float, end: float) -> None:
        self.axis, self._start, self._end = axis, start, end
        usable = np.array(axis.limits) if axis.limits else values[np.isfinite(values)]
        usable = np.log10(usable[usable > 0]) if axis.log else usable
        low, high = (float(usable.min()), float(usable.max())) if len(usable) else (0.0, 1.0)
        margin = 0 if axis.limits else 0.04 * (high - low)
        if axis.log or axis.time:
            margin = max(margin, ((0.5 if axis.log else 60) - (high - low)) / 2)
        elif high - low <= 1e-9 * abs(high):
            margin = max(0.5, 0.1 * abs(high))
        self._low, self._high = low - margin, high + margin

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Pixels. What lies off the axis, as zero does on a log one, is drawn at its end."""
        along = np.log10(np.maximum(values, 1e-300)) if self.axis.log else values
        share = np.clip((along - self._low) / (self._high - self._low), 0, 1)
        return self._start + share * (self._end - self._start)

    def ticks(self) -> list[tuple[float, str]]:
        """Pixels and their labels."""
        least = (self._high - self._low) / _MOST_TICKS
        label = self.axis.format
        if self.axis.time:
            values, label = self._time_ticks(least)
        elif self.axis.log:
            values = self._log_ticks()
        else:
            power = 10.0 ** math.floor(math.log10(least))
            values = self._multiples(next(n * power for n in (1, 2, 5, 10) if n * power >= least))
        return list(zip(self(values).tolist(), map(label, values.tolist()), strict=True))

    def _multiples(self, step: float) -> np.ndarray:
        return np.arange(math.ceil(self._low / step - 1e-9), math.floor(self._high / step + 1e-9) + 1) * step

    def _log_ticks(self) -> np.ndarray:
        span = self._high - self._low
        if span > 2.5:
            return 10.0 ** self._multiples(math.ceil(span / _MOST_TICKS))
        decades = 10.0 ** np.arange(math.floor(self._low), math.ceil(self._high) + 1)
        values = np.outer(decades, (1, 2, 5) if span > 0.8 else (1, 1.5, 2, 3, 4, 5, 7)).ravel()
        return values[(np.log10(values) >= self._low) & (np.log10(values) <= self._high)]

    def _time_ticks(self, least: float) -> tuple[np.ndarray, Callable[[float], str]]:
        unit, count, _, pattern = next((step for step in _TIME_STEPS if step[2] >= least), _TIME_STEPS[-1])
        calendar = f"datetime64[{unit}]"
        first, last = np.array([self._low, self._high], np.int64).astype("datetime64[s]").astype(calendar)
        units = np.arange(first, last + 1)
        values = units[units.astype(np.int64) % count == 0].astype("datetime64[s]").astype(np.int64)
        return values[values >= self._low], lambda at: datetime.fromtimestamp(at, UTC).strftime(pattern)
