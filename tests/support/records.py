"""Sending a few records, and seeing what a topic holds."""

import asyncio
import json

from aiokafka import AIOKafkaConsumer, TopicPartition

from cardwatch.agents.connection import client_options
from cardwatch.agents.publisher import prepare_input, publishing
from cardwatch.agents.topics import Topic, describe_topics

ODD_AMOUNT = 900


def send_transactions(settings, transactions):
    with publishing(settings, prepare_input(settings, "transactions", print)) as publisher:
        keys = [transaction["customer_id"].encode() for transaction in transactions]
        publisher.send(keys, [json.dumps(transaction).encode() for transaction in transactions])


def send_odd_card(settings, customer, **last):
    """Thirty daily payments of 9.99, then one that alerts, unless `last` changes it."""
    usual = {"customer_id": customer, "amount": 9.99}
    payments = [usual | {"timestamp": f"2025-01-{day:02}T09:00:00Z"} for day in range(1, 32)]
    payments[-1] |= {"amount": ODD_AMOUNT} | last
    send_transactions(settings, payments)


def stored_records(settings, topic):
    """Every committed record, partition by partition."""
    count = describe_topics(settings, [Topic(topic)])[topic].partitions
    partitions = [TopicPartition(topic, number) for number in range(count)]

    async def read():
        options = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        async with AIOKafkaConsumer(**client_options(settings), **options, fetch_max_wait_ms=50) as consumer:
            consumer.assign(partitions)
            records = []
            for partition, end in (await consumer.end_offsets(partitions)).items():
                while await consumer.position(partition) < end:
                    records += (await consumer.getmany(partition, timeout_ms=100)).get(partition, [])
            return records

    return asyncio.run(read())
