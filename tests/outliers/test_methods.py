"""Each method finds what it is for, with default settings, after the command's default scaling."""

import numpy as np
import polars as pl
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import roc_auc_score

from cardwatch.outliers import (
    Angles,
    Autoencoder,
    Categorical,
    Clusters,
    Hierarchy,
    Histogram,
    NormalOnly,
    OutliersOnly,
    Preparer,
    SequentialExceptions,
)
from cardwatch.outliers.kernels.clusters import grow_clusters


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def scaled(*parts):
    return Preparer().fit_transform(np.vstack(parts))


def blobs(rng, centres, size, width):
    return np.vstack([rng.normal(centre, width, (size, len(centre))) for centre in centres])


def assert_last_stand_out(model, count, false_alarms=0.03):
    assert model.scores_[-count:].min() > model.scores_[:-count].max()
    assert model.outliers_[-count:].all()
    assert model.outliers_[:-count].mean() <= false_alarms


def test_histogram_scores_are_bucket_widths():
    X = np.array([0, 1, 2, 3, 4, 6, 8, 18, 28, 29, 30, 31], float)[:, None]
    model = Histogram(buckets=4, epsilon=0.1).fit(X)
    assert model.edges_.tolist() == [[0, 3, 8, 29, 31]]
    assert model.scores_[[0, 4, 7]] == pytest.approx([3, 5, 21])
    assert model.score_samples([[32], [99]]) == pytest.approx([22, 89])


def test_histogram_of_a_table_is_the_geometric_mean_of_its_columns(rng):
    X = rng.normal(size=(3000, 30)).round(1) * 1e20
    widths = [Histogram().fit(column[:, None]).scores_ for column in X.T]
    assert Histogram().fit(X).scores_ == pytest.approx(np.exp(np.log(widths).mean(axis=0)))


def test_histogram_with_heavy_ties(rng):
    model = Histogram().fit(np.r_[np.full(900, 9.99), rng.normal(50, 10, 99), 900][:, None])
    assert model.scores_.min() > 0 and np.isfinite(model.scores_).all()
    assert_last_stand_out(model, 1, false_alarms=0.1)


@pytest.mark.parametrize("rows", [60, 1000, 20_000])
def test_exceptions_find_a_planted_set(rng, rows):
    planted = rows // 10
    model = SequentialExceptions().fit(scaled(rng.normal(size=(rows, 3)), rng.normal(8, 0.5, (planted, 3))))
    assert_last_stand_out(model, planted, false_alarms=1 / rows)


def test_exceptions_are_removed_in_greedy_order(rng):
    X, left, order = rng.standard_t(2, size=(40, 2)), list(range(40)), []
    for _ in range(8):
        order.append(min(left, key=lambda row: X[[other for other in left if other != row]].var(0).sum()))
        left.remove(order[-1])
    assert SequentialExceptions(n=8).fit(X).order_.tolist() == order


def test_a_row_across_the_cloud_ranks_just_below_the_exceptions(rng):
    along = rng.normal(size=500)
    X = np.vstack([np.c_[along, along + rng.normal(0, 0.05, 500)], [[1.2, -1.2], [20, 20]]])
    model = SequentialExceptions().fit(X)
    assert model.outliers_[-1] and not model.outliers_[-2]
    assert model.scores_[-2] == model.scores_[~model.outliers_].max()
    assert np.array_equal(model.predict(X) == -1, model.outliers_)


@pytest.mark.parametrize(("columns", "radius"), [(1, 0.01), (2, 0.2), (4, 0.7), (7, 1.4)])
def test_clusters_grow_as_in_scikit_learns_dbscan(rng, columns, radius):
    X = rng.normal(size=(400, columns))
    peer = DBSCAN(eps=radius, min_samples=5).fit(X)
    labels = grow_clusters(X, np.isin(np.arange(400), peer.core_sample_indices_), radius)
    expected = np.where(peer.labels_ < 0, -1 - np.arange(400), peer.labels_)
    assert np.array_equal(labels[:, None] == labels, expected[:, None] == expected)


@pytest.mark.parametrize(("side", "size"), [(3, 50), (5, 40), (5, 400), (7, 200)])
def test_clusters_keep_each_of_many_clusters_ordinary(rng, side, size):
    centres = 20.0 * np.indices((side, side)).reshape(2, -1).T
    X = scaled(blobs(rng, centres, size, 1), rng.normal(-60, 0.05, (5, 2)))
    assert_last_stand_out(Clusters().fit(X), 5)


