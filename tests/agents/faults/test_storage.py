"""Snapshots, the size of what is kept, and the refusals."""

import pytest
from kafka import TopicPartition
from kafka.admin import OffsetSpec

from cardwatch.agents.topics import admin_client
from devtools.workers import wait_for
from tests.support.records import stored_records


def run_past_two_snapshots(trial):
    trial.start(snapshot_seconds=0.3)
    with trial.flowing():
        trial.settled()
        wait_for(lambda: all(point.snapshots[0].id for point in trial.checkpoints()), "two snapshots of each")
    trial.finish()


def refusal(trial, *arguments, **changes):
    worker = trial.start(*arguments, **changes)
    assert worker.ended() == 2
    assert "Traceback" not in worker.log
    return worker.log


def spoil(trial, manifest):
    """Overwrite the first chunk of one of shard 0's snapshots, and let compaction remove the original."""
    topic, key = trial.layout.snapshots, f"{manifest.id}/0".encode()
    trial.configure(topic, cleanup_policy="compact,delete", min_cleanable_dirty_ratio=0, segment_ms=100)

    def compacted():
        trial.write(topic, 0, key, b"not what was written")
        originals = [record for record in stored_records(trial.settings, topic) if record.key == key]
        return all(record.offset != manifest.first_chunk for record in originals)

    wait_for(compacted, "compaction")


def test_a_damaged_snapshot_in_compacted_topics_gives_way_to_the_one_before(trial):
    trial.configure(trial.layout.checkpoints, min_cleanable_dirty_ratio=0, segment_ms=100)
    run_past_two_snapshots(trial)
    spoil(trial, trial.checkpoints()[0].snapshots[-1])
    worker = trial.start()
    trial.send(2000)
    trial.verify()
    assert worker.log.count("from the snapshot before the newest") == 1


def test_the_internal_topics_keep_only_what_two_snapshots_need(trial_with):
    trial = trial_with(learning=True)
    run_past_two_snapshots(trial)
    worker = trial.start()
    trial.send(1000)

    def trimmed():
        starts = {}
        for topic in (trial.layout.events, trial.layout.observations, trial.layout.snapshots):
            starts |= trial.offsets(topic, OffsetSpec.EARLIEST)
        places = [*map(trial.layout.shard, range(3)), trial.layout.learner]
        return all(
            starts[TopicPartition(*place.log)] == point.snapshots[0].offset > 0
            and starts[TopicPartition(*place.snapshots)] == point.snapshots[0].first_chunk > 0
            for place, point in zip(places, trial.checkpoints(places), strict=True)
        )

    wait_for(trimmed, "the topics to be trimmed")
    trial.drain()
    assert worker.metric("cardwatch_transactions_total") == 1000
    trial.verify()


def test_a_muted_replay_publishes_and_counts_nothing(trial_with):
    trial = trial_with(snapshot_seconds=3600)
    trial.start()
    trial.send(5000)
    trial.finish()
    worker = trial.start()
    trial.settled()
    assert worker.metric("cardwatch_customers") > 400
    assert worker.metric("cardwatch_transactions_total") == worker.metric("cardwatch_alerts_total") == 0
    trial.verify()


def test_idle_customers_expire_after_a_restore(trial_with):
    trial = trial_with(shards=1, partitions=1, expiry_days=30)
    trial.start()
    trial.send(3000)
    trial.finish()
    assert trial.shards()[0].customers > 400
    trial.start()
    later = [
        {"timestamp": 1_800_000_000 + second, "customer_id": f"new-{second % 10}", "amount": 5}
        for second in range(40_000)
    ]
    trial.publish("transactions", later)
    trial.finish()
    assert trial.shards()[0].customers == 10


def test_a_changed_shard_count_key_or_window_is_refused(trial):
    run_past_two_snapshots(trial)
    trial.send(1000)
    written = trial.offsets(trial.layout.events)
    assert "Start with --shards 3" in refusal(trial, "--shards", 5)
    assert "Set the original key" in refusal(trial, secret="another")
    assert trial.offsets(trial.layout.events) == written
    assert "set window = 64" in refusal(trial, window=32)
    trial.start(shards=None)
    trial.verify()


@pytest.mark.parametrize("topic", ["events", "checkpoints", "deployment"])
def test_a_recreated_internal_topic_is_refused(trial, topic):
    running = trial.start()
    trial.send(1000)
    trial.drain()
    trial.recreate(name := getattr(trial.layout, topic))
    assert running.ended() == 2
    assert f"the topic {name} was deleted or recreated" in refusal(trial, "--accept-loss")


def test_lost_state_is_refused_and_the_remedy_works(trial):
    run_past_two_snapshots(trial)
    trial.expire(trial.layout.snapshots)
    assert "no snapshot is sound" in refusal(trial)
    trial.recreate(*(topic.name for topic in trial.layout.internal_topics))
    assert "--accept-loss" in refusal(trial)
    trial.start("--accept-loss")
    trial.send(1000)
    trial.finish()
    assert sum(shard.transactions for shard in trial.shards()) == 1000


def test_an_expired_log_is_refused(trial_with):
    trial = trial_with(snapshot_seconds=3600)
    trial.start()
    trial.send(1000)
    trial.finish()
    trial.expire(trial.layout.events)
    assert "have expired or were deleted" in refusal(trial)


def test_lost_input_is_refused_and_accepting_it_keeps_every_window(trial):
    topic = trial.settings.topic("transactions")
    trial.start()
    trial.send(3000)
    trial.finish()

    trial.send(500)
    del trial.sent[-500:]
    trial.expire(topic)
    assert "it expired unread" in refusal(trial)
    trial.start("--accept-loss")
    trial.send(2000)
    trial.finish()

    # The new topic's offsets are all below those that the shards have seen.
    trial.recreate(topic)
    trial.send(2000)
    assert f"The topic {topic} was deleted or recreated" in refusal(trial)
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
