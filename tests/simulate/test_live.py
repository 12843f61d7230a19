from datetime import UTC, date, datetime
from itertools import islice

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cardwatch.errors import CardwatchError
from cardwatch.simulate.live import Place, arrivals
from cardwatch.simulate.traffic import Simulator

SIMULATOR = Simulator(200, seed=1)


def joined(batches):
    transactions, labels = zip(*batches, strict=True)
    return pl.concat(transactions), pl.concat(labels)


def test_it_sends_the_simulators_rows_and_each_label_once_it_is_known():
    sent, labels = joined(islice(arrivals(SIMULATOR, 90), 100))
    expected = SIMULATOR.take(40)
    assert_frame_equal(sent, expected.transactions.head(len(sent)))
    known = expected.labels.filter(pl.col("timestamp") <= sent["timestamp"][-1])
    assert len(known) > 10
    assert_frame_equal(labels, known)


def test_it_catches_up_with_the_clock_and_then_waits_for_it():
    began = now = datetime(2025, 1, 3, 12, tzinfo=UTC).timestamp()

    def sleep(seconds):
        nonlocal now
        now += seconds

    for batch in islice(arrivals(SIMULATOR, 500, clock=lambda: now, sleep=sleep), 50):
        assert batch.transactions["timestamp"][-1].timestamp() <= now
    assert batch.transactions["timestamp"][0].timestamp() == now > began


def test_resuming_neither_repeats_nor_skips():
    whole = list(islice(arrivals(SIMULATOR, 70), 90))
    skipped = len(joined(whole[:53])[0])
    rest = islice(arrivals(SIMULATOR, 70, skipped), 37)
    for resumed, expected in zip(joined(rest), joined(whole[53:]), strict=True):
        assert len(expected)
        assert_frame_equal(resumed, expected)


def test_a_saved_place_is_only_for_the_same_traffic(tmp_path):
    saved, path = Place(200, 1, date(2025, 1, 1), 1234), tmp_path / "place"
    assert saved.resumed_from(path) == saved
    saved.save(path)
    assert Place(200, 1, date(2025, 6, 1)).resumed_from(path) == saved
    with pytest.raises(CardwatchError, match="--customers 200 --seed 1"):
        Place(200, 2, date(2025, 1, 1)).resumed_from(path)
