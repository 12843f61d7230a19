import json
import os
import re
import shutil
import tomllib

import pytest
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from cardwatch.agents.delivery.layout import worker_topics
from cardwatch.agents.grants import worker_grants
from cardwatch.agents.settings import KafkaSettings
from cardwatch.agents.topics import ensure_topics
from cardwatch.agents.worker_settings import WorkerSettings
from devtools.workers import wait_for
from tests.support.docs import ROOT, block, run_shell
from tests.support.program import cardwatch
from tests.support.records import ODD_AMOUNT, send_odd_card, stored_records
from tests.support.secured import KEY_PASSWORD, PASSWORD
from tests.support.workers import TrappedWorker

PAGE = "docs/security.md"
SECRET = "the-key-for-tokens"


def for_worker(settings, **changes):
    given = settings.model_dump(exclude_unset=True)
    return WorkerSettings(**given | {"secret": SECRET, "metrics_port": 0, "shards": 1} | changes)


@pytest.fixture
def start(tmp_path):
    workers = []

    def start_worker(settings):
        workers.append(TrappedWorker(settings, tmp_path / f"worker-{len(workers)}"))
        return workers[-1]

    yield start_worker
    for worker in workers:
        worker.kill()
        assert not any(secret in worker.log for secret in (PASSWORD, KEY_PASSWORD, SECRET))


def wait_for_alerts(worker, settings, count):
    def arrived():
        assert worker.status is None, worker.log
        return worker.ready and len(stored_records(settings, settings.topic("alerts"))) >= count

    wait_for(arrived, lambda: f"{count} alerts:\n{worker.log}")


@pytest.mark.parametrize("mode", ["tls", "mutual", "plain"])
def test_a_worker_scores_through_each_kind_of_listener(secured, start, mode):
    """SCRAM has its turn with the ACLs, below."""
    settings = secured.settings(mode)
    send_odd_card(settings, "c-1")
    wait_for_alerts(start(for_worker(settings)), settings, 1)


def test_a_worker_with_a_wrong_password_ends_and_says_so(secured, start):
    worker = start(for_worker(secured.settings("plain", sasl_password="not-the-one")))
    assert worker.ended() == 2
    assert "wrong user name or password" in worker.log and "not-the-one" not in worker.log


def test_the_docs_list_the_workers_acls():
    rows = re.findall(
        r"^\| (topic|group|transactional-id) \| (.+) \| (.+) \|$", (ROOT / PAGE).read_text(), re.M
    )
    listed = [
        (tuple(re.findall("`(.+?)`", operations)), kind, re.findall("`(.+?)`", names), "prefix" in names)
        for kind, names, operations in rows
    ]
    assert listed == worker_grants(WorkerSettings(name="NAME"))


def test_the_printed_script_gives_each_user_enough_for_a_whole_life(secured, start, tmp_path):
    shutil.copy(secured.certificates / "ca.pem", tmp_path)
    documented = tomllib.loads(block(PAGE, "toml")) | {"ssl_cafile": tmp_path / "ca.pem"}
    fraud = secured.new_user("fraud").model_copy(update=documented)
    switch, desk = (secured.new_user(user, name=fraud.name) for user in ("switch", "desk"))
    script = f'PATH="{secured.tools()}{os.pathsep}$PATH"\n{block(PAGE, "sh")}'
    run_shell(
        script, tmp_path, CARDWATCH_NAME=fraud.name, CARDWATCH_SHARDS="1", ADMIN_BROKERS=secured.address
    )

    settings = for_worker(fraud, snapshot_seconds=0.2)
    worker = start(settings)
    cardwatch("control", "watch", "m-1", settings=desk)
    log = TopicPartition(f"{fraud.name}.events", 0)
    cards = []

    def trimmed():
        cards.append(f"c-{len(cards)}")
        send_odd_card(switch, cards[-1])
        wait_for_alerts(worker, desk, len(cards))
        with secured.admin() as admin:
            return admin.list_partition_offsets({log: OffsetSpec.EARLIEST})[log].offset > 0

    wait_for(trimmed, "the log to be trimmed")
    worker.terminate()
    cardwatch("produce", "-", settings=switch, input="timestamp,customer_id,amount\n2025-02-01,c-0,90000")
    wait_for_alerts(start(settings), desk, len(cards) + 1)
    lines = cardwatch("alerts", "--no-follow", settings=desk).stdout.splitlines()
    assert [json.loads(line)["amount"] for line in lines] == [ODD_AMOUNT] * len(cards) + [90_000]
    assert "m-1" in cardwatch("controls", settings=desk).stdout
    assert "lacks permission to READ" in cardwatch("alerts", settings=switch, status=2).stderr


@pytest.mark.parametrize(
    ("withheld", "named"),
    [("group", "a consumer group"), ("transactional-id", "a transactional id"), ("topic", "on topic")],
)
def test_a_worker_that_lacks_a_permission_ends_and_names_it(secured, start, withheld, named):
    settings = for_worker(secured.new_user())
    ensure_topics(KafkaSettings(brokers=secured.address), worker_topics(settings))
    for grant in worker_grants(settings):
        for name in grant.names if grant.kind != withheld else ():
            kind = grant.kind.upper().replace("-", "_")
            secured.allow(settings.sasl_username, kind, name, *grant.operations, prefixed=grant.prefixed)
    worker = start(settings)
    assert worker.ended() == 2 and named in worker.log and "Traceback" not in worker.log, worker.log
