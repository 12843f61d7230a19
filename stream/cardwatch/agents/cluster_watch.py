"""Tells an outage from a stall, and refuses a topic that is deleted while the worker runs."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from kafka import TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import UnknownTopicOrPartitionError

from cardwatch.agents.delivery.deployment import Deployment, Found
from cardwatch.agents.delivery.layout import Layout, worker_topics
from cardwatch.agents.process import Process
from cardwatch.agents.topics import TopicInfo, admin_client
from cardwatch.errors import CardwatchError

_WATCH_SECONDS = 1
_NO_LEADER = -1
Descriptions = Sequence[dict[str, Any]]


def watch_cluster(process: Process, layout: Layout, deployment: Deployment) -> None:
    for topics in _look_often(process):
        deployment.check_topics(layout, _found(topics))


def _look_often(process: Process) -> Iterator[Descriptions]:
    """Yields the topics as they are, and tells the process whether all their leaders answer."""
    names = [topic.name for topic in worker_topics(process.settings)]
    while True:
        with suppress(CardwatchError), admin_client(process.settings) as admin:
            while True:
                yield (topics := admin.describe_topics(names))
                # The other brokers go on describing a dead one's partitions, at first with it as leader.
                led = _one_partition_by_leader(topics)
                if _NO_LEADER not in led:
                    admin.list_partition_offsets(dict.fromkeys(led.values(), OffsetSpec.LATEST))
                process.note_kafka(reachable=_NO_LEADER not in led)
                time.sleep(_WATCH_SECONDS)
        process.note_kafka(reachable=False)
        time.sleep(_WATCH_SECONDS)


def _one_partition_by_leader(topics: Descriptions) -> dict[int, TopicPartition]:
    return {
        partition["leader_id"]: TopicPartition(topic["name"], partition["partition_index"])
        for topic in topics
        for partition in topic["partitions"]
    }


def _found(topics: Descriptions) -> Found:
    return {
        topic["name"]: None if topic["error_code"] else TopicInfo.of(topic)
        for topic in topics
        if topic["error_code"] in (0, UnknownTopicOrPartitionError.errno)
    }
