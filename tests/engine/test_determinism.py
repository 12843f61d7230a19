import numpy as np
import pytest

from cardwatch import storage
from cardwatch.engine.learner import Learner
from cardwatch.engine.local import Engine
from cardwatch.engine.model import Model
from cardwatch.engine.observations import Observations
from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.shard import Shard
from cardwatch.errors import CardwatchError
from cardwatch.records.profile import Profile
from tests.support.docs import run_shell
from tests.support.traffic import Result, crowd, events_of, purchase, verdict

SETTINGS = EngineSettings(ledger_rows=6000)
PROFILES = [Profile(f"c{card}", age=20 + card % 50, region=f"r{card % 5}") for card in range(200)]


@pytest.fixture(scope="module")
def events():
    frauds = [purchase(n / 6 + 0.01, f"c{n % 200}", 30, merchant_id=f"m{n % 9}") for n in range(280)]
    return events_of(crowd(200, 50) + frauds, [verdict(row, 2) for row in frauds])


def stored(state):
    return storage.unpack("state", storage.pack("state", state))


def run(events, cuts=(), restart=False):
    engine, degrees, alerts = Engine(SETTINGS), [], []
    engine.add_profiles(PROFILES)
    for start, stop in zip([0, *cuts], [*cuts, len(events)], strict=True):
        scored = engine.score(events[start:stop])
        degrees += scored.degree.tolist()
        alerts += [alert for alert in scored.alerts if not alert.subject]
        if restart:
            engine = Engine.from_state(SETTINGS, stored(engine.state()))
    return degrees, alerts, engine


@pytest.fixture(scope="module")
def whole(events):
    degrees, alerts, engine = run(events)
    assert engine.learner.status()["ranker"] == "labels"
    return degrees, alerts, engine


@pytest.mark.parametrize(("seed", "cuts", "restart"), [(0, 3, False), (1, 3000, False), (2, 25, True)])
def test_scores_depend_neither_on_batches_nor_on_restarts(events, whole, seed, cuts, restart):
    places = np.sort(np.random.default_rng(seed).integers(len(events), size=cuts))
    assert run(events, places, restart)[:2] == whole[:2]


@pytest.mark.parametrize("kept", [10, 777, 15_000])
def test_scores_do_not_depend_on_later_rows(events, whole, kept):
    degrees = run(events[:kept])[0]
    assert degrees == whole[0][: len(degrees)]


def test_with_a_fixed_model_shards_alert_as_one_does(events, whole):
    model = Model.from_bytes(whole[2].model.to_bytes())

    def alerts(shards):
        parts = (events[events.rows["customer"] % shards == shard] for shard in range(shards))
        found = [
            alert for part in parts for alert in Shard(SETTINGS, model, learning=False).score(part).alerts
        ]
        return sorted(found, key=lambda alert: alert.alert_id)

    assert alerts(3) == alerts(1) != []


def test_a_restored_learner_goes_on_as_the_original(events):
    shard, learner, twin = Shard(SETTINGS), Learner(SETTINGS), Learner(SETTINGS)
    shard.add_profiles(PROFILES)
    for start in range(0, len(events), 500):
        record = shard.score(events[start : start + 500]).observations.to_bytes()
        twin = Learner.from_state(SETTINGS, stored(twin.state()))
        alerts = [each.observe(Observations.from_bytes(record)).alerts for each in (learner, twin)]
        if job := learner.training():
            result = job()
            learner.adopt(result)
            twin.adopt(result)
            assert twin.adopt(result).model is None
        assert alerts[0] == alerts[1]
        assert twin.model.to_bytes() == learner.model.to_bytes()
        shard.adopt(learner.model)
    assert len(learner.model.trees)


def test_a_learner_fed_by_a_trickle_stores_no_more_than_one_fed_by_a_batch(events):
    def size_after(batch):
        shard, learner = Shard(SETTINGS), Learner(SETTINGS)
        for start in range(0, 1000, batch):
            learner.absorb(shard.score(events[start : start + batch]).observations)
        return storage.packed_size("state", learner.state())

    assert size_after(1) == size_after(1000)


def test_the_ledger_is_bounded(whole):
    assert len(whole[2].shard.state()["ledger"]) < 6000 + 8192


def test_another_window_is_refused(whole):
    with pytest.raises(CardwatchError, match="set window = 64"):
        Shard.from_state(EngineSettings(window=32), whole[2].shard.state())


def test_idle_customers_are_evicted_also_after_a_restore():
    settings = EngineSettings(expiry_days=10)
    shard = Shard(settings)
    shard.score(events_of([purchase(0.5, f"once{card}", 20) for card in range(500)]))
    shard = Shard.from_state(settings, stored(shard.state()))
    later = events_of([purchase(20 + n / 1000, f"c{n % 7}", 20) for n in range(17_000)])
    held_back = Shard.from_state(settings, stored(shard.state()))
    held_back.score(later, watermark=int(later.rows["time"][0]) // 2)
    shard.score(later)
    assert (shard.customers, held_back.customers) == (7, 507)


def test_one_wrong_year_costs_nobody_their_history():
    rows = crowd(200, 45)
    events, probes = events_of(rows), [purchase(45.5, card, 5000) for card in ("c1", "c2")]
    engine = Result([]).engine
    engine.score(events[:-300])
    engine.score(events_of([purchase(9000.5, "c1", 40)]))
    engine.score(events[-300:])
    assert [alert.confidence > 0.8 for alert in engine.score(events_of(probes)).alerts] == [True, True]
    assert engine.model.time <= events.rows["time"][-1]


def test_a_fresh_compilation_scores_exactly_as_the_cached_one(tmp_path):
    script = """
    cardwatch simulate traffic.csv --customers 300 --days 40
    for run in fresh cached; do cardwatch run traffic.csv --label-delay 2d --scores $run.csv; done
    """
    done = run_shell(script, tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))
    assert done.stderr.count("Compiling") == 1
    same = (tmp_path / "fresh.csv").read_bytes() == (tmp_path / "cached.csv").read_bytes()
    assert same
