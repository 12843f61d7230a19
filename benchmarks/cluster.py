"""A real broker and real workers with default settings, for the Kafka benchmarks."""

import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from cardwatch.agents.delivery.layout import worker_topics
from cardwatch.agents.publisher import publishing
from cardwatch.agents.topics import ensure_topics
from cardwatch.agents.worker_settings import WorkerSettings
from devtools.broker import Broker
from devtools.workers import WorkerProcess, drain, wait_for

SCORED = "cardwatch_transactions_total"


def payloads(frame):
    """Keys and JSON lines, without the columns that give the answer away."""
    lines = frame.drop("is_fraud", "scenario", strict=False) if "amount" in frame.columns else frame
    return frame["customer_id"].cast(pl.String).cast(
        pl.Binary
    ).to_list(), lines.write_ndjson().encode().splitlines()


class Cluster:
    """One deployment under a fresh name. `settings` are those that differ from the defaults."""

    def __init__(self, broker, folder, settings):
        name = f"bench-{uuid.uuid4().hex[:8]}"
        self._given = {"brokers": broker.address, "name": name, "secret": name, "metrics_port": 0} | settings
        self.settings, self.folder, self.workers = WorkerSettings(**self._given), folder, []
        ensure_topics(self.settings, worker_topics(self.settings))

    def start(self, count=1, *arguments, **changes):
        """Returns the last one, once they share the shards."""
        variables = {
            f"CARDWATCH_{name.upper()}": str(value) for name, value in (self._given | changes).items()
        }
        for _ in range(count):
            folder = Path(tempfile.mkdtemp(dir=self.folder))
            with (folder / "log").open("w") as log:
                command = [sys.executable, "-m", "cardwatch", "worker", *arguments]
                process = subprocess.Popen(command, env=os.environ | variables, stderr=log)
            self.workers.append(WorkerProcess(process, folder))
        wait_for(self._shared, lambda: f"the workers to start:\n{self.workers[-1].log}")
        return self.workers[-1]

    def _shared(self):
        shares = [len(worker.shards) if worker.ready else 0 for worker in self.workers]
        return all(shares) and sum(shares) == (self.settings.shards or 4)

    def publisher(self, role="transactions", rate=None):
        return publishing(self.settings, self.settings.topic(role), rate)

    def send(self, frame, role="transactions"):
        with self.publisher(role) as publisher:
            for part in frame.iter_slices(100_000):
                publisher.send(*payloads(part))

    def drain(self, learning=True):
        drain(self.settings, self.workers, learning, seconds=600)

    def stop(self):
        while self.workers:
            self.workers.pop().terminate()


@contextmanager
def cluster_on(broker, **settings):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(broker, Path(folder), settings)
        try:
            yield cluster
            cluster.stop()
        finally:
            for worker in cluster.workers:
                worker.kill()


def full_speed_broker():
    """With the optimising compiler, which the tests' broker does without."""
    return Broker(java_options=("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"))
