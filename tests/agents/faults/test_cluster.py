"""A cluster of two brokers, one of which dies."""

import time

from cardwatch.agents.settings import KafkaSettings
from devtools.broker import cluster_of
from devtools.workers import wait_for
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


def test_workers_wait_for_the_only_broker_that_has_their_partitions(tmp_path):
    with (
        cluster_of(2, replicas=1) as (first, second),
        Trial(KafkaSettings(brokers=first.address), tmp_path, stall_seconds=10) as trial,
    ):
        worker = trial.start()
        trial.settled()
        with trial.flowing():
            worker.progress()
            second.kill()
            wait_for(lambda: "unreachable for part of" in worker.log, "the outage to be noticed")
            time.sleep(10)
            second.start()
            trial.settled(worker)
            worker.progress()
        trial.verify()
