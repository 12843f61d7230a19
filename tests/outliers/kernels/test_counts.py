import math

import numpy as np
import pytest
from scipy.stats import poisson

from cardwatch.outliers.kernels.rarity import novelty_surprise, occurrences
from cardwatch.outliers.kernels.velocity import count_surprise, sliding_totals


def test_a_sliding_window_holds_its_end_but_not_its_start():
    times, values = np.array([100, 40, 41, 101, 70]), np.float32([1, 2, 4, 8, 16])
    assert sliding_totals(times, values, np.float32([1, 1, 1, 1, 0]), 100, 60) == (2, 5)


@pytest.mark.parametrize(("count", "expected"), [(3, 0.01), (10, 2), (200, 100)])
def test_count_surprise_never_overstates_the_poisson_tail(count, expected):
    exact = -poisson.logsf(count - 1, expected)
    assert exact - 4 < count_surprise(count, expected) <= exact


def test_a_new_value_surprises_more_from_a_loyal_source():
    assert occurrences(np.array([7, 7, 8, 7]), np.float32([1, 0, 1, 1]), 7) == 2
    assert novelty_surprise(0, 48, 0.5, 2) == pytest.approx(math.log(50))
    assert novelty_surprise(24, 48, 0.5, 2) == pytest.approx(math.log(2))
