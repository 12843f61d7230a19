"""What a topic holds, with keys and headers."""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition

from cardwatch.agents.connection import client_options
from cardwatch.agents.topics import Topic, describe_topics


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
