"""The ACLs that each kind of user needs, and no more."""

from typing import Literal, NamedTuple

from cardwatch.agents.delivery.layout import Layout, worker_topics
from cardwatch.agents.worker_settings import WorkerSettings


class Grant(NamedTuple):
    """Operations on resources of one kind. READ, WRITE and DELETE each imply DESCRIBE."""

    operations: tuple[str, ...]
    kind: Literal["topic", "group", "transactional-id"]
    names: list[str]
    prefixed: bool = False


def worker_grants(settings: WorkerSettings) -> list[Grant]:
    topics: dict[tuple[str, ...], list[str]] = {}
    for topic in worker_topics(settings):
        topics.setdefault(topic.operations, []).append(topic.name)
    return [
        *(Grant(operations, "topic", names) for operations, names in topics.items()),
        Grant(("READ",), "group", [Layout(settings, 0).group]),
        Grant(("WRITE",), "transactional-id", [f"{settings.name}."], prefixed=True),
    ]


def producer_grants(settings: WorkerSettings) -> list[Grant]:
    names = [settings.topic("transactions"), settings.topic("labels"), settings.topic("profiles")]
    return [Grant(("WRITE",), "topic", names)]


def analyst_grants(settings: WorkerSettings) -> list[Grant]:
    return [
        Grant(("READ",), "topic", [settings.topic("alerts")]),
        Grant(("READ", "WRITE"), "topic", [settings.topic("controls")]),
    ]
