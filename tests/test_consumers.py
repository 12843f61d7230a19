"""docs/alerts.md, against one real worker."""

import json
import subprocess
import sys
import uuid

import pytest
from jsonschema import Draft202012Validator

from cardwatch.agents.publisher import publishing
from cardwatch.agents.worker_settings import WorkerSettings
from devtools.workers import wait_for
from tests.support.docs import block, run_shell, shell_environment
from tests.support.program import cardwatch, variables_of
from tests.support.records import send_odd_card, send_transactions, stored_records
from tests.support.workers import TrappedWorker

PAGE = "docs/alerts.md"


@pytest.fixture
def settings(broker):
    name = f"test-{uuid.uuid4().hex[:8]}"
    return WorkerSettings(brokers=broker.address, name=name, secret="key", shards=2, metrics_port=0)


@pytest.fixture
def worker(settings, tmp_path):
    process = TrappedWorker(settings, tmp_path / "worker")
    try:
        wait_for(lambda: process.ready, lambda: process.log)
        yield process
    finally:
        process.kill()


def wait_until_scored(worker, count):
    wait_for(lambda: worker.metric("cardwatch_transactions_total") == count, lambda: worker.log)


def test_real_alerts_fit_the_schema_and_reach_each_documented_reader(settings, worker, tmp_path):
    cardwatch("simulate", tmp_path / "traffic.csv", "--customers", 300, "--days", 25)
    cardwatch("produce", tmp_path / "traffic.csv", settings=settings)
    wait_until_scored(worker, len((tmp_path / "traffic.csv").read_text().splitlines()) - 1)
    topic = settings.topic("alerts")
    wait_for(
        lambda: any(b'"customer_id":null' in r.value for r in stored_records(settings, topic)), "a group"
    )
    worker.terminate()

    variables = variables_of(settings)
    table = run_shell(block(PAGE, "sh", "--no-follow") + block(PAGE, "sh", "schema"), tmp_path, **variables)
    assert {row.split()[2] for row in table.stdout.splitlines()[1:]} == {"high", "critical"}
    alerts = [json.loads(line) for line in (tmp_path / "alerts.jsonl").read_text().splitlines()]
    schema = Draft202012Validator(json.loads((tmp_path / "alert.schema.json").read_text()))
    for alert, record in zip(alerts, stored_records(settings, topic), strict=True):
        schema.validate(alert)
        assert record.key.decode() == (alert["customer_id"] or alert["subject"])
        assert dict(record.headers)["grade"].decode() == alert["grade"]

    source = block(PAGE, "python")
    expected = [f"{a['alert_id']} {a['reasons'][0]['text']}\n" for a in alerts if a["grade"] != "low"]
    assert len(source.splitlines()) <= 15 and 0 < len(expected) < len(alerts)
    options = {"stdout": subprocess.PIPE, "text": True, "env": shell_environment(**variables)}
    with subprocess.Popen([sys.executable, "-c", source], **options) as consumer:
        try:
            assert [consumer.stdout.readline() for _ in expected] == expected
        finally:
            consumer.kill()


def test_controls_take_effect_without_a_restart_and_are_counted(settings, worker, tmp_path):
    def go_abroad(customer):
        visits = [("GB", f"2025-01-{day:02}T09:00:00Z") for day in range(1, 28)]
        visits += [("AU", "2025-02-02T01:00:00Z"), ("NZ", "2025-02-02T04:00:00Z")]
        visits += [("FJ", "2025-02-02T07:00:00Z"), ("JP", "2025-02-02T10:00:00Z")]
        usual = {"customer_id": customer, "amount": 9.99}
        places = ("country", "merchant_id", "category")
        payments = [usual | dict.fromkeys(places, place) | {"timestamp": time} for place, time in visits]
        send_transactions(settings, payments)

    def alerted():
        alerts = [json.loads(record.value) for record in stored_records(settings, settings.topic("alerts"))]
        return {alert["customer_id"]: {reason["code"] for reason in alert["reasons"]} for alert in alerts}

    listed = run_shell(block(PAGE, "sh", "cardwatch control "), tmp_path, **variables_of(settings)).stdout
    assert [line.split()[1] for line in listed.splitlines()[-4:]] == ["m-payroll", "c-1042", "c-2077", "m-77"]
    own = block(PAGE, "json").replace("c-1042", "by-own-tool").encode()
    expired = own.replace(b"by-own-tool", b"expired").replace(b"2060", b"2024")
    with publishing(settings, settings.topic("controls")) as publisher:
        publisher.send([b""] * 3, [own, expired, b"{}"])
    # Controls are read in order, so the reject of the last shows that the others have been taken in.
    wait_for(lambda: stored_records(settings, settings.topic("rejects")), "the controls to be read")

    for customer in ("c-1042", "by-own-tool", "expired"):
        send_odd_card(settings, customer)
    send_odd_card(settings, "paid", merchant_id="m-payroll")
    send_odd_card(settings, "watched", merchant_id="m-77", amount=9.99)
    send_odd_card(settings, "unwatched", merchant_id="m-78", amount=9.99)
    go_abroad("c-2077")
    go_abroad("no-notice")
    wait_until_scored(worker, 8 * 31)
    found = alerted()
    assert {"expired", "watched", "no-notice"} <= found.keys()
    assert not {"c-1042", "by-own-tool", "paid", "c-2077"} & found.keys()
    assert "watched_merchant" in found["watched"] - found.get("unwatched", set())
    assert "new_country" in found["no-notice"]
    # Two snoozes and an allowed merchant, and any of the four payments abroad that was odd by itself.
    assert 3 <= worker.metric("cardwatch_suppressed_alerts_total") <= 7
