"""Times `cardwatch produce` and `cardwatch alerts` as whole processes, beside plain kafka-python programs."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from cardwatch.agents.publisher import publishing
from cardwatch.agents.settings import KafkaSettings
from cardwatch.agents.topics import ensure_topics, public_topic
from cardwatch.records.alert import Alert, Reason
from cardwatch.simulate.traffic import Simulator
from devtools.broker import Broker

CARDWATCH = [sys.executable, "-m", "cardwatch"]
PEER_MOST = 100_000  # beyond this, the peers would only make the run long

PEER_PRODUCER = """
import csv, json, sys
from kafka import KafkaProducer

producer = KafkaProducer(bootstrap_servers=sys.argv[1], linger_ms=10, batch_size=262144)
for row in csv.DictReader(open(sys.argv[3])):
    producer.send(sys.argv[2], json.dumps(row).encode(), row["customer_id"].encode())
producer.close()
"""
PEER_CONSUMER = """
import itertools, json, sys
from kafka import KafkaConsumer

consumer = KafkaConsumer(
    sys.argv[2], bootstrap_servers=sys.argv[1], auto_offset_reset="earliest", isolation_level="read_committed"
)
for record in itertools.islice(consumer, int(sys.argv[3])):
    if json.loads(record.value)["grade"] in ("low", "medium", "high", "critical"):
        print(record.value.decode())
"""


def timed(*command: str | Path) -> tuple[float, float]:
    """Seconds by the clock and of CPU."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def fill_alerts(settings: KafkaSettings, count: int) -> None:
    alert = Alert(
        alert_id="a" * 16,
        incident_id="i" * 16,
        kind="contextual",
        timestamp=datetime(2025, 3, 1, tzinfo=UTC),
        transaction_id="t-000123456",
        customer_id="c-001042",
        amount=412.0,
        degree=3.4,
        grade="medium",
        confidence=0.9,
        reasons=[Reason("amount", "412.00 is 9 times this card's usual 45.80", 412.0, 45.8)] * 2,
        scores={f"scorer_{number}": 1.234 for number in range(10)},
        model_version=7,
    )
    with publishing(settings, settings.topic("alerts")) as publisher:
        publisher.send([b"c-001042"] * count, [msgspec.json.encode(alert)] * count)


def show(job: str, count: int, ours: tuple[float, float], peer: tuple[float, float] | None) -> None:
    ratio = f"{peer[0]:>8.2f} {peer[0] / ours[0]:>6.1f}x" if peer else ""
    print(
        f"{job:<16} {count:>9,} {ours[0]:>8.2f} {ours[1]:>8.2f} {count / ours[0]:>10,.0f} {ratio}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[100, 100_000, 1_000_000])
    sizes = parser.parse_args().sizes
    traffic, _ = Simulator(max(sizes) // 30 + 10, 0).take(30)
    print(f"{'':<16} {'records':>9} {'seconds':>8} {'CPU':>8} {'a second':>10} {'peer':>8} {'ratio':>7}")
    with tempfile.TemporaryDirectory() as folder, Broker() as broker:
        file = Path(folder, "transactions.csv")
        os.environ["CARDWATCH_BROKERS"] = broker.address
        traffic.head(20_000).write_csv(file)
        timed(*CARDWATCH, "produce", file)  # compiles the kernels and warms the broker
        for size in sizes:
            settings = KafkaSettings(brokers=broker.address, name=f"size-{size}")
            os.environ["CARDWATCH_NAME"] = settings.name
            topics = [public_topic(settings, "transactions"), public_topic(settings, "alerts")]
            ensure_topics(settings, topics)
            traffic.head(size).drop("is_fraud", "scenario").write_csv(file)
            fill_alerts(settings, size)
            producer = consumer = None
            if size <= PEER_MOST:
                producer = timed(sys.executable, "-c", PEER_PRODUCER, broker.address, topics[0].name, file)
                consumer = timed(
                    sys.executable, "-c", PEER_CONSUMER, broker.address, topics[1].name, str(size)
                )
            show("produce", size, timed(*CARDWATCH, "produce", file), producer)
            show("alerts", size, timed(*CARDWATCH, "alerts", "--no-follow"), consumer)
            show("alerts, table", size, timed(*CARDWATCH, "alerts", "--no-follow", "--format", "table"), None)


if __name__ == "__main__":
    main()
