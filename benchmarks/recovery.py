"""One worker's memory over ten million transactions, then its restore and its stalls with full windows."""

import argparse
import asyncio
import json
import time
from datetime import UTC, datetime

import numpy as np
import polars as pl

from benchmarks.cluster import cluster_on, full_speed_broker
from benchmarks.latency import alert_delays
from devtools.workers import wait_for

START = 1_735_689_600
SECONDS_APART = 1
STEPS = 10
PROBES = 6000  # a minute's worth, so that each shard is saved several times


def traffic(first, count, customers, rng, merchant=None):
    """Customers take turns, so that all their windows fill together."""
    numbers = np.arange(first, first + count)
    customer = numbers % customers
    return pl.DataFrame(
        {
            "timestamp": START + numbers * SECONDS_APART,
            "transaction_id": pl.Series(numbers).cast(pl.String),
            "customer_id": "c" + pl.Series(customer).cast(pl.String),
            "amount": np.round(rng.lognormal(3 + customer % 7 / 4, 0.6), 2),
            "merchant_id": merchant
            or "m" + pl.Series((customer + rng.zipf(2, count)) % 5000).cast(pl.String),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=100_000)
    parser.add_argument("--transactions", type=int, default=10_000_000)
    parser.add_argument("--shards", type=int, default=4)
    arguments = parser.parse_args()
    rng, step = np.random.default_rng(1), arguments.transactions // STEPS
    with full_speed_broker() as broker, cluster_on(broker, shards=arguments.shards) as cluster:
        worker = cluster.start()
        print("transactions  resident MB  windows MB  ledger MB")
        for number in range(STEPS):
            cluster.send(traffic(number * step, step, arguments.customers, rng))
            cluster.drain()
            parts = worker.samples("cardwatch_state_bytes")
            sizes = [
                sum(s.value for s in parts if s.labels["part"] == part) for part in ("windows", "ledger")
            ]
            resident, windows, ledger = (
                np.array([worker.metric("process_resident_memory_bytes"), *sizes]) / 1e6
            )
            print(f"{(number + 1) * step:12,}{resident:13.0f}{windows:12.0f}{ledger:11.0f}", flush=True)

        cluster.workers.pop().kill()
        time.sleep(cluster.settings.session_seconds)
        started = time.perf_counter()
        worker = cluster.start(snapshot_seconds=10)
        whole = time.perf_counter() - started
        slowest = max(sample.value for sample in worker.samples("cardwatch_restore_duration_seconds"))
        customers = worker.metric("cardwatch_customers")
        print(f"restore of {customers:,.0f} after kill -9: {slowest:.1f} s, and {whole:.1f} s with start-up")

        # Every transaction at a watched merchant alerts, so each one is a probe.
        watch = {"action": "watch", "subject": "probe", "until": datetime(2069, 1, 1, tzinfo=UTC).isoformat()}
        with cluster.publisher("controls") as publisher:
            publisher.send([b"probe"], [json.dumps(watch).encode()])
        cluster.drain()
        wait_for(lambda: worker.metric("cardwatch_lag_records") == 0, "no lag")
        probes = traffic(arguments.transactions, PROBES, arguments.customers, rng, merchant="probe")
        delays, _ = asyncio.run(alert_delays(cluster.settings, probes, rate=100))
        print(
            f"produce to alert through snapshots every 10 s, {len(delays):,} probes: "
            f"median {np.median(delays):.0f} ms, p99 {np.percentile(delays, 99):.0f} ms, "
            f"longest {delays.max():.0f} ms"
        )


if __name__ == "__main__":
    main()
