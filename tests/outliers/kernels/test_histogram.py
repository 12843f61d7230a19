import math

import numpy as np
import pytest

from cardwatch.outliers.kernels.histogram import bucket_width, fill_edges, tail_surprise


def edges_of(values, buckets):
    edges = np.empty(buckets + 1)
    fill_edges(np.sort(np.asarray(values, float)), np.ones(len(values)), edges)
    return edges


def test_the_score_is_the_width_of_the_bucket():
    edges = edges_of([0, 1, 2, 3, 10, 20, 40, 100], 4)
    assert edges.tolist() == [0, 2, 10, 40, 100]
    assert [bucket_width(edges, value, 0.1) for value in (1, 5, 20, 99)] == [2, 8, 30, 60]
    assert [bucket_width(edges, value, 0.1) for value in (-1, 150)] == [61, 110]


def test_a_heavily_tied_value_is_the_least_strange():
    edges = edges_of([0] + [5] * 20 + [9], 4)
    assert bucket_width(edges, 5, 0.1) == 0.1
    assert bucket_width(edges, 1, 0.1) == 5


def test_the_tail_follows_an_exponential_distribution_beyond_the_last_edge():
    edges = edges_of(np.random.default_rng(0).exponential(size=200_000), 64)
    for value in (math.log(2), 3.0, 12.0):
        assert tail_surprise(edges, value, 0.01) == pytest.approx(value, rel=0.05)
