"""The methods that have an exact answer, against scikit-learn and brute force."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors

from cardwatch.outliers import DB, KNN, LOF, Cells, NestedLoop, count_outliers

SEVEN = [[2, 4], [3, 2], [1, 1], [4, 3], [1, 6], [5, 3], [4, 2]]


@pytest.mark.parametrize("columns", [1, 3, 14, 60])
@pytest.mark.parametrize("k", [1, 7])
def test_knn_and_lof_equal_scikit_learn(columns, k):
    rng = np.random.default_rng(columns)
    X, new = rng.normal(size=(500, columns)), rng.normal(size=(50, columns))
    nearest, factor = NearestNeighbors(n_neighbors=k).fit(X), LocalOutlierFactor(k, novelty=True).fit(X)
    knn = KNN(k, epsilon=1e-12).fit(X)
    assert knn.scores_ == pytest.approx(nearest.kneighbors()[0][:, -1])
    assert knn.score_samples(new) == pytest.approx(nearest.kneighbors(new)[0][:, -1])
    for epsilon in (1e-12, None):
        lof = LOF(k, epsilon).fit(X)
        assert lof.scores_ == pytest.approx(-factor.negative_outlier_factor_, rel=1e-4)
        assert lof.score_samples(new) == pytest.approx(-factor.score_samples(new), rel=1e-4)


def test_lof_on_three_points_by_hand():
    # The k-distances are 1, 1 and 3, and so are the reachability distances.
    assert LOF(k=1).fit([[0], [1], [4]]).scores_ == pytest.approx([1, 1, 3])


@pytest.mark.parametrize("epsilon", [None, 0, 1e-9, 0.5])
def test_lof_is_finite_beside_more_than_k_identical_rows(epsilon):
    model = LOF(5, epsilon).fit([[9.99]] * 30 + [[900]])
    assert model.scores_[:30] == pytest.approx(1)
    assert 10 < model.scores_[30] < np.inf
    assert model.outliers_.nonzero()[0].tolist() == [30]


@pytest.mark.parametrize("columns", [20, 60])
def test_identical_rows_are_at_distance_zero_in_many_columns(columns):
    X = np.repeat(np.random.default_rng(0).normal(1e6, 1, size=(70, columns)), 3, axis=0)
    assert not KNN(k=2).fit(X).scores_.any()


@pytest.mark.parametrize("method", [DB, NestedLoop, Cells])
def test_the_seven_points(method):
    model = method(p=4, d=3).fit(SEVEN)
    assert model.outliers_.nonzero()[0].tolist() == [2, 4]
    assert model.scores_[[2, 4]].tolist() == [5, 5]


def test_db_counts_every_row_and_every_pair():
    assert DB(p=4, d=3).fit(SEVEN).scores_.tolist() == [2, 1, 5, 2, 5, 3, 2]
    assert count_outliers(SEVEN, [2, 4], [3, 10]) == [(2, 3, 6), (2, 10, 0), (4, 3, 2), (4, 10, 0)]


def test_p_below_one_is_a_share():
    assert DB(p=0.7, d=3).fit(SEVEN).p_ == 5
    with pytest.raises(ValueError, match="whole number"):
        DB(p=2.5).fit(SEVEN)


@pytest.mark.parametrize("seed", range(40))
def test_db_outliers_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(5, 400))
    X = rng.standard_t(3, size=(rows, rng.integers(1, 6))) * 2
    X = X.round(int(rng.choice([0, 1, 9])))  # on a lattice, many pairs lie at exactly d
    p, d = int(rng.integers(rows // 2, rows + 2)), float(rng.choice([0.5, 1, 2**0.5, 3**0.5, 3, 5]))
    farther = (cdist(X, X) > d).sum(axis=1)
    assert np.array_equal(DB(p, d).fit(X).scores_, farther)
    for model in (NestedLoop(p, d).fit(X), Cells(p, d).fit(X)):
        assert np.array_equal(model.outliers_, farther >= p)
        assert np.array_equal(model.scores_[model.outliers_], farther[farther >= p])


@pytest.mark.parametrize("seed", range(10))
def test_top_n_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    X, n, k = rng.normal(size=(300, 3)).round(seed), int(rng.integers(1, 20)), int(rng.integers(1, 8))
    exact = np.sort(cdist(X, X), axis=1)[:, k]
    model = NestedLoop(n=n, k=k).fit(X)
    assert model.scores_[model.outliers_] == pytest.approx(exact[model.outliers_])
    assert np.sort(model.scores_[model.outliers_]) == pytest.approx(np.sort(exact)[-n:])
    assert model.scores_[~model.outliers_].max() <= model.scores_[model.outliers_].min()


def test_nested_loop_distances_grow_about_linearly_even_on_sorted_rows():
    def distances(rows):
        X = np.random.default_rng(0).normal(size=(rows, 2))
        return NestedLoop(p=rows - 5, d=1).fit(X[X[:, 0].argsort()]).distances_

    assert distances(100_000) < 15 * distances(10_000)


@pytest.mark.parametrize("columns", [2, 3, 4])
def test_cells_need_far_fewer_distances(columns):
    X = np.random.default_rng(0).normal(size=(10_000, columns))
    cells, loop = Cells(p=9_990, d=1).fit(X), NestedLoop(p=9_990, d=1).fit(X)
    assert np.array_equal(cells.outliers_, loop.outliers_)
    assert cells.distances_ < loop.distances_ / 20


def test_cells_refuse_a_grid_finer_than_the_numbers():
    with pytest.raises(ValueError, match="use nested-loop"):
        Cells(p=2, d=1e-9).fit([[0], [1], [1e9]])
