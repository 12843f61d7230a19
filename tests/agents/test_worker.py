"""`cardwatch worker` on a good day."""

import json
import re
from datetime import timedelta
from itertools import islice

import polars as pl

from cardwatch.agents.arrivals import Arrivals
from cardwatch.agents.delivery import refusals
from cardwatch.agents.delivery.entries import Assembler
from cardwatch.agents.delivery.layout import Layout
from cardwatch.engine.shard import Shard
from cardwatch.simulate.traffic import Simulator
from devtools.workers import drain, wait_for
from tests.support.docs import ROOT, block, run_shell
from tests.support.program import cardwatch, variables_of
from tests.support.records import stored_records
from tests.support.trial import events_of

PAGE = "docs/delivery.md"


def test_it_needs_a_secret_and_says_how_to_make_one():
    message = cardwatch("worker", status=2).stderr
    assert block(PAGE, "sh", "export").splitlines()[0] in message


def test_a_model_that_cannot_be_read_is_named(kafka, tmp_path):
    (tmp_path / "model").write_text("no model")
    variables = {"CARDWATCH_SECRET": "s", "CARDWATCH_METRICS_PORT": "0"}
    done = cardwatch("worker", "--model", tmp_path / "model", settings=kafka, variables=variables, status=2)
    assert f"{tmp_path / 'model'}: this is not a Cardwatch model" in done.stderr


def test_two_workers_with_a_fixed_model_give_the_alerts_of_run(trial, tmp_path):
    # No ids, so that `produce` must derive the same ones as `run`.
    transactions = Simulator(300, seed=5).take(30).transactions.drop("transaction_id", "original_id")
    transactions.write_parquet(path := tmp_path / "transactions.parquet")
    trial.start(), trial.start()
    trial.settled()
    cardwatch("produce", path, settings=trial.settings)
    expected = cardwatch("run", path, "--model", tmp_path / "model", settings=trial.settings).stdout
    trial.finish()

    records = stored_records(trial.settings, trial.settings.topic("alerts"))
    assert sorted(record.value.decode() for record in records) == sorted(expected.splitlines()) != []
    for record in records:
        alert = json.loads(record.value)
        assert record.key.decode() == alert["customer_id"]
        assert record.headers == (("grade", alert["grade"].encode()),)


def test_the_page_runs_two_workers_from_history(kafka, tmp_path):
    transactions = Simulator(300, seed=6).take(40).transactions
    history, today = transactions.head(15_000), transactions.slice(15_000)
    history.write_csv(tmp_path / "history.csv")
    today.write_csv(tmp_path / "today.csv")
    script = f"""
        trap 'kill $(jobs -p); wait' EXIT
        {block(PAGE, "sh", "export")}
        {block(PAGE, "sh", "--history")}
        python -c '{DRAIN}'
    """
    log = run_shell(script, tmp_path, **variables_of(kafka), PYTHONPATH=str(ROOT)).stderr
    assert len(set(re.findall(r"Metrics are at (\S+)", log))) == 2
    alerts = [json.loads(record.value) for record in stored_records(kafka, kafka.topic("alerts"))]
    assert set() < {alert["transaction_id"] for alert in alerts} - {None} <= set(today["transaction_id"])


def test_history_in_a_topic_of_its_own_goes_before_live_input_that_is_already_waiting(trial, tmp_path):
    history = [line for _, line in islice(trial.traffic, 8000)]
    (tmp_path / "history.jsonl").write_bytes(b"\n".join(history))
    trial.send(6000)
    own_topic = {"transactions_topic": f"{trial.settings.name}.history"}
    settings = trial.settings.model_copy(update=own_topic)
    cardwatch("produce", tmp_path / "history.jsonl", "--history", settings=settings)
    worker = trial.start(**own_topic)
    drain(settings, [worker], learning=False)
    worker.terminate()
    trial.start()
    trial.finish()

    undisturbed = Shard(trial.settings, trial.model, learning=False)
    undisturbed.score(events_of(trial.settings, history))
    expected = undisturbed.score(events_of(trial.settings, trial.sent)).alerts
    published = {alert["transaction_id"]: alert["degree"] for alert in trial.published("alerts")}
    assert published == {alert.transaction_id: alert.degree for alert in expected} != {}


DRAIN = """
from types import SimpleNamespace
from cardwatch.agents.delivery.layout import worker_topics
from cardwatch.agents.topics import describe_topics
from cardwatch.config import load_settings
from devtools.workers import drain, wait_for
settings = load_settings()
topics = worker_topics(settings)
wait_for(lambda: len(describe_topics(settings, topics)) == len(topics), "the topics")
drain(settings, [SimpleNamespace(status=None)], learning=True)
"""


def test_the_page_quotes_each_refusal(kafka):
    layout, page = Layout(kafka, 4), (ROOT / PAGE).read_text()
    quoted = re.findall(r"^\| `([^`]+)`", page[page.index("## Refusals") :], re.MULTILINE)
    for refusal in [
        refusals.shards_changed(layout, 5),
        refusals.key_changed(layout),
        refusals.state_lost(layout, ""),
        refusals.window_changed(layout, 64, 32),
        refusals.too_few_partitions(layout, layout.internal_topics[0]),
        refusals.record_lost(layout, ""),
        refusals.output_deleted("topic"),
        refusals.state_deleted(layout),
        refusals.input_recreated("topic"),
        refusals.input_expired("topic", 0, 0),
    ]:
        assert any(words in str(refusal) for words in quoted), refusal


def test_a_backlog_of_all_four_inputs_is_read_in_order_and_the_learner_teaches(trial_with):
    trial = trial_with(learning=True, partitions=1)
    simulator = Simulator(500, seed=7)
    transactions, labels = simulator.take(40)
    snoozed = transactions.filter(pl.col("is_fraud") == 1)["customer_id"][-1]
    labels = labels.filter(pl.col("timestamp") < transactions["timestamp"].max() - timedelta(days=1))
    for role, frame in [("labels", labels), ("transactions", transactions), ("profiles", simulator.profiles)]:
        trial.publish(role, [json.loads(line) for line in frame.write_ndjson().splitlines()])
    trial.publish("controls", [{"action": "snooze", "subject": snoozed, "until": "2030-01-01T00:00:00Z"}, {}])
    worker = trial.start(snapshot_seconds=3600)
    wait_for(lambda: worker.metric("cardwatch_labels_total") == len(labels), "the labels")
    trial.drain()
    wait_for(lambda: all(sample.value for sample in worker.samples("cardwatch_model_version")), "models")
    assert worker.metric("cardwatch_latency_seconds_count") == len(transactions)
    assert worker.metric("cardwatch_suppressed_alerts_total") > 0
    trial.finish()

    assert snoozed not in {alert["customer_id"] for alert in trial.published("alerts")}
    assert [reject["topic"] for reject in trial.published("rejects")] == [trial.settings.topic("controls")]
    assert sum(len(shard.state()["profiles"]) for shard in trial.shards()) == 500
    assert len(trial.published("scores")) == len(transactions)
    log = [record for record in stored_records(trial.settings, trial.layout.events) if record.partition == 0]
    entries = [entry for entry in Assembler().entries(log) if entry["kind"] != "model"]
    kinds = [entry["kind"] for entry in entries]
    assert set(kinds[kinds.index("events") :]) == {"events"}
    times = [
        time
        for entry in entries
        if "events" in entry
        for time in Arrivals.from_state(entry).events.rows["time"]
    ]
    assert times == sorted(times)
