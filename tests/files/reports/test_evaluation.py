import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from cardwatch.files.reports.evaluation import Ranking, card_precision


@pytest.mark.parametrize("seed", range(20))
def test_average_precision_equals_scikit_learns_with_ties(seed):
    rng = np.random.default_rng(seed)
    fraud = np.append(rng.random(300) < 0.1, True)
    score = np.round(rng.normal(size=301) + fraud, seed % 3)
    ranking = Ranking(score, fraud, np.ones(301))
    assert ranking.average_precision() == pytest.approx(average_precision_score(fraud, score))


def test_a_threshold_on_five_transactions():
    fraud = np.array([True, False, True, False, True])
    ranking = Ranking(np.array([5.0, 4, 3, 2, 1]), fraud, np.array([10.0, 999, 30, 999, 60]))
    third = ranking.threshold(3)
    assert (third, ranking.flagged(third), ranking.money_share(third)) == (3, 3, 0.4)
    assert ranking.precision(third) == ranking.recall(third) == 2 / 3
    assert (ranking.precision(9), ranking.recall(9), ranking.money_share(9)) == (0, 0, 0)


def test_a_caught_card_is_blocked_and_gives_its_place_to_the_next():
    rows = [
        (0, 0, 9, True),
        (0, 1, 5, False),
        (0, 2, 1, True),
        (1, 0, 9, True),
        (1, 1, 5, False),
        (1, 2, 1, True),
    ]
    card_days = pl.DataFrame(rows, schema=["day", "card", "score", "fraud"], orient="row")
    assert card_precision(card_days, "score", [1, 2]) == [1 / 2, 2 / 4]


@pytest.mark.parametrize(
    ("scores", "raised"), [(range(100), 2), ([0] * 90 + [1] * 10, 10), ([0] * 99 + [1], 1), ([1] * 100, 0)]
)
def test_the_top_share_includes_a_ceiling_but_not_a_constant(scores, raised):
    scores = np.array(scores, float)
    assert Ranking(scores, scores < 0, scores).among_top(scores, 0.02).sum() == raised
