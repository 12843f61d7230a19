"""How a worker ends: on an error, by the watchdog, and on SIGTERM."""

import asyncio

import pytest
from aiokafka import AIOKafkaConsumer

from cardwatch.agents.connection import client_options
from devtools.workers import wait_for


def test_an_alert_that_the_broker_refuses_is_not_passed_over(trial):
    alerts = trial.settings.topic("alerts")
    trial.configure(alerts, max_message_bytes=100)
    trial.send(5000)
    worker = trial.start()
    assert worker.ended() == 2
    assert f"Kafka refused a record for {alerts}" in worker.log
    assert trial.published("alerts") == []
    trial.configure(alerts, max_message_bytes=1_000_000)
    trial.start()
    trial.verify()


@pytest.mark.parametrize("learning", [False, True], ids=["fixed", "learning"])
def test_exceptions_end_the_worker_and_lose_nothing(trial_with, learning):
    trial = trial_with(learning=learning)
    with trial.flowing():
        for trap, words in [
            ("raise-in-batch", "raised in mid-batch"),
            ("raise-in-agent", "raised in an agent"),
        ]:
            worker = trial.start()
            worker.progress()
            worker.trap(trap)
            assert worker.ended() == 1
            assert words in worker.log
    trial.start()
    trial.verify()


def test_the_watchdog_ends_a_stuck_worker_with_a_reason(trial):
    # With the loop blocked, heartbeats go on, so only the watchdog can free the shards.
    workers = [trial.start(stall_seconds=5) for _ in range(2)]
    trial.settled()
    with trial.flowing():
        for worker, trap in zip(workers, ("hang-an-agent", "block-the-loop"), strict=True):
            worker.progress()
            worker.trap(trap)
        for worker in workers:
            assert worker.ended() == 3
            assert "no progress for 5 s" in worker.log
    trial.start()
    trial.verify()


def test_the_watchdog_leaves_an_idle_worker_alone_and_ends_one_that_never_joins(trial):
    idle = trial.start(stall_seconds=4)
    trial.settled()
    worker = trial.start(stall_seconds=5, traps=["hang-in-join"])
    assert worker.ended() == 3
    assert "joining the consumer group" in worker.log
    assert idle.ready


def test_a_refused_first_join_ends_the_worker_with_the_cause(trial):
    async def beside_a_stranger():
        topic, options = trial.settings.topic("labels"), client_options(trial.settings)
        async with AIOKafkaConsumer(topic, group_id=trial.layout.group, enable_auto_commit=False, **options):
            return await asyncio.to_thread(trial.start().ended)

    assert asyncio.run(beside_a_stranger()) == 3
    assert "Could not join the consumer group" in trial.logs
    assert "InconsistentGroupProtocol" in trial.logs


def test_sigterm_when_starting_idle_busy_or_restoring(trial):
    starting = trial.start()
    wait_for(lambda: starting.get("/healthz")[0] == 200, "/healthz")
    starting.terminate()

    idle = trial.start()
    trial.settled()
    idle.terminate()

    trial.send(60_000)
    busy = trial.start()
    busy.progress()
    busy.terminate()

    restoring = trial.start(traps=["hang-in-restore"])
    wait_for(lambda: len(restoring.shards) == 2, "the other shards")
    assert restoring.get("/readyz") == (503, "restoring\n")
    assert restoring.get("/healthz")[0] == 200
    restoring.terminate()

    trial.start()
    trial.verify()


def test_sigterm_with_the_broker_down(trial, broker):
    early, late = trial.start(), trial.start()
    trial.settled()
    with trial.flowing():
        early.progress()
        broker.kill()
        try:
            early.terminate()
            wait_for(lambda: "Kafka is unreachable" in late.log, "the outage to be noticed")
            late.terminate()
        finally:
            broker.start()
    trial.start()
    trial.verify()
