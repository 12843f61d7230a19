"""Equi-depth histograms: every bucket holds the same weight, so a wide bucket is a sparse region."""

import math

import numpy as np

from cardwatch.outliers.kernels.compiler import kernel


@kernel
def fill_edges(values: np.ndarray, weights: np.ndarray, edges: np.ndarray) -> None:
    """Write the bucket edges of ascending, weighted values. Some weight must be positive."""
    total = 0.0
    for weight in weights:
        total += weight
    buckets = len(edges) - 1
    edge, below, last = 0, 0.0, 0.0
    for position in range(len(values)):
        if weights[position] > 0:
            below += weights[position]
            last = values[position]
            while edge < buckets and below > total * edge / buckets:
                edges[edge] = last
                edge += 1
    for remaining in range(edge, buckets + 1):
        edges[remaining] = last


@kernel
def bucket_of(edges: np.ndarray, value: float) -> int:
    """The first bucket that reaches the value; the last one for values above the range."""
    bucket = 0
    for edge in range(1, len(edges) - 1):
        bucket += edges[edge] < value
    return bucket


@kernel
def bucket_width(edges: np.ndarray, value: float, epsilon: float) -> float:
    """The width of the value's bucket, at least `epsilon`.

    A value outside the range scores the widest bucket's width plus its distance from the range.
    """
    outside = max(edges[0] - value, value - edges[-1])
    if outside > 0:
        widest = epsilon
        for bucket in range(len(edges) - 1):
            widest = max(widest, edges[bucket + 1] - edges[bucket])
        return widest + outside
    bucket = bucket_of(edges, value)
    # A value tied across several edges lies in the buckets of no width between them.
    if bucket + 2 < len(edges) and edges[bucket + 2] == value:
        return epsilon
    return max(edges[bucket + 1] - edges[bucket], epsilon)


@kernel
def tail_surprise(edges: np.ndarray, value: float, epsilon: float) -> float:
    """Minus the log of the share of values at least this large, with an exponential tail at the top."""
    buckets = len(edges) - 1
    bucket = bucket_of(edges, value)
    if bucket == buckets - 1:
        scale = max((edges[-2] - edges[-5]) / math.log(4), epsilon)
        return math.log(buckets) + (value - edges[-2]) / scale
    passed = max(value - edges[bucket], 0.0) / max(edges[bucket + 1] - edges[bucket], 1e-9)
    return -math.log(1 - (bucket + passed) / buckets)
