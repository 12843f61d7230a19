"""Counts and sums over exact sliding windows, and how surprising a count is."""

import math

import numpy as np

from cardwatch.outliers.kernels.compiler import kernel


@kernel
def sliding_totals(
    times: np.ndarray, values: np.ndarray, in_use: np.ndarray, now: int, span: int
) -> tuple[int, float]:
    """The count and sum of the slots in use whose time lies in (now - span, now], in any order."""
    count, total = 0, np.float32(0)
    for slot in range(len(times)):
        inside = (in_use[slot] != 0) & (times[slot] <= now) & (times[slot] > now - span)
        count += inside
        total += np.float32(values[slot]) * np.float32(inside)
    return count, float(total)


@kernel
def count_surprise(count: float, expected: float) -> float:
    """Minus the log of Chernoff's bound on a Poisson count this high; 0 at or below the expected."""
    if count <= expected:
        return 0.0
    return count * math.log(count / expected) - count + expected
