"""A deployment under test: traffic, workers, and the verdict on what they made of it."""

import asyncio
import json
import threading
from collections import Counter
from contextlib import contextmanager
from functools import cache, partial
from itertools import count, islice

import msgspec
import numpy as np
from aiokafka import AIOKafkaProducer
from kafka.admin import ConfigResource, OffsetSpec
from prometheus_client import CollectorRegistry

from cardwatch.agents.connection import client_options
from cardwatch.agents.delivery.layout import Layout, worker_topics
from cardwatch.agents.delivery.recovery import recover
from cardwatch.agents.delivery.snapshots import read_checkpoint
from cardwatch.agents.delivery.transport import open_reader
from cardwatch.agents.learn import Teacher
from cardwatch.agents.pacing import Pacer
from cardwatch.agents.publisher import publishing
from cardwatch.agents.score import Scorer
from cardwatch.agents.topics import Topic, admin_client, describe_topics, ensure_topics
from cardwatch.agents.worker_settings import WorkerSettings
from cardwatch.engine.local import Engine
from cardwatch.engine.shard import Shard
from cardwatch.metrics.recorder import Metrics
from cardwatch.records.intake import Intake
from cardwatch.simulate.traffic import Simulator
from devtools.workers import drain, offsets_of, wait_for
from tests.support.records import stored_records
from tests.support.workers import TrappedWorker, forker

CUSTOMERS = 500
QUICK = {
    "secret": "only for tests",
    "metrics_port": 0,
    "shards": 3,
    "partitions": 3,
    "session_seconds": 2,
    "snapshot_seconds": 1,
    "delivery_timeout_seconds": 120,
    "ledger_rows": 10_000,
}


def traffic(seed):
    """Endless (customer, JSON) pairs in time order."""
    for transactions, _ in Simulator(CUSTOMERS, seed).days():
        lines = transactions.write_ndjson().encode().splitlines()
        yield from zip(map(str.encode, transactions["customer_id"]), lines, strict=True)


def events_of(settings, lines):
    return Intake(settings).decode(lines, "", range(len(lines))).events


@cache
def trained_model():
    settings = WorkerSettings(**QUICK)
    engine = Engine(settings)
    engine.score(events_of(settings, [line for _, line in islice(traffic(seed=99), 30_000)]))
    return engine.model


