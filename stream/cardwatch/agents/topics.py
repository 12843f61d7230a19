"""Making sure that topics exist and that this user may use them."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Self

from kafka import KafkaAdminClient, errors

from cardwatch.agents.connection import check_connection, client_options, explained
from cardwatch.agents.settings import KafkaSettings, Role
from cardwatch.errors import CardwatchError

HISTORY_HEADER = "cardwatch-history"  # on an input record: learn from it, but never alert
READY_TIMEOUT_MS = 60_000


@dataclass(frozen=True)
class Topic:
    """A topic as it is created if missing, and the ACL operations that the caller will use on it."""

    name: str
    partitions: int = 1
    configs: Mapping[str, str] = field(default_factory=dict)
    operations: tuple[str, ...] = ()


@dataclass(frozen=True)
class TopicInfo:
    """A topic as it is. `id` changes when a topic is deleted and created again."""

    partitions: int
    id: str
    new: bool = field(default=False, compare=False)

    @classmethod
    def of(cls, description: Mapping[str, Any]) -> Self:
        return cls(len(description["partitions"]), str(description.get("topic_id")))


def public_topic(settings: KafkaSettings, role: Role, *operations: str) -> Topic:
    partitions = settings.partitions if role == "transactions" else 1
    # Controls are few, and `cardwatch controls` reads the ones in force from their topic.
    configs = {"retention.ms": "-1"} if role == "controls" else {}
    return Topic(settings.topic(role), partitions, configs, operations)


@contextmanager
def admin_client(settings: KafkaSettings) -> Iterator[KafkaAdminClient]:
    """A blocking client, whose errors come out as `CardwatchError`."""
    timeout_ms = int(settings.connect_timeout_seconds * 1000)
    with explained(), KafkaAdminClient(**client_options(settings), bootstrap_timeout_ms=timeout_ms) as admin:
        yield admin


async def prepare(settings: KafkaSettings, topics: Sequence[Topic]) -> dict[str, TopicInfo]:
    """What every Kafka command does first: check the connection, then `ensure_topics`."""
    await check_connection(settings)
    return await asyncio.to_thread(ensure_topics, settings, topics)


def ensure_topics(settings: KafkaSettings, topics: Sequence[Topic]) -> dict[str, TopicInfo]:
    """Create the missing topics with the cluster's default replication, and check the permissions."""
    with admin_client(settings) as admin:
        found = _describe(admin, topics)
        if missing := [topic for topic in topics if topic.name not in found]:
            _create(admin, missing, settings)
            admin.wait_for_topics([topic.name for topic in missing], READY_TIMEOUT_MS)
            found |= {name: replace(info, new=True) for name, info in _describe(admin, missing).items()}
    return found


def describe_topics(settings: KafkaSettings, topics: Sequence[Topic]) -> dict[str, TopicInfo]:
    """Those of the topics that exist, after checking the permissions."""
    with admin_client(settings) as admin:
        return _describe(admin, topics)


def _describe(admin: KafkaAdminClient, topics: Sequence[Topic]) -> dict[str, TopicInfo]:
    answers = {answer["name"]: answer for answer in admin.describe_topics([topic.name for topic in topics])}
    found, refused = {}, []
    for topic in topics:
        answer = answers[topic.name]
        if answer["error_code"] == errors.UnknownTopicOrPartitionError.errno:
            continue
        if answer["error_code"] == errors.TopicAuthorizationFailedError.errno:
            lacking = list(topic.operations) or ["DESCRIBE"]
        else:
            # A broker that doesn't report the allowed operations refuses on first use instead.
            allowed = answer.get("authorized_operations") or topic.operations
            lacking = [operation for operation in topic.operations if operation not in allowed]
        if lacking:
            refused.append(f"{' and '.join(lacking)} on topic {topic.name}")
        found[topic.name] = TopicInfo.of(answer)
    if refused:
        raise CardwatchError(
            f"Kafka refused access: this user lacks permission to {'; '.join(refused)}. "
            "`cardwatch topics` lists the ACLs needed."
        )
    return found


def _create(admin: KafkaAdminClient, topics: Sequence[Topic], settings: KafkaSettings) -> None:
    if not settings.create_topics:
        raise _not_created(topics, "create_topics is off", settings)
    wanted = {topic.name: {"num_partitions": topic.partitions, "configs": topic.configs} for topic in topics}
    # Another process may be creating the same topics.
    harmless = (errors.NoError.errno, errors.TopicAlreadyExistsError.errno)
    results = admin.create_topics(wanted, raise_errors=False)["topics"]
    if failed := {result["name"]: result for result in results if result["error_code"] not in harmless}:
        first = next(iter(failed.values()))
        cause = f"Kafka would not create them ({first['error_message']})"
        if first["error_code"] == errors.TopicAuthorizationFailedError.errno:
            cause = "this user lacks permission to CREATE them"
        raise _not_created([topic for topic in topics if topic.name in failed], cause, settings)


def _not_created(topics: Sequence[Topic], cause: str, settings: KafkaSettings) -> CardwatchError:
    tool = f"kafka-topics.sh --bootstrap-server {settings.brokers}"
    commands = "".join(f"\n  {tool} {creation_options(topic)}" for topic in topics)
    return CardwatchError(f"Topics are missing, and {cause}. An administrator can run:{commands}")


def creation_options(topic: Topic) -> str:
    """For Kafka's `kafka-topics.sh`."""
    configs = "".join(f" --config {name}={value}" for name, value in topic.configs.items())
    return f"--create --if-not-exists --topic {topic.name} --partitions {topic.partitions}{configs}"
