import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
from kafka.admin import ConfigResource

from cardwatch.agents.follower import read_topic
from cardwatch.agents.publisher import publishing
from cardwatch.agents.settings import ROLES, KafkaSettings
from cardwatch.agents.topics import Topic, admin_client, ensure_topics, prepare, public_topic
from cardwatch.errors import CardwatchError


def test_topics_follow_the_name_unless_configured():
    settings = KafkaSettings(name="eu", transactions_topic="payments")
    names = ["payments", "eu.labels", "eu.profiles", "eu.controls", "eu.alerts", "eu.rejects"]
    assert [settings.topic(role) for role in ROLES] == names


def test_missing_topics_are_created_and_existing_ones_left_alone(kafka):
    first = ensure_topics(kafka, [Topic(kafka.name, 3, {"cleanup.policy": "compact"})])[kafka.name]
    again = ensure_topics(kafka, [Topic(kafka.name, 5)])[kafka.name]
    assert (first.partitions, first.new, again.partitions, again.new) == (3, True, 3, False)
    assert first.id == again.id
    with admin_client(kafka) as admin:
        configs = admin.describe_configs([ConfigResource("TOPIC", kafka.name)])
    assert configs["topic"][kafka.name]["cleanup.policy"]["value"] == "compact"


def test_several_processes_may_create_the_same_topics(kafka):
    topics = [public_topic(kafka, role) for role in ROLES]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: ensure_topics(kafka, topics), range(3)))
    assert results[0] == results[1] == results[2] and len(results[0]) == len(ROLES)


def test_with_creation_off_the_error_has_the_command(kafka):
    settings = kafka.model_copy(update={"create_topics": False})
    with pytest.raises(CardwatchError, match=f"--topic {kafka.name} --partitions 2 --config a=b"):
        ensure_topics(settings, [Topic(kafka.name, 2, {"a": "b"})])


def test_each_missing_permission_is_named_until_all_are_given(secured):
    settings = secured.new_user()
    name, user = settings.name, settings.sasl_username
    topics = [Topic(name, operations=("READ", "WRITE"))]
    with pytest.raises(CardwatchError, match=f"lacks permission to READ and WRITE on topic {name}"):
        asyncio.run(prepare(settings, topics))
    secured.allow(user, "TOPIC", name, "WRITE")
    with pytest.raises(CardwatchError, match=r"(?s)lacks permission to CREATE.*kafka-topics\.sh"):
        ensure_topics(settings, topics)
    ensure_topics(KafkaSettings(brokers=secured.address), topics)
    with pytest.raises(CardwatchError, match=f"lacks permission to READ on topic {name}"):
        list(read_topic(settings, name, follow=False, notify=print))
    secured.allow(user, "TOPIC", name, "READ")
    assert ensure_topics(settings, topics)[name].partitions == 1


def test_a_write_refused_after_the_start_names_the_permission(secured):
    settings = secured.new_user()
    ensure_topics(KafkaSettings(brokers=secured.address), [Topic(settings.name), Topic(f"{settings.name}.2")])
    secured.allow(settings.sasl_username, "TOPIC", settings.name, "READ")
    secured.allow(settings.sasl_username, "TOPIC", f"{settings.name}.2", "WRITE")
    with (
        pytest.raises(CardwatchError, match="lacks a permission on a topic"),
        publishing(settings, settings.name) as publisher,
    ):
        publisher.send([b"key"], [b"value"])
