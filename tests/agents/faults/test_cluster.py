"""A cluster of two brokers, one of which dies."""

import time

import pytest

from cardwatch.agents.settings import KafkaSettings
from devtools.broker import cluster_of
from tests.support.trial import Trial


def test_work_goes_on_from_the_replicas(tmp_path):
    with (
        cluster_of(2, replicas=2) as (first, second),
        Trial(KafkaSettings(brokers=first.address), tmp_path) as trial,
    ):
        worker = trial.start()
        trial.settled()
        with trial.flowing():
            worker.progress()
            second.kill()
            time.sleep(1)
            worker.progress()
        trial.verify()


# With the controller dead too, nobody takes the victim out of the metadata.
@pytest.mark.parametrize("victim", [0, 1], ids=["the controller", "another"])
def test_workers_wait_for_the_only_broker_that_has_their_partitions(tmp_path, victim):
    with cluster_of(2, replicas=1) as nodes:
        kafka = KafkaSettings(brokers=",".join(node.address for node in nodes))
        with Trial(kafka, tmp_path, stall_seconds=10) as trial:
            worker = trial.start()
            trial.settled()
            with trial.flowing():
                worker.progress()
                nodes[victim].kill()
                time.sleep(12)
                assert worker.get("/readyz") == (503, "Kafka is unreachable\n")
                nodes[victim].start()
                trial.settled(worker)
                worker.progress()
            trial.verify()
