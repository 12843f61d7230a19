"""How rare a value is, judged from the bulk of the values, so that outliers can't hide one another."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cardwatch.outliers.base import sample_rows

_SAMPLE = 100_000
_INNER, _OUTER = 0.3, 0.05  # the shares of a side that lie beyond the two points that fix its tail
_MOST_SET_ASIDE = 0.08
_LEVELS = np.linspace(0.05, 0.95, 19)


@dataclass(frozen=True)
class Scale:
    """Linear well below the knee and logarithmic above it, so that it takes zero and debts too."""

    knee: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(values / self.knee)

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        return np.sinh(np.clip(scaled, -100, 100)) * self.knee

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        return -np.log(np.hypot(values, self.knee))


def scales_for(values: np.ndarray, knees: tuple[float, ...]) -> list[Scale]:
    """Scales with their knees at these multiples of the typical size."""
    sizes = np.abs(values[values != 0])
    typical = float(np.median(sizes)) if len(sizes) else 1.0
    return [Scale(knee * typical) for knee in knees]


def most_normal_scale(values: np.ndarray) -> Scale:
    quantiles, normal = np.quantile(values, _LEVELS), ndtri(_LEVELS)
    scales = scales_for(values, (0.02, 0.1, 0.3, 1, 3, 30))
    if quantiles[0] == quantiles[-1]:
        return scales[0]
    return max(scales, key=lambda scale: np.corrcoef(scale(quantiles), normal)[0, 1])


def rarity(values: np.ndarray, least_spread: float) -> np.ndarray:
    """Minus log10 of the share of ordinary values that lie this far out on their side of the median.

    Each side gets a Weibull tail, from heavier than exponential to about normal. A missing value gets 0.
    """
    sample = np.sort(sample_rows(values[~np.isnan(values)], _SAMPLE, seed=0))
    median, half = np.median(sample), len(sample) // 2
    gaps = np.nan_to_num(values - median)
    rarities = np.zeros(len(values))
    for side, bulk in ((gaps > 0, sample[half:] - median), (gaps < 0, median - sample[half::-1])):
        spread, shape = _fit_tail(bulk, least_spread)
        rarities[side] = -math.log10(_OUTER) * (np.abs(gaps[side]) / spread) ** shape
    return tempered(rarities)


def tempered(degrees: np.ndarray | float) -> np.ndarray:
    """Far beyond the data a tail is a guess, so degrees above 8 grow slowly."""
    return np.minimum(degrees, 8) + np.log(np.maximum(np.subtract(degrees, 7), 1))


def _fit_tail(gaps: np.ndarray, least_spread: float) -> tuple[float, float]:
    """Fit ascending gaps, setting aside what the fit so far finds rarer than 1 in 10,000."""
    cut = 5.5 * np.median(gaps)
    for _ in range(4):
        kept = gaps[: max(int(np.searchsorted(gaps, cut)), math.ceil(len(gaps) * (1 - _MOST_SET_ASIDE)))]
        inner, outer = np.maximum(
            np.quantile(kept, [1 - _INNER, 1 - _OUTER]), [least_spread / 2, least_spread]
        )
        steepness = math.log(math.log(_OUTER) / math.log(_INNER)) / max(math.log(outer / inner), 1e-9)
        shape = min(max(steepness, 0.8), 1.7)
        cut = outer * (math.log(10_000) / -math.log(_OUTER)) ** (1 / shape)
    return float(outer), shape
