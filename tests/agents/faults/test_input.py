"""Input topics as they really are."""

import asyncio
import json
from itertools import islice

from aiokafka import AIOKafkaProducer

from cardwatch.agents.connection import client_options
from cardwatch.agents.topics import admin_client
from devtools.workers import wait_for
from tests.support.records import stored_records

CARD = b"4111111111111111"


def test_aborted_transactions_tombstones_garbage_and_oversized_records(trial):
    topic, options = trial.settings.topic("transactions"), client_options(trial.settings)
    trial.configure(topic, max_message_bytes=20_000_000)
    bad = [None, b"\xff\xfe", b'{"customer_id": "' + CARD, b'{"pad": "' + b"x" * 10_000_000 + b'"}']
    places = []

    async def write():
        async with AIOKafkaProducer(
            **options, transactional_id=f"{topic}.writer", max_request_size=20_000_000
        ) as producer:
            for value in bad:
                async with producer.transaction():
                    for key, line in islice(trial.traffic, 1000):
                        await producer.send(topic, line, key)
                        trial.sent.append(line)
                    places.append(await producer.send_and_wait(topic, value, CARD))
                # The last thing in every partition is aborted, too.
                await producer.begin_transaction()
                for key, line in islice(trial.traffic, 200):
                    await producer.send(topic, line, key)
                await producer.flush()
                await producer.abort_transaction()

    worker = trial.start()
    asyncio.run(write())
    trial.drain()
    wait_for(lambda: worker.metric("cardwatch_transactions_total") == 4000, "all to be counted")
    wait_for(lambda: worker.metric("cardwatch_lag_records") == 0, "no lag")
    assert worker.metric("cardwatch_rejects_total") == len(bad)
    trial.verify()

    rejects = stored_records(trial.settings, trial.settings.topic("rejects"))
    found = [json.loads(record.value) for record in rejects]
    assert [(reject["topic"], reject["partition"], reject["offset"]) for reject in found] == [
        (topic, place.partition, place.offset) for place in places
    ]
    assert [found[0]["cause"], found[-1]["cause"]] == ["empty", "too_large"]
    assert not any(CARD in record.key + record.value for record in rejects)
    assert CARD.decode() not in worker.log


def test_compressed_input_with_no_keys(trial):
    async def write():
        for codec in ("gzip", "snappy", "lz4", "zstd"):
            async with AIOKafkaProducer(**client_options(trial.settings), compression_type=codec) as producer:
                for _, line in islice(trial.traffic, 1000):
                    await producer.send(trial.settings.topic("transactions"), line)
                    trial.sent.append(line)

    # Each customer is scattered over the partitions, and the backlog is merged back into time order.
    asyncio.run(write())
    trial.start()
    trial.verify()


def test_partitions_added_to_the_input_are_read_and_every_window_is_kept(trial):
    topic = trial.settings.topic("transactions")
    trial.start(), trial.start()
    trial.send(4000)
    trial.drain()
    with admin_client(trial.settings) as admin:
        admin.create_partitions({topic: 7})
    wait_for(lambda: len(trial.offsets(topic)) == 7, "the new partitions")
    trial.send(4000)
    assert all(trial.offsets(topic).values())
    trial.verify()
