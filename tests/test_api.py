from operator import itemgetter

import numpy as np
import pytest

from cardwatch import Monitor
from cardwatch.errors import CardwatchError
from tests.support.traffic import Result, crowd, purchase, verdict

ROWS = sorted([*crowd(30, 15), purchase(15.5, "c1", 4000)], key=itemgetter("timestamp"))


def test_one_at_a_time_and_many_at_once_score_as_the_engine_does():
    monitor = Monitor()
    singly = [monitor.score(row) for row in ROWS]
    assert singly == Monitor().score_many(ROWS)
    assert [score.degree for score in singly] == Result(ROWS).scored.degree.tolist()
    assert singly[-1].grade == singly[-1].alerts[0].grade


def test_a_bad_record_names_its_cause_and_changes_nothing():
    monitor = Monitor()
    with pytest.raises(CardwatchError, match=r"transaction 2: .*amount"):
        monitor.score_many([*ROWS[:2], ROWS[2] | {"amount": "much"}])
    with pytest.raises(CardwatchError, match="customer_id"):
        monitor.score({"timestamp": ROWS[0]["timestamp"], "amount": 5})
    assert monitor.score_many(
        row | {"amount": np.float64(row["amount"])} for row in ROWS
    ) == Monitor().score_many(ROWS)


def test_labels_profiles_and_a_saved_model(tmp_path):
    monitor = Monitor(window=32)
    monitor.add_profiles([{"customer_id": "c1", "age": 30}])
    monitor.score_many(ROWS)
    monitor.add_label(verdict(ROWS[-1], 1, is_fraud=False))
    assert monitor.score(purchase(17.5, "c1", 4000)).grade is None
    monitor.save_model(tmp_path / "model")
    first = purchase(20.5, "stranger", 4000)
    assert Monitor().score(first).grade is None
    assert Monitor(model=tmp_path / "model").score(first).alerts[0].kind == "global"
