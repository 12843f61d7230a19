from datetime import datetime, timedelta

import numpy as np
import pytest
from sklearn.neighbors import LocalOutlierFactor

from cardwatch.outliers import Histogram, Rarity, Velocity, WindowDB, WindowHistogram, WindowKNN, WindowLOF


def taught(model, records):
    for record in records:
        model.learn_one(record if isinstance(record, dict) else dict(enumerate(record)))
    return model


@pytest.mark.parametrize("seen", [20, 64, 150])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_scores_are_those_of_a_batch_fit_on_the_window(seen, offset):
    X = np.random.default_rng(seen).normal(offset, 1, size=(seen + 1, 3))
    past, window, new = X[:-1], X[:-1][-64:], dict(enumerate(X[-1]))
    distances = np.sort(np.linalg.norm(window - X[-1], axis=1))
    factor = -LocalOutlierFactor(5, novelty=True).fit(window).score_samples(X[-1:])[0]
    width = Histogram(buckets=4).fit(window).score_samples(X[-1:])[0]
    assert taught(WindowKNN(), past).score_one(new) == pytest.approx(distances[4], rel=1e-4)
    assert taught(WindowLOF(), past).score_one(new) == pytest.approx(factor, rel=1e-4)
    assert taught(WindowDB(d=2), past).score_one(new) == pytest.approx((distances > 2).mean())
    assert taught(WindowHistogram(4, 64), past).score_one(new) == pytest.approx(width)


def test_only_shared_features_are_compared_and_old_ones_are_forgotten():
    model = taught(WindowKNN(k=1, window_size=4), [{"a": 1, "b": 100}, {"a": 2, "b": 200}, {"a": 3}])
    assert model.score_one({"a": 5, "c": 1e6}) == 2
    assert model.score_one({"a": 3, "b": 157}) == pytest.approx(7)
    assert len(taught(model, [{f"feature {number}": 1} for number in range(100)])._recent.names) == 4


@pytest.mark.parametrize("value", ["text", np.inf])
def test_a_bad_value_is_refused_by_name_and_not_learned(value):
    model = taught(WindowKNN(k=1), [{"a": 1}, {"a": 2}])
    with pytest.raises(ValueError, match="'b'"):
        model.learn_one({"a": 50, "b": value})
    assert model.score_one({"a": 50}) == 48


def test_a_new_value_is_stranger_from_a_stream_of_habit():
    loyal = taught(Rarity(), [{"shop": number % 2} for number in range(100)])
    restless = taught(Rarity(), [{"shop": number // 2} for number in range(100)])
    assert loyal.score_one({"shop": "new"}) > 4 > 1 > restless.score_one({"shop": "new"}) > 0
    assert restless.score_one({"shop": 49}) == 0 < restless.score_one({"shop": 0})


def test_velocity_sees_count_and_spend_in_an_exact_window():
    start = datetime(2025, 1, 1)
    model = taught(
        Velocity(), [{"timestamp": start + timedelta(days=day), "amount": 20} for day in range(30)]
    )
    now = start + timedelta(days=31)
    assert model.score_one({"timestamp": now, "amount": 20}) == 0
    assert model.score_one({"timestamp": now, "amount": 400}) > 10
    taught(model, [{"timestamp": now, "amount": 1}] * 5)
    assert model.score_one({"timestamp": now + timedelta(seconds=3599)}) > 10
    assert model.score_one({"timestamp": now + timedelta(seconds=3600)}) == 0
