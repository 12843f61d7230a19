import lightgbm
import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from cardwatch.engine.features import FEATURES, RULE
from cardwatch.engine.model import TREE_DEPTH
from cardwatch.engine.population.ranker import average_precision
from cardwatch.engine.population.trees import lay_out
from cardwatch.engine.scoring.evidence import rank_all
from tests.support.traffic import START, Result, crowd, purchase, verdict

DAYS = 60


@pytest.fixture(scope="module")
def traffic():
    """Half of the fraud is large, and half is small sums at dawn that only labels reveal."""
    random = np.random.default_rng(3)
    frauds = [
        purchase(
            random.integers(DAYS) + (0.27 if small else random.uniform(0.3, 0.9)) + number / 86_400,
            f"c{random.integers(300)}",
            25 if small else 300,
            merchant_id=f"m{random.integers(100)}",
        )
        for number, small in enumerate([True, False] * 200)
    ]
    return crowd(300, DAYS), frauds


def precision(traffic, labels):
    genuine, frauds = traffic
    result = Result(genuine + frauds, labels)
    late = [[row for row in rows if row["timestamp"] > START + 40 * 86_400] for rows in traffic]
    truth = [False] * len(late[0]) + [True] * len(late[1])
    return average_precision_score(truth, result.degrees(late[0] + late[1])), result, result.degrees(late[0])


@pytest.fixture(scope="module")
def unlabelled(traffic):
    return precision(traffic, [])[0]


@pytest.mark.parametrize("verdicts_too", [False, True])
def test_late_reports_train_a_ranker_that_stays_calibrated(traffic, unlabelled, verdicts_too):
    genuine, frauds = traffic
    labels = [verdict(row, 5) for row in frauds] + [verdict(row, 5, False) for row in genuine * verdicts_too]
    score, result, ordinary = precision(traffic, labels)
    status = result.engine.learner.status()
    assert status["ranker"] == "labels"
    assert score > max(unlabelled + 0.15, 0.85)
    assert 0.004 < (ordinary >= 2).mean() < 0.025
    assert (
        status["confirmed"]["high"] / status["matured"]["high"]
        > status["confirmed"]["low"] / status["matured"]["low"]
    )


@pytest.mark.parametrize("case", ["wrong", "inverted", "few", "genuine only"])
def test_poor_labels_do_no_harm(traffic, unlabelled, case):
    genuine, frauds = traffic
    labels = {
        "wrong": [verdict(row, 5) for row in genuine[::80]],
        "inverted": [verdict(row, 5) for row in genuine] + [verdict(row, 5, False) for row in frauds],
        "few": [verdict(row, 5) for row in frauds[::40]],
        "genuine only": [verdict(row, 5, False) for row in genuine],
    }[case]
    score, result, _ = precision(traffic, labels)
    assert result.engine.learner.status()["ranker"] == "none"
    assert score > unlabelled - 0.02


def test_the_kernel_ranks_as_lightgbm_does():
    random = np.random.default_rng(0)
    features = random.normal(size=(2000, len(FEATURES))).astype(np.float32)
    truth = features[:, 0] * features[:, 3] + random.normal(size=2000) > 1
    parameters = {
        "objective": "binary",
        "max_depth": TREE_DEPTH,
        "num_leaves": 12,
        "verbosity": -1,
        "num_threads": 1,
    }
    booster = lightgbm.train(parameters, lightgbm.Dataset(features, truth), 20)
    scores = np.empty(2000, np.float32)
    rank_all(lay_out(booster.dump_model()), features, scores)
    assert scores == pytest.approx(booster.predict(features, raw_score=True) + features[:, RULE], abs=1e-4)


def test_weighted_average_precision_equals_scikit_learns():
    random = np.random.default_rng(0)
    truth, scores, weights = random.random(500) < 0.2, random.random(500), random.uniform(1, 30, 500)
    assert average_precision(truth, scores, weights) == pytest.approx(
        average_precision_score(truth, scores, sample_weight=weights)
    )