@pytest.mark.parametrize("algorithm", ["dbscan", "birch"])
@pytest.mark.parametrize("size", [25, 200, 3000])
def test_clusters_find_a_tight_far_group_of_five(rng, algorithm, size):
    X = scaled(blobs(rng, [(0, 0), (10, 3)], size, 1), rng.normal((25, 25), 0.05, (5, 2)))
    assert_last_stand_out(Clusters(algorithm).fit(X), 5, false_alarms=0.06)


@pytest.mark.parametrize(("centre", "flagged"), [(12, False), (60, True)])
def test_a_minor_cluster_that_is_not_small_is_an_outlier_only_if_distant(rng, centre, flagged):
    model = Clusters().fit(np.vstack([rng.normal(size=(900, 2)), rng.normal((centre / 2, 0), 0.3, (80, 2))]))
    assert (model.outliers_[900:].mean() > 0.5) == flagged


@pytest.mark.parametrize("by", ["density", "probability"])
@pytest.mark.parametrize("wide_at", [(20, 20), (20, 0)])
def test_hierarchy_finds_a_far_row_and_one_odd_only_in_its_cluster(rng, by, wide_at):
    X = scaled(rng.normal(0, 0.1, (200, 2)), rng.normal(wide_at, 2, (200, 2)), [[1.0, 0.3], [70, -50]])
    model = Hierarchy(by).fit(X)
    assert_last_stand_out(model, 2)
    assert model.levels_[-1] == 1 < model.levels_[-2]
    assert np.array_equal(model.levels_ > 0, model.outliers_)


def test_hierarchy_splits_tight_clusters_from_a_wide_one_that_nearly_touches():
    rng = np.random.default_rng(4)
    clusters = blobs(rng, [(0, 0), (10, 0)], 150, 0.3), rng.normal((0, 10), 2, (150, 2))
    assert_last_stand_out(Hierarchy().fit(scaled(*clusters, [[2, 1], [40, 40]])), 2)


def test_hierarchy_by_probability_finds_a_group_too_large_for_density(rng):
    X = np.vstack([blobs(rng, [(0, 0), (50, 0)], 400, 1), rng.normal((0, 9), 0.1, (10, 2))])
    assert Hierarchy("probability").fit(X).levels_[-10:].tolist() == [2] * 10
    assert not Hierarchy("density").fit(X).outliers_[-10:].any()


@pytest.mark.parametrize("clusters", [4, 8])
def test_angles_find_the_middle_of_a_ring_only_with_the_repair(rng, clusters):
    turns = np.arange(clusters) * 2 * np.pi / clusters
    X = scaled(blobs(rng, 10 * np.c_[np.cos(turns), np.sin(turns)], 40, 0.6), [[0, 0]])
    assert_last_stand_out(Angles().fit(X), 1, false_alarms=0.05)
    plain = Angles(repair=False).fit(X)
    assert plain.scores_[-1] < np.median(plain.scores_)


def test_normal_only_gains_from_unlabelled_rows(rng):
    along = rng.uniform(0, np.pi, 600)
    arc = 10 * np.c_[np.cos(along), np.sin(along)] + rng.normal(0, 0.3, (600, 2))
    X = scaled(arc, rng.normal((3, 3), 0.3, (40, 2)))
    known, truth = np.argsort(along)[[20, 50, 90]], np.arange(640) >= 600
    labels = np.where(np.isin(np.arange(640), known), 0, -1)
    assert_last_stand_out(NormalOnly().fit(X, labels), 40)
    assert roc_auc_score(truth, NormalOnly().fit(X[known], [0, 0, 0]).score_samples(X)) < 0.7


def test_normal_only_accepts_each_labelled_region(rng):
    X = scaled(rng.normal(0, 0.3, (500, 2)), rng.normal(15, 2, (100, 2)), rng.normal((0, 25), 0.5, (150, 2)))
    labels = np.full(750, -1)
    labels[[0, 1, 2, 500, 501, 502]] = 0
    assert_last_stand_out(NormalOnly().fit(X, labels), 150, false_alarms=0.05)


