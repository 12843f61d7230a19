"""Where values fall along a chart's side, and the round numbers that label it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

_DAY = 86_400
_TIME_STEPS = (
    *(15, 60, 300, 900, 3600, 3 * 3600, 12 * 3600),
    *(_DAY * days for days in (1, 2, 7, 14, 30, 61, 183, 365)),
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
            step = next((step for step in _TIME_STEPS if step >= least), _DAY * math.ceil(least / _DAY))
            values, label = self._multiples(step), _time_format(step)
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


def _time_format(step: int) -> Callable[[float], str]:
    patterns = ((60, "%H:%M:%S"), (6 * 3600, "%H:%M"), (_DAY, "%d %b %Hh"), (61 * _DAY, "%d %b"))
    pattern = next((pattern for below, pattern in patterns if step < below), "%b %Y")
    return lambda seconds: datetime.fromtimestamp(seconds, UTC).strftime(pattern)
