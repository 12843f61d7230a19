"""Workers that die, freeze, come and go, and a broker that does."""

import signal
import time

import pytest

from devtools.workers import wait_for

both_modes = pytest.mark.parametrize("learning", [False, True], ids=["fixed", "learning"])


@both_modes
def test_kills_around_commits_and_in_a_snapshot(trial_with, learning):
    trial = trial_with(learning=learning)
    trial.start()
    with trial.flowing():
        for trap in ("die-before-commit", "die-in-snapshot", "die-after-commit"):
            victim = trial.start()
            trial.settled()
            victim.progress()
            victim.trap(trap)
            assert victim.ended() == -signal.SIGKILL
        trial.settled()
        trial.running[0].kill()
        trial.start().progress()
    trial.verify()


def test_takeover_within_15_seconds_at_the_default_session(trial_with):
    trial = trial_with(session_seconds=None)
    victim, heir = trial.start(), trial.start()
    trial.settled()
    with trial.flowing():
        victim.progress()
        victim.trap("die-before-commit")
        victim.ended()
        died = time.monotonic()
        trial.settled(heir)
        heir.progress()
        assert time.monotonic() - died < 15
    trial.verify()


def test_waiting_for_a_dead_member_is_one_rebalance_and_no_stall(trial_with):
    # The newcomer starts a rebalance, which holds every fetch until the victim's session has run out.
    trial = trial_with(learning=True, session_seconds=10, stall_seconds=5)
    survivor, victim = trial.start(), trial.start()
    trial.settled()
    with trial.flowing():
        survivor.progress()
        before = survivor.metric("cardwatch_rebalances_total")
        victim.kill()
        newcomer = trial.start()
        trial.settled(survivor, newcomer)
        newcomer.progress()
    trial.drain()
    assert survivor.metric("cardwatch_rebalances_total") == before + 1
    trial.verify()


@both_modes
def test_one_to_three_to_one_workers(trial_with, learning):
    trial = trial_with(learning=learning)
    first = trial.start()
    with trial.flowing():
        first.progress()
        others = [trial.start(), trial.start()]
        trial.settled()
        assert [len(worker.shards) for worker in trial.workers] == [1, 1, 1]
        (kept,) = first.shards
        for worker in others:
            worker.progress()
            worker.terminate()
        trial.settled()
        first.progress()
    trial.verify()
    assert first.log.count(f"Restored shard-{kept} ") == 1
    assert first.log.count("Restored learner ") == learning


@both_modes
def test_a_zombie_with_an_open_transaction_writes_nothing_visible(trial_with, learning):
    trial = trial_with(learning=learning)
    zombie, heir = trial.start(), trial.start()
    trial.settled()
    with trial.flowing():
        zombie.progress()
        wait_for(zombie.trap("freeze-before-commit"), "the worker to freeze")
        trial.settled(heir)
        left_at = trial.checkpoints()

        def trimmed_past_the_zombie():
            pairs = zip(trial.checkpoints(), left_at, strict=True)
            return all(new.snapshots[0].offset > old.offset for new, old in pairs)

        wait_for(trimmed_past_the_zombie, "two more snapshots")
        zombie.signal(signal.SIGCONT)
        wait_for(lambda: "Dropped" in zombie.log, "the zombie to be fenced")
        trial.settled()
        zombie.progress()
    trial.verify()


def test_a_worker_that_freezes_while_restoring_rejoins(trial):
    heir = trial.start()
    with trial.flowing():
        heir.progress()
        zombie = trial.start(traps=["freeze-in-restore"])
        wait_for(lambda: not (zombie.folder / "freeze-in-restore").exists(), "the worker to freeze")
        time.sleep(trial.settings.session_seconds + 3 * trial.settings.snapshot_seconds)
        trial.settled(heir)
        zombie.signal(signal.SIGCONT)
        trial.settled()
        zombie.progress()
    trial.verify()


def test_a_frozen_broker_is_soon_noticed_and_waited_out(trial_with, broker):
    trial = trial_with(stall_seconds=8)
    worker = trial.start()
    trial.settled()
    with trial.flowing():
        worker.progress()
        with broker.frozen():
            time.sleep(10)
            assert worker.get("/readyz") == (503, "Kafka is unreachable\n")
        trial.settled(worker)
        worker.progress()
    trial.verify()


@both_modes
def test_work_resumes_after_a_broker_crash(trial_with, broker, learning):
    # The outage is longer than stall_seconds too: the watchdog must not take it for a stall.
    trial = trial_with(learning=learning, stall_seconds=10)
    workers = [trial.start(), trial.start()]
    trial.settled()
    with trial.flowing():
        workers[0].progress()
        broker.kill()
        try:
            wait_for(lambda: "unreachable" in workers[0].get("/readyz")[1], "the outage to be noticed")
            time.sleep(2 if learning else 8)
        finally:
            broker.start()
        trial.settled(*workers)
        workers[0].progress()
    trial.verify()