@pytest.mark.parametrize("pattern", ["shifted", "off the line", "either", "inside a ring"])
def test_outliers_only_names_two_planted_columns_of_twenty(rng, pattern):
    X, sides = rng.normal(size=(620, 20)), np.resize([-1, 1], 20)
    if pattern == "shifted":
        X[600:, [3, 11]] += 6
    elif pattern == "either":
        X[600::2, 3] = X[601::2, 11] = 7
    elif pattern == "off the line":
        X[:, 11] = X[:, 3] + 0.1 * X[:, 11]
        X[600:, 3] = sides * rng.uniform(1, 1.8, 20)
        X[600:, 11] = -X[600:, 3]
    else:
        X[:600, [3, 11]] *= 8 / np.hypot(X[:600, 3], X[:600, 11])[:, None]
    table = pl.DataFrame(X, schema=[f"f{column}" for column in range(20)])
    model = OutliersOnly().fit(table, np.where(np.arange(620) >= 614, 1, -1))
    assert model.selected_names_ == ["f3", "f11"]
    assert model.outliers_[600:].mean() >= 0.9 and model.outliers_[:600].mean() < 0.04


def test_outliers_only_takes_one_column_when_one_is_enough(rng):
    X = rng.normal(size=(400, 20))
    X[:8, 5] += 8
    assert OutliersOnly().fit(X, np.arange(400) < 8).features_.tolist() == [5]


@pytest.mark.parametrize("method", [NormalOnly, OutliersOnly])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "requires y"),
        ([-1] * 3, "no row is labelled"),
        ([0, 1, 2], "y takes"),
        ([0, 1], "2 labels for 3"),
    ],
)
def test_labels_are_checked(method, labels, message):
    with pytest.raises(ValueError, match=message):
        method().fit([[0], [1], [2]], labels)


def shoppers(rng):
    country = rng.integers(3, size=1000)
    return pl.DataFrame(
        {
            "name": [f"person {number}" for number in range(1000)],
            "country": np.array(["FR", "GB", "US"])[country],
            "currency": np.array(["EUR", "GBP", "USD"])[country],
            "colour": rng.choice(list("abcdefgh"), 1000),
            "age": rng.normal(45, 12, 1000),
            "amount": rng.lognormal(3 + 2 * country, 0.3),
        }
    )


@pytest.mark.parametrize(
    ("column", "value", "culprits"), [("currency", "USD", {2}), ("amount", 1100.0, {5}), ("colour", "z", {3})]
)
def test_categorical_finds_a_rare_combination_and_names_it(rng, column, value, culprits):
    table = shoppers(rng)
    odd = table.filter(country="FR").head(1).with_columns(pl.lit(value).alias(column))
    model = Categorical().fit(pl.concat([table, odd]))
    assert_last_stand_out(model, 1, false_alarms=0.01)
    assert culprits <= set(model.culprits_[-1])


def test_categorical_finds_a_triple_whose_pairs_are_all_common(rng):
    bits = rng.integers(2, size=(400, 2))
    assert_last_stand_out(Categorical().fit(np.vstack([np.c_[bits, bits.sum(1) % 2], [[1, 1, 1]]])), 1, 0)


@pytest.mark.parametrize("shape", ["circle", "wave", "helix", "bowl"])
def test_autoencoder_finds_a_row_off_a_curved_manifold(rng, shape):
    t, u = rng.uniform(-1, 1, (2, 600))
    on, off = {
        "circle": (np.c_[np.cos(np.pi * t), np.sin(np.pi * t)], [0.1, 0.1]),
        "wave": (np.c_[t, np.sin(np.pi * t)], [0.5, -0.3]),
        "helix": (np.c_[np.cos(2 * np.pi * t), np.sin(2 * np.pi * t), t], [0, 0, 0]),
        "bowl": (np.c_[t, u, t**2 + u**2], [0, 0, 1.2]),
    }[shape]
    assert_last_stand_out(Autoencoder().fit(scaled(on + rng.normal(0, 0.02, on.shape), [off])), 1, 0.05)


def test_autoencoder_scores_new_rows_as_it_does_fitted_ones(rng):
    X = rng.normal(size=(200, 3))
    model = Autoencoder(steps=50).fit(X)
    assert model.outward_ > 0
    assert model.score_samples(X[:20]) == pytest.approx(model.scores_[:20])
