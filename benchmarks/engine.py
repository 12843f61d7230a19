"""Times the engine beside river on one core: `python -m benchmarks.engine`.

The traffic is simulated. Every rate is transactions per second of CPU time, on full windows.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import polars as pl
from river import anomaly, neighbors

from benchmarks.files import peer_rate
from cardwatch import Monitor
from cardwatch.engine.cards import LEDGER
from cardwatch.engine.learner import Learner
from cardwatch.engine.local import Engine
from cardwatch.engine.model import Model
from cardwatch.engine.observations import Observations
from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.shard import Shard
from cardwatch.records.events import DAY, EVENT, SEPARATOR, Events, Kind
from cardwatch.records.intake import Intake
from cardwatch.records.settings import InputSettings
from cardwatch.simulate.traffic import Simulator
from cardwatch.storage import Packer, packed_size

BATCH = 20_000
SETTINGS = EngineSettings()


def rate(count: int, work: Callable[[], Any]) -> float:
    start = time.process_time()
    work()
    return count / (time.process_time() - start)


def feed(engine: Engine | Shard, events: Events) -> None:
    for start in range(0, len(events), BATCH):
        engine.score(events[start : start + BATCH])


def second_half_rate(engine: Engine, events: Events) -> float:
    first, second = events[: len(events) // 2], events[len(events) // 2 :]
    feed(engine, first)
    return rate(int((second.rows["kind"] < Kind.FRAUD_LABEL).sum()), lambda: feed(engine, second))


def events_of(frame: pl.DataFrame, what: Any) -> Events:
    payloads = [msgspec.json.encode(row) for row in frame.iter_rows(named=True)]
    return Intake(InputSettings()).decode(payloads, what, range(len(payloads)), what).events


def river_lof_rate(rows: pl.DataFrame) -> float:
    """One window for all cards, which spares river the look-up."""
    points = rows.head(3000).select(
        level=pl.col("amount").abs().log1p(), hour=pl.col("timestamp").dt.hour() / 24
    )
    records, model = (
        points.to_dicts(),
        anomaly.LocalOutlierFactor(n_neighbors=5, engine=neighbors.LazySearch(window_size=64)),
    )
    return rate(
        len(records), lambda: [(model.score_one(record), model.learn_one(record)) for record in records]
    )


def api_rates(rows: pl.DataFrame) -> tuple[float, float]:
    records = rows.head(300_000).to_dicts()
    monitor = Monitor()
    monitor.score_many(records[:200_000])
    monitor.score(records[200_000])
    singly = rate(49_999, lambda: [monitor.score(record).degree for record in records[200_001:250_000]])
    return singly, rate(50_000, lambda: monitor.score_many(records[250_000:]))


def with_customers(customers: int, model: Model) -> tuple[float, Shard]:
    """Every window is a copy of one full one, to save the filling."""
    random = np.random.default_rng(0)

    def purchases(names: np.ndarray, days: np.ndarray) -> Events:
        rows = np.zeros(len(names), EVENT)
        rows["time"], rows["latitude"] = (20_000 + days) * DAY, np.nan
        rows["amount"] = rows["value"] = random.lognormal(3.5, 0.5, len(names))
        text = (
            SEPARATOR.join([f"{day}", f"c{name}", "m", "", "", "", "", ""])
            for name, day in zip(names, days, strict=True)
        )
        return Events.build(rows, "".join(text).encode())

    template = Shard(SETTINGS, model, learning=False)
    template.score(purchases(np.zeros(64, int), np.sort(random.uniform(0, 64, 64))))
    state = template.state()
    state["cards"] = np.tile(state["cards"].view(np.uint8), customers).view(state["cards"].dtype)
    state["cards"]["key"] = purchases(np.arange(customers), np.zeros(customers)).rows["customer"]
    shard = Shard.from_state(SETTINGS, state, learning=False)
    count = 400_000
    events = purchases(random.integers(customers, size=count), 64 + np.arange(count) / customers)
    feed(shard, events[: count // 4])
    return rate(count * 3 // 4, lambda: feed(shard, events[count // 4 :])), shard


def snapshot_milliseconds(shard: Shard) -> float:
    packer = Packer(packed_size("shard", shard.state()))
    return 1000 / rate(1, lambda: packer.copy("shard", shard.state()))


def hot_rate(model: Model) -> float:
    rows = np.zeros(1_000_000, EVENT)
    rows["time"], rows["latitude"] = 20_000 * DAY + 1 + np.arange(len(rows)) * DAY // 20_000, np.nan
    rows["amount"] = rows["value"] = np.random.default_rng(0).lognormal(3.5, 0.5, len(rows))
    text = "".join(
        SEPARATOR.join([str(number), "hot", "m", "", "", "", "", ""]) for number in range(len(rows))
    )
    return second_half_rate(Engine(SETTINGS, model), Events.build(rows, text.encode()))


def learner_ceiling(events: Events) -> tuple[float, float]:
    """Transactions a second that the learner alone can follow, and the bytes it receives for each."""
    shard, learner, seconds, size = Shard(SETTINGS), Learner(SETTINGS), 0.0, 0
    for start in range(0, len(events), 5000):
        record = shard.score(events[start : start + 5000]).observations.to_bytes()
        began = time.process_time()
        learner.observe(Observations.from_bytes(record))
        if start >= len(events) // 2:
            seconds, size = seconds + time.process_time() - began, size + len(record)
        shard.adopt(learner.model)
    return len(events) / 2 / seconds, size / (len(events) / 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1_000_000, help="for the test of many customers")
    many = parser.parse_args().customers
    rows, labels = Simulator(5000, seed=1).take(100)
    events = events_of(rows, "transactions")
    labelled = Events.concat([events, events_of(labels, "labels")])
    labelled = labelled[np.argsort(labelled.rows["time"], kind="stable")]
    trees, lof = peer_rate(rows), river_lof_rate(rows)
    learning, ranking = Engine(SETTINGS), Engine(SETTINGS)

    def show(name: str, value: float, beside: str = "HalfSpaceTrees", peer: float = trees) -> None:
        print(f"{name:44}{value:12,.0f}/s {value / peer:7.2f} x {beside}", flush=True)

    show("river MinMaxScaler | HalfSpaceTrees", trees)
    show("river LocalOutlierFactor, window of 64", lof)
    show("engine, learning", second_half_rate(learning, events))
    show("engine, learning from labels", second_half_rate(ranking, labelled))
    show("engine, fixed model", second_half_rate(Engine(SETTINGS, learning.model), events))
    show(
        f"engine, fixed model with {len(ranking.model.trees)} trees",
        second_half_rate(Engine(SETTINGS, ranking.model), events),
    )
    singly, listed = api_rates(rows)
    show("Monitor.score, learning", singly, "LocalOutlierFactor", lof)
    show("Monitor.score_many, learning", listed)
    few, _ = with_customers(5000, learning.model)
    crowded, shard = with_customers(many, learning.model)
    size = shard.nbytes["windows"] / many
    show(f"{many:,} customers", crowded, "5,000 customers", few)
    show("one customer, a million transactions", hot_rate(learning.model), "5,000 customers", few)
    _, shard = with_customers(100_000, learning.model)
    for name, copied in (
        ("100,000 full windows", shard),
        ("5,000 windows and a full ledger", learning.shard),
    ):
        print(f"a snapshot stops a shard with {name} for {snapshot_milliseconds(copied):.0f} ms")
    ceiling, received = learner_ceiling(events)
    show("the learner alone", ceiling)
    print(f"bytes: {size:,.0f} a customer; {LEDGER.itemsize} a ledger row; {received:.0f} to the learner")


if __name__ == "__main__":
    main()
