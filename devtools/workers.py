"""Real worker processes, as tests and benchmarks see them from outside."""

import os
import re
import signal
import time
import urllib.error
import urllib.request

from kafka import TopicPartition
from kafka.admin import OffsetSpec
from kafka.errors import KafkaError
from prometheus_client.parser import text_string_to_metric_families

from cardwatch.agents.delivery.layout import INPUTS, Layout
from cardwatch.agents.topics import admin_client

PATIENCE_SECONDS = 120


def wait_for(condition, what, seconds=PATIENCE_SECONDS):
    """The condition's first true value. `what` may be a function, called only on failure."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what() if callable(what) else what}"
        time.sleep(0.1)
    return value


def offsets_of(admin, topics, spec=OffsetSpec.LATEST):
    partitions = [
        TopicPartition(topic["name"], number)
        for topic in admin.describe_topics(topics)
        for number in range(len(topic["partitions"]))
    ]
    found = admin.list_partition_offsets(dict.fromkeys(partitions, spec))
    return {partition: answer.offset for partition, answer in found.items()}


def drain(settings, workers, learning, seconds=PATIENCE_SECONDS):
    """Wait until the workers' group has committed all the input, and then all that it put in the logs."""
    layout = Layout(settings, 0)
    stages = [[settings.topic(role) for role in INPUTS], [layout.events], [layout.observations]]
    with admin_client(settings) as admin:

        def behind(ends):
            assert any(worker.status is None for worker in workers), "no worker is left"
            try:
                done = admin.list_group_offsets(layout.group)[layout.group]
            except KafkaError as error:
                # A broker that has just started is still loading its groups.
                if not error.retriable:
                    raise
                return True
            return [part for part, end in ends.items() if end > (done[part].offset if part in done else 0)]

        for topics in stages if learning else stages[:2]:
            ends = offsets_of(admin, topics)
            wait_for(lambda ends=ends: not behind(ends), f"{topics} to drain", seconds)


class WorkerProcess:
    """A started `process`, with the `pid` and `poll` of a Popen, that logs to `folder`/log."""

    def __init__(self, process, folder):
        self.pid, self.folder, self._process = process.pid, folder, process

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def status(self):
        """None while it runs, and the negated signal if one ended it."""
        return self._process.poll()

    def signal(self, number):
        if self.status is None:
            os.kill(self.pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.ended()

    def ended(self, seconds=PATIENCE_SECONDS):
        """Its exit status."""
        wait_for(lambda: self.status is not None, lambda: f"the worker to end:\n{self.log}", seconds)
        return self.status

    def terminate(self):
        wait_for(lambda: self.log or self.status is not None, "the worker to handle signals")
        self.signal(signal.SIGTERM)
        assert self.ended(10) == 0, self.log

    def get(self, path):
        """The status and text of one of its pages; no status if it doesn't answer."""
        if not (address := re.search(r"(http://\S+)/metrics", self.log)):
            return None, ""
        try:
            with urllib.request.urlopen(address[1] + path, timeout=5) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def samples(self, name):
        lines = [line for line in self.get("/metrics")[1].splitlines(keepends=True) if line.startswith(name)]
        families = text_string_to_metric_families("".join(lines))
        return [sample for family in families for sample in family.samples if sample.name == name]

    def metric(self, name):
        return sum(sample.value for sample in self.samples(name))

    def progress(self):
        """Wait until it commits more transactions."""
        before = self.metric("cardwatch_transactions_total")

        def more():
            assert self.status is None, self.log
            return self.metric("cardwatch_transactions_total") > before

        wait_for(more, "more to be scored")

    @property
    def ready(self):
        return self.get("/readyz")[0] == 200

    @property
    def shards(self):
        """Those that it has restored and still owns."""
        return {int(sample.labels["owner"]) for sample in self.samples("cardwatch_customers")}
