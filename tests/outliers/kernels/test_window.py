import numpy as np
import pytest
from sklearn.neighbors import LocalOutlierFactor

from cardwatch.outliers.kernels.window import empty_window, neighbourhood


def score(points, query, k=5, d=1.0, epsilon=1e-9, slots=64, seed=0):
    window = empty_window(slots, points.shape[1], k)
    window.given["points"][0][:, np.random.default_rng(seed).permutation(slots)[: len(points)]] = points.T
    window.given["query"] = query
    return neighbourhood(window, len(points), d, epsilon)


@pytest.mark.parametrize("seed", range(40))
def test_equals_scikit_learn(seed):
    random = np.random.default_rng(seed)
    count, (dimensions, k) = random.integers(10, 65), [(1, 5), (3, 5), (4, 8), (2, 1)][seed % 4]
    points = random.normal(size=(count, dimensions)).astype(np.float32)
    reference = LocalOutlierFactor(n_neighbors=k, novelty=True).fit(points.astype(float))
    for query in random.normal(scale=2, size=(10, 1, dimensions)).astype(np.float32).astype(float):
        distance, share, factor = score(points, query[0], k, seed=seed)
        assert distance == pytest.approx(reference.kneighbors(query)[0][0, -1], rel=1e-5)
        assert factor == pytest.approx(-reference.score_samples(query)[0], rel=1e-5)
        assert share == pytest.approx((np.linalg.norm(points - query, axis=1) > 1).mean())


def test_repeated_points_keep_the_factor_finite():
    assert score(np.full((30, 1), 9.99), [10.49], epsilon=1.0) == pytest.approx((1, 0, 1))
    assert score(np.full((30, 1), 10.0), [900], epsilon=1.0) == pytest.approx((890, 1, 890))


def test_a_single_point_has_no_density():
    assert score(np.ones((1, 2)), [5, 5], epsilon=0.5) == (0.5, 0, 1)
