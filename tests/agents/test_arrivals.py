import json
import math

import numpy as np
import pytest

from cardwatch.agents.arrivals import ORIGIN, Arrivals, merge
from cardwatch.records.events import SECOND
from cardwatch.records.intake import Intake
from cardwatch.records.settings import InputSettings

START = 1_700_000_000


def queue(source, seconds):
    lines = [
        json.dumps({"timestamp": START + int(at), "customer_id": "c", "amount": 1}).encode() for at in seconds
    ]
    origins = np.array([(source, offset, 0) for offset in range(len(lines))], ORIGIN)
    return Arrivals(Intake(InputSettings()).decode(lines, str(source), range(len(lines))).events, origins)


def ids(arrivals):
    return [arrivals.events.text_of(row).transaction_id for row in range(len(arrivals))]


def test_queues_are_interleaved_by_time_up_to_the_limit_and_ties_go_to_the_first():
    merged, counts = merge([queue(0, [1, 3, 9]), queue(1, [2, 3, 4, 5])], (START + 4) * SECOND)
    assert ids(merged) == ["0/0", "1/0", "0/1", "1/1", "1/2"]
    assert counts == [2, 3]
    assert merge([queue(0, [1])], -math.inf) == (None, [0])


def test_one_far_off_timestamp_holds_nothing_up():
    assert merge([queue(0, [1, 10**9, 2])], (START + 5) * SECOND)[1] == [3]


@pytest.mark.parametrize("seed", range(10))
def test_each_queue_keeps_its_order_whatever_its_times(seed):
    rng = np.random.default_rng(seed)
    merged, _ = merge([queue(source, rng.integers(0, 100, 50)) for source in range(3)], math.inf)
    merged = Arrivals.from_state(merged.state())
    assert ids(merged) == [f"{source}/{offset}" for source, offset, _ in merged.origins.tolist()]
    for source in range(3):
        assert merged.origins["offset"][merged.origins["source"] == source].tolist() == list(range(50))
