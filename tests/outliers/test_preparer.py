import numpy as np
import pytest

from cardwatch.outliers import KNN, Preparer


@pytest.mark.parametrize(
    ("preparer", "expected"),
    [
        (Preparer("none"), [-14, 0, 7, 14, 103]),
        (Preparer("none", digits=-1), [-10, 0, 10, 10, 100]),
        (Preparer("decimal"), [-0.014, 0, 0.007, 0.014, 0.103]),
        (Preparer("minmax", (-1, 116)), [-1, 13, 20, 27, 116]),
        (Preparer("zscore"), np.array([-36, -22, -15, -8, 81]) / 1726**0.5),
        (Preparer("robust"), [-1.5, -0.5, 0, 0.5, 96 / 14]),
    ],
    ids=repr,
)
def test_scales(preparer, expected):
    assert preparer.fit_transform([[-14], [0], [7], [14], [103]]).ravel() == pytest.approx(expected)


@pytest.mark.parametrize("scale", ["decimal", "minmax", "zscore", "robust"])
def test_constant_empty_and_mostly_tied_columns_stay_finite(scale):
    X = np.c_[np.zeros(10), np.full(10, np.nan), [1] * 9 + [50]]
    prepared = Preparer(scale).fit_transform(X)
    assert np.isfinite(prepared).all() and prepared[9, 2] > prepared[0, 2]


def test_a_gap_does_not_make_an_outlier():
    rng = np.random.default_rng(0)
    X = np.vstack([rng.normal(0, 1, (100, 2)), rng.normal(30, 1, (100, 2))])
    X[0, 0] = X[150, 1] = X[7] = np.nan
    assert not KNN().fit(Preparer().fit_transform(X)).outliers_[[0, 7, 150]].any()
