"""From produce to a read_committed alert, in an open loop, through retraining and snapshots.

Each delay is counted from when its transaction was due to be sent, so a stall can't hide its own cost.
"""

import argparse
import asyncio
import json
import time

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks.cluster import cluster_on, full_speed_broker, payloads
from cardwatch.agents.connection import client_options
from cardwatch.simulate.traffic import Simulator

HISTORY = 150_000
TICK_SECONDS = 0.002
SETTLING_SECONDS = 5  # left out: the broker's code is still being compiled


async def alert_delays(settings, transactions, rate):
    """Milliseconds for each alert, and the second of the run at which its transaction was due."""
    keys, lines = payloads(transactions)
    rows = {name: row for row, name in enumerate(transactions["transaction_id"])}
    options, topic, seen = client_options(settings), settings.topic("transactions"), []
    consumer = AIOKafkaConsumer(settings.topic("alerts"), **options, isolation_level="read_committed")

    async def listen():
        async for record in consumer:
            seen.append((time.perf_counter(), record.value))

    async with consumer, AIOKafkaProducer(**options, acks="all", max_batch_size=2**18) as producer:
        await consumer.seek_to_end()
        listening = asyncio.create_task(listen())
        started, sent = time.perf_counter(), 0
        while sent < len(lines):
            due = min(int((time.perf_counter() - started) * rate), len(lines))
            for row in range(sent, due):
                await producer.send(topic, lines[row], keys[row])
            sent = due
            await asyncio.sleep(TICK_SECONDS)
        await asyncio.sleep(3)
        listening.cancel()
    timed = [(at - started, rows.get(json.loads(value)["transaction_id"])) for at, value in seen]
    arrived, due = np.array([(at, row / rate) for at, row in timed if row is not None]).T
    return (arrived - due) * 1000, due


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=5000)
    parser.add_argument("--seconds", type=int, default=45)
    arguments = parser.parse_args()
    count = arguments.rate * (arguments.seconds + SETTLING_SECONDS)
    transactions = Simulator(4000, seed=1).take((HISTORY + count) // 6000 + 1).transactions
    history, live = transactions.head(HISTORY), transactions.slice(HISTORY, count)
    with full_speed_broker() as broker, cluster_on(broker, snapshot_seconds=10) as cluster:
        worker = cluster.start()
        cluster.send(history)
        cluster.drain()
        versions = -max(sample.value for sample in worker.samples("cardwatch_model_version"))
        delays, due = asyncio.run(alert_delays(cluster.settings, live, arguments.rate))
        versions += max(sample.value for sample in worker.samples("cardwatch_model_version"))
    delays = delays[due >= SETTLING_SECONDS]
    print(
        f"{arguments.rate:,} a second for {arguments.seconds} s; one worker, 4 shards, snapshots every 10 s"
    )
    print(f"{len(delays):,} alerts, {versions:.0f} new models")
    for name, share in [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)]:
        print(f"{name} {np.percentile(delays, share):6.0f} ms")


if __name__ == "__main__":
    main()
