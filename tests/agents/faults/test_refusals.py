"""What a worker refuses to run with, and whether each remedy works."""

import json
from collections import Counter

import pytest

from cardwatch.agents.topics import Topic, admin_client, ensure_topics
from cardwatch.records.events import key_of
from devtools.workers import wait_for


def test_a_changed_shard_count_key_or_window_is_refused(trial):
    trial.run_past_two_snapshots()
    trial.send(1000)
    written = trial.offsets(trial.layout.events)
    assert "Start with --shards 3" in trial.refusal("--shards", 5)
    assert "Set the original key" in trial.refusal(secret="another")
    assert trial.offsets(trial.layout.events) == written
    assert "set window = 64" in trial.refusal(window=32)
    trial.start(shards=None)
    trial.verify()


def test_another_window_is_refused_before_any_snapshot_exists(trial_with):
    trial = trial_with(snapshot_seconds=3600)
    trial.start()
    trial.settled()
    assert "set window = 64" in trial.refusal(window=32)


# Each with words of its refusal, and the shards that must come through it whole.
DAMAGE = {
    "snapshots expired": (lambda t: t.expire(t.layout.snapshots, 0), "no snapshot is sound", [1, 2]),
    "log expired": (lambda t: t.expire(t.layout.events, 0), "have expired or were deleted", [1, 2]),
    "junk in a log": (lambda t: t.write(t.layout.events, 0, None, b"junk"), "not a Cardwatch", [0, 1, 2]),
    "snapshots recreated": (lambda t: t.recreate(t.layout.snapshots), "snapshots was deleted", []),
    "logs recreated": (lambda t: t.recreate(t.layout.events), "events was deleted", []),
    "checkpoints recreated": (lambda t: t.recreate(t.layout.checkpoints), "checkpoints was deleted", []),
    "learner's log recreated": (lambda t: t.recreate(t.layout.observations), "observations was", [0, 1, 2]),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_damaged_state_is_refused_and_accepting_that_loses_no_waiting_input(trial_with, name):
    damage, words, whole = DAMAGE[name]
    trial = trial_with(learning=True)
    trial.run_past_two_snapshots()
    trial.send(1000)
    trial.start(snapshot_seconds=3600)
    trial.finish()

    damage(trial)
    trial.send(2000)
    log = trial.refusal()
    assert words in log and "is incomplete" in log and "--accept-loss" in log
    salvager = trial.start("--accept-loss", snapshot_seconds=3600)
    trial.settled()
    trial.finish()
    assert "Loss accepted for" in salvager.log

    trial.send(1000)
    trial.start()
    trial.finish()
    trial.verify_scores()
    counts = [shard.transactions for shard in trial.shards()]
    customers = [json.loads(line)["customer_id"] for line in trial.sent]
    routed = Counter(key_of(customer) % 3 for customer in customers)
    assert [counts[shard] for shard in whole] == [routed[shard] for shard in whole]
    assert sum(counts) >= 3000


def test_an_expired_log_is_refused_before_any_snapshot_exists(trial_with):
    trial = trial_with(snapshot_seconds=3600)
    trial.start()
    trial.send(1000)
    trial.finish()
    trial.expire(trial.layout.events)
    assert "have expired or were deleted" in trial.refusal()


def test_a_running_worker_refuses_recreated_logs(trial):
    running = trial.start()
    trial.send(1000)
    trial.drain()
    trial.recreate(trial.layout.events)
    assert running.ended() == 2
    assert f"the topic {trial.layout.events} was deleted or recreated" in trial.refusal()


def test_accepting_loss_where_there_is_none_changes_nothing(trial):
    trial.run_past_two_snapshots()
    trial.send(1000)
    worker = trial.start("--accept-loss")
    trial.verify()
    assert "Loss accepted" not in worker.log


def test_a_running_worker_refuses_a_recreated_topic_and_one_with_too_few_partitions(trial):
    running, name = trial.start(), trial.layout.checkpoints
    trial.send(1000)
    trial.drain()
    trial.delete(name)
    ensure_topics(trial.settings, [Topic(name, partitions=1)])
    assert running.ended() == 2
    assert f"the topic {name} was deleted or recreated" in running.log
    assert "--accept-loss --shards 3" in trial.refusal("--accept-loss")
    trial.delete(name)
    trial.start("--accept-loss", "--shards", 3)
    trial.settled()


def test_a_lost_deployment_record_is_refused_and_the_remedy_works(trial):
    running = trial.start()
    trial.send(1000)
    trial.drain()
    wait_for(lambda: running.metric("cardwatch_lag_records") == 0, "no lag")
    trial.recreate(trial.layout.deployment)
    assert running.ended() == 2
    trial.send(700)
    cause = f"can't be checked: the topic {trial.layout.deployment} was deleted or recreated"
    assert cause in trial.refusal("--accept-loss")
    trial.delete(*(topic.name for topic in trial.layout.internal_topics))
    assert "has read input before" in trial.refusal()
    trial.start("--accept-loss")
    trial.finish()
    assert sum(shard.transactions for shard in trial.shards()) == 700


@pytest.mark.parametrize("role", ["alerts", "rejects"])
def test_a_deleted_output_topic_is_named_and_a_restart_mends_it(trial, role):
    running = trial.start()
    trial.settled()
    trial.delete(name := trial.settings.topic(role))
    assert running.ended(20) == 2
    assert f"The topic {name} was deleted" in running.log
    trial.send(5000)
    trial.start()
    trial.verify()


def test_lost_input_is_refused_and_accepting_it_keeps_every_window(trial):
    topic = trial.settings.topic("transactions")
    trial.start()
    trial.send(3000)
    trial.finish()

    trial.send(500)
    del trial.sent[-500:]
    trial.expire(topic)
    assert "it expired unread" in trial.refusal()
    trial.start("--accept-loss")
    trial.send(2000)
    trial.finish()

    # The new topic's offsets are all below those that the shards have seen.
    trial.recreate(topic)
    trial.send(2000)
    assert f"The topic {topic} was deleted or recreated" in trial.refusal()
    trial.start("--accept-loss")
    trial.verify()


def test_losing_the_groups_offsets_loses_and_doubles_nothing(trial):
    trial.start()
    trial.send(3000)
    trial.finish()
    with admin_client(trial.settings) as admin:
        admin.delete_groups([trial.layout.group])
        assert not admin.list_group_offsets(trial.layout.group)[trial.layout.group]
    trial.start()
    trial.send(1000)
    trial.verify()
