"""Categorical rarity: how surprising a new value is from a source that has these values behind it."""

import math

import numpy as np

from cardwatch.outliers.kernels.compiler import kernel


@kernel
def occurrences(values: np.ndarray, in_use: np.ndarray, value: int) -> int:
    """How many of the slots in use hold the value."""
    found = 0
    for slot in range(len(values)):
        found += (values[slot] == value) & (in_use[slot] != 0)
    return found


@kernel
def novelty_surprise(novelties: float, count: float, prior_rate: float, prior_weight: float) -> float:
    """Minus the log of the chance of a new value, when `novelties` of the last `count` were new."""
    return -math.log((novelties + prior_rate * prior_weight) / (count + prior_weight))
