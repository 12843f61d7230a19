import math
import re
from collections import Counter

import numpy as np
import pytest
from prometheus_client import CollectorRegistry, Histogram

from cardwatch.engine.local import Engine
from cardwatch.engine.settings import EngineSettings
from cardwatch.metrics.histogram import ArrayHistogram
from cardwatch.metrics.recorder import LEARNER, Metrics
from cardwatch.records.events import Events
from tests.support.docs import ROOT
from tests.support.simulated import simulated_events


def samples(registry, name):
    found = (sample for family in registry.collect() for sample in family.samples)
    return {tuple(sample.labels.values()): sample.value for sample in found if sample.name == name}


@pytest.mark.parametrize("seed", range(5))
def test_an_array_histogram_equals_the_clients_own_on_the_edges_too(seed):
    ours, theirs, edges = CollectorRegistry(), CollectorRegistry(), (0.5, 1, 2)
    by_array, by_value = (
        ArrayHistogram("h", "h", edges, ours),
        Histogram("h", "h", buckets=edges, registry=theirs),
    )
    for size in (0, 1, 200):
        values = np.random.default_rng(seed).integers(0, 12, size) / 4
        by_array.observe(values)
        for value in values:
            by_value.observe(value)
    for name in ("h_bucket", "h_count", "h_sum"):
        assert samples(ours, name) == samples(theirs, name)


def test_a_batch_is_counted_and_its_owners_gauges_leave_with_it():
    registry, engine = CollectorRegistry(), Engine(EngineSettings())
    metrics, (events, _) = Metrics(registry), simulated_events(200, 15)
    scored = engine.score(Events.concat([events, events[-1:]]))
    metrics.count_scored(scored)
    metrics.show_shard(3, engine.shard)
    metrics.show_learner(engine.learner)

    assert samples(registry, "cardwatch_transactions_total") == {(): len(events)}
    assert samples(registry, "cardwatch_duplicate_transactions_total") == {(): 1}
    assert samples(registry, "cardwatch_last_event_timestamp_seconds") == {(): events.rows["time"][-1] / 1e6}
    alerts = Counter((alert.grade, alert.kind) for alert in scored.alerts)
    assert alerts and +Counter(samples(registry, "cardwatch_alerts_total")) == alerts
    assert samples(registry, "cardwatch_customers") == {("3",): len(set(events.rows["customer"]))}
    assert math.isnan(samples(registry, "cardwatch_precision_ratio")[LEARNER, "low"])

    metrics.release(3)
    assert samples(registry, "cardwatch_customers") == samples(registry, "cardwatch_state_bytes") == {}
    assert samples(registry, "cardwatch_model_version") == {(LEARNER,): engine.model.version}


def test_a_producers_fast_clock_never_lowers_the_latency_sum():
    registry = CollectorRegistry()
    Metrics(registry).count_latency(np.array([-5.0, 0.25]))
    assert samples(registry, "cardwatch_latency_seconds_sum") == {(): 0.25}


def test_the_docs_list_exactly_the_metrics():
    registry = CollectorRegistry()
    Metrics(registry)
    names = {family.name + "_total" * (family.type == "counter") for family in registry.collect()}
    section = (ROOT / "docs/operations.md").read_text().split("## Metrics")[1].split("##")[0]
    listed = {f"cardwatch_{name}" for name in re.findall(r"^\| `(\w+)`", section, re.MULTILINE)}
    assert listed == names | {"cardwatch_ready"}
