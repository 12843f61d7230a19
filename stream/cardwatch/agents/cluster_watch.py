"""Tells an outage from a stall, and refuses a topic that is deleted while the worker runs."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from aiokafka.errors import UnknownTopicOrPartitionError

from cardwatch.agents.delivery.deployment import Deployment, Found
from cardwatch.agents.delivery.layout import Layout, worker_topics
from cardwatch.agents.process import Process
from cardwatch.agents.topics import TopicInfo, admin_client
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.errors import CardwatchError

log = logging.getLogger(__name__)

_WATCH_SECONDS = 1


def watch_cluster(process: Process, layout: Layout, deployment: Deployment) -> None:
    for topics in _look_often(process.settings):
        # The other brokers still answer when the only one that has a partition is down.
        leaderless = [topic["name"] for topic in topics if any(map(_has_no_leader, topic["partitions"]))]
        reachable = bool(topics) and not leaderless
        if process.broker_reachable and not reachable:
            which = f" for part of {', '.join(leaderless)}" if leaderless else ""
            log.warning("Kafka is unreachable%s. Work will resume when it is back.", which)
        elif reachable and not process.broker_reachable:
            log.info("Kafka is back.")
        process.broker_reachable = reachable
        deployment.check_topics(layout, _found(topics))
        time.sleep(_WATCH_SECONDS)


def _look_often(settings: WorkerSettings) -> Iterator[Sequence[dict[str, Any]]]:
    """Kafka's descriptions of the topics; none if it doesn't answer."""
    names = [topic.name for topic in worker_topics(settings)]
    while True:
        with suppress(CardwatchError), admin_client(settings) as admin:
            while True:
                yield admin.describe_topics(names)
        yield []


def _has_no_leader(partition: dict[str, Any]) -> bool:
    return bool(partition["leader_id"] < 0)


def _found(topics: Sequence[dict[str, Any]]) -> Found:
    return {
        topic["name"]: None
        if topic["error_code"]
        else TopicInfo(len(topic["partitions"]), str(topic.get("topic_id")))
        for topic in topics
        if topic["error_code"] in (0, UnknownTopicOrPartitionError.errno)
    }