class Trial:
    """With `learning` off, its workers have a fixed model, and so one right result."""

    def __init__(self, kafka, folder, learning=False, seed=0, **settings):
        forker()
        scores = {"scores_topic": f"{kafka.name}.scores"} if learning else {}
        given = kafka.model_dump(exclude_unset=True) | QUICK | scores | settings
        self.settings = WorkerSettings(**{name: value for name, value in given.items() if value is not None})
        self.layout = Layout(self.settings, self.settings.shards or 4)
        self.model = None if learning else trained_model()
        self.workers, self.sent = [], []
        self.traffic, self._folder, self._numbers = traffic(seed), folder, count()
        if self.model:
            (folder / "model").write_bytes(self.model.to_bytes())
        ensure_topics(self.settings, worker_topics(self.settings))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for worker in self.workers:
            worker.kill()
        if exception[0]:
            print(self.logs)

    @property
    def logs(self):
        return "\n".join(f"--- {w.folder.name}, status {w.status}\n{w.log}" for w in self.workers[-8:])

    @property
    def running(self):
        return [worker for worker in self.workers if worker.status is None]

    def start(self, *arguments, traps=(), **changes):
        settings = self.settings.model_copy(update=changes)
        model = ["--model", self._folder / "model"] if self.model else []
        folder = self._folder / f"worker-{next(self._numbers)}"
        self.workers.append(TrappedWorker(settings, folder, [*model, *arguments], traps))
        return self.workers[-1]

    def refusal(self, *arguments, **changes):
        """The log of a worker that refuses to run."""
        worker = self.start(*arguments, **changes)
        assert worker.ended() == 2
        assert "Traceback" not in worker.log
        return worker.log

    def run_past_two_snapshots(self):
        self.start(snapshot_seconds=0.3)
        with self.flowing():
            self.settled()
            wait_for(
                lambda: all(point.snapshots[0].id for point in self.checkpoints()), "two snapshots of each"
            )
        self.finish()

    def settled(self, *workers):
        """Wait until these workers, or all that run, have restored even shares of the shards."""
        workers = workers or self.running

        def even():
            assert all(worker.status is None for worker in workers), "a worker ended"
            shares = [worker.shards for worker in workers if worker.ready]
            owned = sorted(shard for share in shares for shard in share)
            complete = len(shares) == len(workers) and owned == list(range(self.layout.shards))
            return complete and max(map(len, shares)) - min(map(len, shares)) <= 1

        wait_for(even, "the workers to share the shards")

    def send(self, number):
        with publishing(self.settings, self.settings.topic("transactions")) as publisher:
            self._send(publisher, number)

    def publish(self, role, records):
        """Send records of the test's own making."""
        lines = [json.dumps(record).encode() for record in records]
        with publishing(self.settings, self.settings.topic(role)) as publisher:
            publisher.send([b""] * len(lines), lines)
        if role == "transactions":
            self.sent += lines

    def _send(self, publisher, number):
        keys, lines = zip(*islice(self.traffic, number), strict=True)
        publisher.send(keys, lines)
        self.sent += lines

    @contextmanager
    def flowing(self):
        """Keep traffic coming."""
        stop, failures = threading.Event(), []

        def flow():
            try:
                with publishing(self.settings, self.settings.topic("transactions")) as publisher:
                    while not stop.wait(0.04):
                        self._send(publisher, 40)
            except Exception as error:
                failures.append(error)

        thread = threading.Thread(target=flow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
        thread.join()
        assert not failures

    def offsets(self, topic, spec=OffsetSpec.LATEST):
        with admin_client(self.settings) as admin:
            return offsets_of(admin, [topic], spec)

    def drain(self):
        drain(self.settings, self.workers, learning=not self.model)

    def delete(self, *names):
        with admin_client(self.settings) as admin:
            admin.delete_topics(list(names))
        wait_for(lambda: not describe_topics(self.settings, list(map(Topic, names))), "the topics to go")

    def recreate(self, *names):
        self.delete(*names)
        ensure_topics(self.settings, [topic for topic in worker_topics(self.settings) if topic.name in names])

    def expire(self, topic, partition=None):
        """Delete all its records, or one partition's, as retention would."""
        ends = {part: end for part, end in self.offsets(topic).items() if partition in (None, part.partition)}
        with admin_client(self.settings) as admin:
            admin.delete_records(ends)

    def finish(self):
        self.drain()
        for worker in self.running:
            worker.terminate()

    def configure(self, topic, **configs):
        values = {name.replace("_", "."): str(value) for name, value in configs.items()}
        with admin_client(self.settings) as admin:
            admin.alter_configs([ConfigResource("TOPIC", topic, values)], raise_on_unknown=False)

    def published(self, role):
        topic = self.settings.scores_topic if role == "scores" else self.settings.topic(role)
        return [json.loads(record.value) for record in stored_records(self.settings, topic)]

    def write(self, topic, partition, key, value):
        async def send_one():
            async with AIOKafkaProducer(**client_options(self.settings)) as producer:
                await producer.send_and_wait(topic, value, key, partition)

        asyncio.run(send_one())

    def checkpoints(self, places=None):
        return self._read(places or self._shard_places, read_checkpoint)

    def shards(self):
        """Each shard as the next worker would restore it."""
        metrics = Metrics(CollectorRegistry())

        async def restore(reader, place):
            build = partial(
                Scorer, self.settings, self.layout, metrics, Pacer(False), self.model, place.log.partition
            )
            return (await recover(reader, self.layout, place, build)).processor.shard

        return self._read(self._shard_places, restore)

    def learner(self):
        build = partial(Teacher, self.settings, self.layout, Metrics(CollectorRegistry()))
        (replica,) = self._read([self.layout.learner], lambda r, place: recover(r, self.layout, place, build))
        return replica.processor.learner

    @property
    def _shard_places(self):
        return map(self.layout.shard, range(self.layout.shards))

    def _read(self, places, read):
        async def read_each():
            async with open_reader(self.settings) as reader:
                return [await read(reader, place) for place in places]

        return asyncio.run(read_each())

    def verify(self):
        """Drain and stop the workers, and compare all they did with an undisturbed run."""
        self.finish()
        alerts, shards = self.published("alerts"), self.shards()
        assert not _repeats(alert["alert_id"] for alert in alerts)
        assert sum(shard.transactions for shard in shards) == len(self.sent)
        if self.model:
            undisturbed = Shard(self.settings, self.model, learning=False)
            expected = undisturbed.score(events_of(self.settings, self.sent)).alerts
            assert expected
            assert _by_id(alerts) == _by_id(json.loads(msgspec.json.encode(expected)))
            assert _cards(shards) == _cards([undisturbed])
        else:
            assert self.learner().progress.seen == len(self.sent)
            self.verify_scores()
        return alerts

    def verify_scores(self):
        """Each transaction that was sent has one record in the scores topic."""
        scored = sorted(score["transaction_id"] for score in self.published("scores"))
        assert scored == sorted(json.loads(line)["transaction_id"] for line in self.sent)


def _repeats(ids):
    return [name for name, times in Counter(ids).items() if times > 1]


def _by_id(alerts):
    return {alert["alert_id"]: alert for alert in alerts}


def _cards(shards):
    rows = np.concatenate([shard.state()["cards"] for shard in shards])
    return {int(row["key"]): row.tobytes() for row in rows}
