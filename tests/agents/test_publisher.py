import asyncio
import random
import time
from collections import defaultdict

import pytest
from aiokafka import AIOKafkaProducer

from cardwatch.agents.connection import client_options
from cardwatch.agents.follower import read_topic
from cardwatch.agents.publisher import Pace, publishing
from cardwatch.agents.settings import KafkaSettings
from cardwatch.agents.topics import Topic, admin_client, ensure_topics
from cardwatch.errors import CardwatchError
from devtools.broker import Broker
from tests.support.records import stored_records


def everything(settings, topic):
    return [value for values in read_topic(settings, topic, follow=False, notify=print) for value in values]


def test_each_key_stays_on_one_partition_in_order(kafka):
    ensure_topics(kafka, [Topic(kafka.name, 3)])
    rng = random.Random(1)
    keys = [b"c%d" % rng.randrange(40) for _ in range(20_000)]
    values = [b"%d " % number + b"x" * rng.randrange(600) for number in range(len(keys))]
    with publishing(kafka, kafka.name) as publisher:
        publisher.send(keys, values, [("a", b"b")])
    by_key = defaultdict(list)
    for record in stored_records(kafka, kafka.name):
        by_key[record.key].append(record)
    assert publisher.confirmed == len(keys) and by_key.keys() == set(keys)
    for key, records in by_key.items():
        assert [record.value for record in records] == [
            v for k, v in zip(keys, values, strict=True) if k == key
        ]
        assert len({(record.partition, record.headers) for record in records}) == 1
    assert {records[0].partition for records in by_key.values()} == {0, 1, 2}


def test_a_refused_record_is_an_error_and_not_counted(kafka):
    ensure_topics(kafka, [Topic(kafka.name, 1, {"max.message.bytes": "1000"})])
    with (
        pytest.raises(CardwatchError, match="MessageSizeTooLarge"),
        publishing(kafka, kafka.name) as publisher,
    ):
        publisher.send([b"a"], [b"small"])
        publisher.send([b"a"], [b"x" * 2000])
    assert publisher.confirmed == 1


@pytest.mark.parametrize("rate", [0.5, 30, 5000])
def test_the_pace_keeps_to_its_rate_and_forgets_a_long_stall(monkeypatch, rate):
    clock = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(time, "sleep", lambda seconds: clock.__setitem__(0, clock[0] + seconds))
    pace, sent = Pace(rate), 0
    while clock[0] < 20:
        sent += pace.take(10**9)
        clock[0] += 0.002
    assert sent == pytest.approx(20 * rate, rel=0.01, abs=1.5)
    clock[0] += 100
    assert pace.take(10**9) <= 1 + 1.01 * rate


def test_only_committed_records_are_read_and_the_end_is_found(kafka):
    ensure_topics(kafka, [Topic(kafka.name, 2)])

    async def write_and_read():
        async with AIOKafkaProducer(**client_options(kafka), transactional_id=kafka.name) as producer:
            for value in (b"aborted", b"committed", b"aborted too", b"open"):
                await producer.begin_transaction()
                await producer.send_and_wait(kafka.name, value, partition=0)
                if value == b"committed":
                    await producer.commit_transaction()
                elif value != b"open":
                    await producer.abort_transaction()
            values = await asyncio.to_thread(everything, kafka, kafka.name)
            await producer.abort_transaction()
            return values

    assert asyncio.run(write_and_read()) == [b"committed"]


def test_a_follower_waits_for_the_topic_and_picks_up_new_partitions(kafka):
    def send(*values):
        with publishing(kafka, kafka.name) as publisher:
            publisher.send(values, values)

    def notify(message):
        if "Waiting" in message:
            ensure_topics(kafka, [Topic(kafka.name)])
            send(b"first")

    fetches = read_topic(kafka, kafka.name, follow=True, only_new=True, notify=notify)
    assert next(fetches) == [b"first"]
    with admin_client(kafka) as admin:
        admin.create_partitions({kafka.name: 3})
        while len(admin.describe_topics([kafka.name])[0]["partitions"]) < 3:
            time.sleep(0.05)
    later = [b"%d" % number for number in range(20)]
    send(*later)
    seen = []
    while len(seen) < len(later):
        seen += next(fetches)
    fetches.close()
    assert sorted(seen) == sorted(later)


def test_an_outage_fails_a_publisher_and_only_delays_a_follower():
    notices = []
    with Broker() as broker:
        settings = KafkaSettings(brokers=broker.address)
        hasty = settings.model_copy(update={"delivery_timeout_seconds": 3, "connect_timeout_seconds": 3})
        ensure_topics(settings, [Topic("t")])

        def notify(message):
            notices.append(message)
            if "unreachable" in message and not broker.running:
                broker.start()
                with publishing(settings, "t") as publisher:
                    publisher.send([b"a"], [b"after"])

        fetches = read_topic(hasty, "t", follow=True, notify=notify)
        with pytest.raises(CardwatchError, match="confirmed nothing for 3 s"), publishing(hasty, "t") as lost:
            lost.send([b"a"], [b"before"])
            assert next(fetches) == [b"before"]
            broker.kill()
            lost.send([b"a"], [b"during"])
        assert lost.confirmed == 1
        assert next(fetches) == [b"after"]
        fetches.close()
    assert "Kafka is unreachable. Still trying." in notices
