"""One worker, from a JSON topic to committed alerts, beside two peers; then the work of 1, 2 and 4 workers.

Each reads the same backlog from the same broker, and start-up is left out of every rate.
"""

import argparse
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

from benchmarks.cluster import SCORED, cluster_on, full_speed_broker
from cardwatch.agents.topics import Topic, ensure_topics
from cardwatch.simulate.traffic import Simulator
from devtools.broker import CACHE
from devtools.workers import PATIENCE_SECONDS

PEERS = Path(__file__).with_name("peers").resolve()
QUIX = "quixstreams==3.28.1"
CPU = "process_cpu_seconds_total"


def quix_python():
    """Quix Streams needs older libraries than Cardwatch does, so it gets an environment of its own."""
    folder = CACHE / "quix"
    python = folder / "bin" / "python"
    if not list(folder.glob("lib/*/site-packages/quixstreams")):
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", QUIX, f"river=={version('river')}"], check=True)
    return python


def peer_rate(cluster, python, script, count):
    command = [
        python,
        PEERS / script,
        cluster.settings.brokers,
        cluster.settings.topic("transactions"),
        str(count),
    ]
    done = subprocess.run(command, cwd=cluster.folder, capture_output=True, check=True, timeout=300)
    return float(done.stdout.split()[-1])


def beside_peers(broker, transactions):
    with cluster_on(broker) as cluster:
        cluster.send(transactions)
        worker = cluster.start()
        started, before, cpu = time.perf_counter(), worker.metric(SCORED), worker.metric(CPU)
        while (left := len(transactions) - worker.metric(SCORED)) > 0:
            assert time.perf_counter() - started < PATIENCE_SECONDS, worker.log
            # Each scrape takes some of the worker's time, so they are frequent only near the end.
            time.sleep(max(left / 500_000, 0.05))
        assert left == 0, "more were scored than were sent"
        count = len(transactions) - before
        ours, cpu = count / (time.perf_counter() - started), worker.metric(CPU) - cpu
        cluster.stop()
        ensure_topics(cluster.settings, [Topic("peer-alerts")])
        print(f"{'':32}{'a second':>10}{'we are':>9}")
        print(f"{'cardwatch worker, learning on':32}{ours:10,.0f}   ({cpu / count * 1e6:.1f} us of CPU each)")
        for name, python, script, most in [
            ("Quix Streams, state and river", quix_python(), "with_quix.py", 150_000),
            ("faust, a Table and river", sys.executable, "with_faust.py", 25_000),
        ]:
            rate = peer_rate(cluster, python, script, min(most, len(transactions)))
            print(f"{name:32}{rate:10,.0f}{ours / rate:8.1f}x", flush=True)


def division(broker, transactions):
    print(f"\nCPU seconds of each worker for {len(transactions):,} transactions; * has the learner too")
    for count in (1, 2, 4):
        with cluster_on(broker) as cluster:
            cluster.start(count)
            before = [worker.metric(CPU) for worker in cluster.workers]
            cluster.send(transactions)
            cluster.drain()
            cells = [
                f"{worker.metric(CPU) - cpu:5.1f}{'*' if worker.samples('cardwatch_drifting') else ' '}"
                f"({worker.metric(SCORED) / len(transactions):.0%})"
                for worker, cpu in zip(cluster.workers, before, strict=True)
            ]
            print(f"{count} {'  '.join(cells)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=20_000)
    parser.add_argument("--days", type=int, default=45)
    arguments = parser.parse_args()
    transactions = Simulator(arguments.customers, seed=1).take(arguments.days).transactions
    print(f"{len(transactions):,} simulated transactions of {arguments.customers:,} customers, 4 shards")
    with full_speed_broker() as broker:
        beside_peers(broker, transactions)
        division(broker, transactions.head(len(transactions) // 2))


if __name__ == "__main__":
    main()
