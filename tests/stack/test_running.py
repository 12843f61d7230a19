"""docker-compose.yml's services, run natively: real Kafka, two workers, traffic and Prometheus."""

import json
import re
import subprocess
import time
from collections import Counter
from functools import partial
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
import yaml

from cardwatch.agents.follower import read_topic
from cardwatch.agents.publisher import publishing
from cardwatch.agents.settings import KafkaSettings
from devtools.broker import free_port
from devtools.programs import require
from devtools.stack import KAFKA_PORT, PORTS, PROMETHEUS_PORT, ROOT, WORKER_PORTS, Stack

GARBAGE = [b"not json", b"{", b'{"customer_id": "c1"}']


@pytest.fixture(scope="module")
def stack():
    with Stack({port: free_port() for port in PORTS}) as running:
        yield running


@pytest.fixture(scope="module")
def kafka(stack):
    return KafkaSettings(brokers=stack.address(KAFKA_PORT))


def get(stack, port, path):
    with urlopen(f"http://{stack.address(port)}{path}", timeout=30) as response:
        return response.read().decode()


def query(stack, expression):
    answer = get(stack, PROMETHEUS_PORT, f"/api/v1/query?{urlencode({'query': expression})}")
    return json.loads(answer)["data"]["result"]


def totals(stack, metric, label):
    rows = query(stack, f"sum by ({label}) (cardwatch_{metric}) > 0")
    return {row["metric"][label]: int(row["value"][1]) for row in rows}


def stored(kafka, role):
    batches = read_topic(kafka, kafka.topic(role), follow=False, notify=print)
    return [json.loads(value) for batch in batches for value in batch]


def eventually(stack, observe, expected):
    deadline = time.monotonic() + 180
    while (observed := observe()) != expected and time.monotonic() < deadline:
        stack.check()
        time.sleep(1)
    assert observed == expected


def expect_totals(stack, metric, label, expected):
    eventually(stack, partial(totals, stack, metric, label), expected)


def test_every_panels_query_returns_data(stack):
    variables = {"$job": "cardwatch", "$__rate_interval": "1m", "$__range": "1h"}
    expressions = [
        re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"]).removesuffix(" or vector(0)")
        for path in ROOT.glob("config/grafana/dashboards/*.json")
        for panel in json.loads(path.read_text())["panels"]
        for target in panel["targets"]
    ]
    assert len(expressions) > 30
    eventually(stack, lambda: [one for one in expressions if not query(stack, one)], [])


def test_the_rules_run_and_name_only_metrics_that_exist(stack):
    (group,) = yaml.safe_load((ROOT / "config/prometheus/rules.yml").read_text())["groups"]
    names = {name for rule in group["rules"] for name in re.findall(r"[\w:]*cardwatch_[\w:]+", rule["expr"])}
    eventually(stack, lambda: [name for name in names if not query(stack, name)], [])
    (loaded,) = json.loads(get(stack, PROMETHEUS_PORT, "/api/v1/rules"))["data"]["groups"]
    assert len(loaded["rules"]) == len(group["rules"])
    assert not any(rule.get("lastError") for rule in loaded["rules"])


@pytest.mark.parametrize("port", WORKER_PORTS)
def test_promtool_passes_the_metrics_and_no_label_names_a_card_or_merchant(stack, port):
    text = get(stack, port, "/metrics")
    done = subprocess.run(
        [require("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert not re.search(r'"[cm]\d{6}"', text)


def test_each_shard_is_shown_by_one_worker_and_both_have_some(stack):
    owners = "count by (owner) (cardwatch_customers)"
    eventually(stack, lambda: [row["value"][1] for row in query(stack, owners)], ["1"] * 4)
    eventually(stack, lambda: len(totals(stack, "transactions_total", "instance")), 2)


def test_totals_match_the_topics_after_the_traffic_restarts_and_a_worker_crashes(stack, kafka):
    stack.stop("traffic")
    before = len(stored(kafka, "transactions"))
    stack.start("traffic")
    eventually(stack, lambda: len(stored(kafka, "transactions")) > before + 1000, True)
    stack.stop("traffic")
    sent = stored(kafka, "transactions")
    distinct = len({row["transaction_id"] for row in sent})
    assert len(sent) - distinct <= 300  # the second's worth that was in flight
    with publishing(kafka, kafka.topic("transactions")) as publisher:
        publisher.send(GARBAGE, GARBAGE)

    for metric in ("transactions_total", "degree_count", "latency_seconds_count"):
        expect_totals(stack, metric, "job", {"cardwatch": distinct})
    expect_totals(stack, "rejects_total", "cause", {"malformed": 2, "missing_field": 1})
    expect_totals(stack, "lag_records", "stage", {})
    alerts = stored(kafka, "alerts")
    assert alerts
    for label in ("grade", "kind"):
        expect_totals(stack, "alerts_total", label, Counter(alert[label] for alert in alerts))
    reasons = Counter(reason["code"] for alert in alerts for reason in alert["reasons"])
    expect_totals(stack, "alert_reasons_total", "reason", reasons)

    # The survivor replays the other's shards, and must count none of it.
    survivor = stack.address(WORKER_PORTS[0])
    own = totals(stack, "transactions_total", "instance")[survivor]
    with stack.processes.pop("worker-2") as crashed:
        crashed.kill()
    expect_totals(stack, "customers", "instance", {survivor: len({row["customer_id"] for row in sent})})
    assert totals(stack, "transactions_total", "instance") == {survivor: own}
