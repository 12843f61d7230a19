"""What every estimator promises, whatever its method."""

import doctest
import pickle
import subprocess
import sys
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from river import checks, compose, datasets, preprocessing
from river.base import AnomalyDetector
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator

from cardwatch import outliers
from cardwatch.outliers import METHODS, Preparer

BATCH = [getattr(outliers, name)() for name in METHODS.values()] + [
    outliers.NestedLoop(n=1),
    outliers.Clusters(algorithm="birch"),
    outliers.Hierarchy(by="probability"),
]
BATCH[list(METHODS).index("autoencoder")].set_params(steps=50)
CLASSES = [getattr(outliers, name) for name in outliers.__all__ if name not in ("METHODS", "count_outliers")]
STREAMING = [scorer() for scorer in CLASSES if issubclass(scorer, AnomalyDetector)]
batch = pytest.mark.parametrize("model", BATCH, ids=repr)
streaming = pytest.mark.parametrize("model", STREAMING, ids=str)


def fit(model, X):
    """The first row is a known normal, and the last a known outlier. Most methods don't ask."""
    return clone(model).fit(X, [0] + [-1] * (len(X) - 2) + [1])


def cloud_and_outlier():
    return np.vstack([np.random.default_rng(0).normal(size=(200, 3)), [[15, -15, 15]]])


@pytest.mark.parametrize("estimator", CLASSES, ids=lambda estimator: estimator.__name__)
def test_docstring_has_a_running_example_a_paper_and_a_weakness(estimator):
    result = doctest.testmod(import_module(estimator.__module__))
    assert result.attempted and not result.failed
    if estimator is not Preparer:
        assert "References" in estimator.__doc__ and "Does badly" in " ".join(estimator.__doc__.split())


@pytest.mark.parametrize("model", [*BATCH, Preparer()], ids=repr)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_checks(model, monkeypatch):
    # The checks pass arbitrary classes as y.
    for module in ("normal_only", "outliers_only"):
        labels = lambda y, rows, needed: np.r_[needed, np.full(rows - 1, -1)]  # noqa: E731
        monkeypatch.setattr(f"cardwatch.outliers.{module}.partial_labels", labels)
    for estimator, check in estimator_checks_generator(model):
        if "array_api" not in (check.func if isinstance(check, partial) else check).__name__:
            check(estimator)


@batch
def test_higher_is_stranger(model):
    fitted = fit(model, cloud_and_outlier())
    assert fitted.scores_.argmax() == 200
    assert fitted.outliers_[200] and fitted.outliers_.mean() < 0.06
    ordinary, strange = fitted.score_samples([[0, 0, 0], [-20, 20, 20]])
    assert strange > ordinary
    assert fitted.predict([[0, 0, 0], [-20, 20, 20]]).tolist() == [1, -1]


@batch
def test_fitting_is_repeatable_and_leaves_the_rows_alone(model):
    X = cloud_and_outlier()
    X.flags.writeable = False
    first, second = fit(model, X), pickle.loads(pickle.dumps(fit(model, X)))
    assert np.array_equal(first.scores_, second.scores_)
    assert np.array_equal(first.score_samples(X), second.score_samples(X))


AWKWARD = {
    "three rows": np.array([[0.0, 1], [1, 0], [5, 5]]),
    "one column": np.arange(50.0)[:, None] ** 2,
    "mostly ties": np.r_[np.full((90, 2), 9.99), np.random.default_rng(0).normal(size=(10, 2))],
    "two values": np.repeat([[0.0, 0], [1, 1]], 40, axis=0),
    "a constant column": np.c_[np.random.default_rng(0).normal(size=60), np.full(60, 0.1)],
    "wider than long": np.random.default_rng(0).normal(size=(12, 60)),
    "huge": np.random.default_rng(0).normal(size=(60, 2)) * 1e40,
    "tiny": np.random.default_rng(0).normal(size=(60, 2)) * 1e-30,
}


@batch
@pytest.mark.parametrize("table", AWKWARD)
@pytest.mark.filterwarnings("error")
def test_awkward_tables_get_finite_scores(model, table):
    fitted = fit(model, AWKWARD[table])
    assert fitted.scores_.shape == fitted.outliers_.shape == (len(AWKWARD[table]),)
    assert np.isfinite(fitted.scores_).all()


@pytest.mark.parametrize("model", BATCH[: len(METHODS)], ids=repr)
def test_identical_rows_are_not_outliers(model):
    assert not fit(model, np.full((40, 2), 0.1)).outliers_.any()


@pytest.mark.parametrize(
    "model", [model for model in BATCH if "contamination" in model.get_params()], ids=repr
)
def test_contamination_sets_the_share_flagged(model):
    assert 15 <= fit(clone(model).set_params(contamination=0.1), cloud_and_outlier()).outliers_.sum() <= 20


@batch
def test_every_parameter_is_checked_by_name(model):
    for name in model.get_params():
        with pytest.raises(ValueError, match=f"{name}=-1"):
            fit(clone(model).set_params(**{name: -1}), cloud_and_outlier())


@batch
def test_works_in_a_pipeline_after_filling_gaps(model):
    X = cloud_and_outlier()
    X[5, 1] = np.nan
    assert make_pipeline(Preparer(), clone(model)).fit_predict(X, [0] + [-1] * 199 + [1])[
        [5, 200]
    ].tolist() == [1, -1]


class Payments:
    """Stands in for the data set that river's checks download: habits, and now and then a burst of fraud."""

    def take(self, count):
        rng, time = np.random.default_rng(0), 0.0
        for number in range(min(count, 4000)):
            fraud = number % 100 >= 97
            time += 5 if fraud else rng.uniform(2000, 6000)
            amount, distance = rng.normal(8 * fraud, 1, 2).tolist()
            shop = int(rng.integers(3, 30) if fraud else rng.integers(3))
            yield {"timestamp": time, "amount": 10 + amount, "distance": distance, "shop": shop}, int(fraud)


def payments_for(model):
    class Suited(Payments):
        def take(self, count):
            for x, y in super().take(count):
                if not isinstance(model, outliers.Velocity):
                    del x["timestamp"]
                yield x, y

    return Suited


@streaming
def test_rivers_checks(model, monkeypatch):
    monkeypatch.setattr(datasets, "CreditCard", payments_for(model))
    assert not model._unit_test_skips()
    checks.check_estimator(model)


@streaming
def test_works_in_a_river_pipeline(model):
    scaled = compose.Select("amount", "distance") | preprocessing.StandardScaler()
    timed = isinstance(model, outliers.Velocity)
    pipeline = (scaled + compose.Select("timestamp" if timed else "shop")) | model.clone()
    scores = {0: [], 1: []}
    for x, fraud in Payments().take(500):
        scores[fraud].append(pipeline.score_one(x))
        pipeline.learn_one(x)
    assert np.mean(scores[1]) > 2 * np.mean(scores[0])


@streaming
def test_streaming_scores_stay_finite_with_ties_and_gaps(model):
    model = model.clone()
    for x in [{"amount": 9.99, "timestamp": 0}] * 80 + [
        {},
        {"amount": None},
        {"amount": np.nan, "new": 1},
    ] * 40:
        assert np.isfinite(model.score_one(x))
        model.learn_one(x)


@streaming
def test_streaming_parameters_are_checked(model):
    with pytest.raises(ValueError, match="window_size=0"):
        model.clone({"window_size": 0})


def test_the_kernels_load_without_scikit_learn_or_river():
    code = "import sys, cardwatch.outliers.kernels.window; print({'sklearn', 'river'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
