"""Snapshots, and the size of what is kept."""

from kafka import TopicPartition
from kafka.admin import OffsetSpec

from devtools.workers import wait_for
from tests.support.records import stored_records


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
    trial.run_past_two_snapshots()
    spoil(trial, trial.checkpoints()[0].snapshots[-1])
    worker = trial.start()
    trial.send(2000)
    trial.verify()
    assert worker.log.count("from the snapshot before the newest") == 1


def test_the_internal_topics_keep_only_what_two_snapshots_need(trial_with):
    trial = trial_with(learning=True)
    trial.run_past_two_snapshots()
    worker = trial.start()
    trial.send(1000)

    def trimmed():
        starts = {}
        for topic in (trial.layout.events, trial.layout.observations, trial.layout.snapshots):
            starts |= trial.offsets(topic, OffsetSpec.EARLIEST)
        places = trial.layout.places
        return all(
            starts[TopicPartition(*place.log)] == point.snapshots[0].offset > 0
            and starts[TopicPartition(*place.snapshots)] == point.snapshots[0].first_chunk > 0
            for place, point in zip(places, trial.checkpoints(places), strict=True)
        )

    wait_for(trimmed, "the topics to be trimmed")
    trial.drain()
    assert worker.metric("cardwatch_transactions_total") == 1000
    trial.verify()


def test_a_snapshot_topic_that_is_only_compacted_is_freed_by_tombstones(trial):
    topic = trial.layout.snapshots
    trial.configure(topic, cleanup_policy="compact")
    worker = trial.start(snapshot_seconds=0.3)

    def snapshots_of_shard_0():
        chunks = {r.key: r.value for r in stored_records(trial.settings, topic) if r.partition == 0}
        ids = {key.split(b"/")[0].decode() for key in chunks}
        return ids, {key.split(b"/")[0].decode() for key, value in chunks.items() if value}

    with trial.flowing():
        wait_for(lambda: len(snapshots_of_shard_0()[0]) >= 4, "four snapshots")
    trial.drain()
    wait_for(
        lambda: snapshots_of_shard_0()[1] == {manifest.id for manifest in trial.checkpoints()[0].snapshots},
        "all but two to be deleted",
    )
    trial.verify()
    assert "Could not trim" not in worker.log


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
