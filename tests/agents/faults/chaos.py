"""The fault suite for long, with random timing: `python -m tests.agents.faults.chaos --faults 200`."""

import argparse
import asyncio
import json
import random
import signal
import tempfile
import time
import uuid
from collections import Counter
from pathlib import Path

from cardwatch.agents.delivery.transport import take_over
from cardwatch.agents.settings import KafkaSettings
from cardwatch.agents.topics import admin_client
from devtools.broker import cluster_of
from devtools.workers import wait_for
from tests.support.trial import Trial

FAULTS_A_ROUND = 25
STALL_SECONDS = 12


class Chaos:
    """Each fault returns once it has happened. The next may strike while the workers still recover."""

    def __init__(self, trial, brokers, rng):
        self.trial, self.brokers, self.rng = trial, brokers, rng
        self.doomed = set()

    def strike(self):
        """Inject one fault, and return its name."""
        faults = {
            "kill -9": (20, self.kill),
            "kill -9 before a commit": (10, lambda: self.spring("die-before-commit", -signal.SIGKILL)),
            "kill -9 after a commit": (10, lambda: self.spring("die-after-commit", -signal.SIGKILL)),
            "kill -9 in a snapshot": (10, lambda: self.spring("die-in-snapshot", -signal.SIGKILL)),
            "exception in mid-batch": (8, lambda: self.spring("raise-in-batch", 1)),
            "SIGTERM": (12, self.terminate),
            "a worker joins": (8, self.start),
            "SIGSTOP": (6, self.freeze),
            "SIGSTOP in a transaction": (6, lambda: self.freeze("freeze-before-commit")),
            "stuck agent": (1, lambda: self.spring("hang-an-agent", 3)),
            "refused alert": (2, self.refuse_alerts),
            "partitions added": (2, self.add_partitions),
            "broker killed": (3 * len(self.brokers), self.kill_broker),
            "broker frozen": (len(self.brokers), self.freeze_broker),
            "SIGTERM with a broker down": (2, lambda: self.kill_broker(meanwhile=self.terminate)),
            "bad input": (6, self.send_bad_input),
            "a changed key or shard count": (3, self.start_wrongly),
        }
        (name,) = self.rng.choices(list(faults), [weight for weight, _ in faults.values()])
        time.sleep(self.rng.uniform(0, 0.6))
        faults[name][1]()
        self.tend()
        return name

    def tend(self):
        """No worker may end by itself. Keep three or so running."""
        for worker in self.trial.workers:
            assert worker.status is None or worker in self.doomed, f"a worker ended:\n{worker.log}"
        while len(self.trial.running) < 3:
            self.start()

    def start(self):
        if len(self.trial.running) > 3:
            self.terminate()
        self.trial.start(stall_seconds=STALL_SECONDS)

    def victim(self):
        """Mostly one that holds a shard, and otherwise one that may be starting or restoring."""
        if self.rng.random() < 0.25:
            return self.rng.choice(self.trial.running)
        return self.busy()

    def busy(self):
        return self.rng.choice(wait_for(lambda: [w for w in self.trial.running if w.shards], "a busy worker"))

    def kill(self):
        self.doomed.add(victim := self.victim())
        victim.kill()

    def terminate(self):
        self.doomed.add(victim := self.victim())
        wait_for(lambda: victim.log, "the worker to begin")
        victim.terminate()

    def trapped(self, trap):
        """A worker in which the trap has sprung. One that has lost its shards meanwhile is let off."""
        while True:
            victim = self.busy()
            sprung = victim.trap(trap)
            deadline = time.monotonic() + 5
            wait_for(lambda s=sprung, d=deadline: s() or time.monotonic() > d, "the trap")
            try:
                (victim.folder / trap).unlink()
            except FileNotFoundError:
                return victim

    def spring(self, trap, status):
        self.doomed.add(victim := self.trapped(trap))
        assert victim.ended() == status, victim.log

    def freeze(self, trap=None):
        victim = self.trapped(trap) if trap else self.victim()
        victim.signal(signal.SIGSTOP)
        time.sleep(self.trial.settings.session_seconds + self.rng.uniform(0.2, 2))
        victim.signal(signal.SIGCONT)

    def refuse_alerts(self):
        alerts, workers = self.trial.settings.topic("alerts"), self.trial.running
        self.trial.configure(alerts, max_message_bytes=100)
        wait_for(lambda: any("refused a record" in worker.log for worker in workers), "a refusal")
        self.trial.configure(alerts, max_message_bytes=1_000_000)
        time.sleep(1)
        for worker in workers:
            if "refused a record" in worker.log:
                self.doomed.add(worker)
                assert worker.ended() == 2

    def add_partitions(self):
        topic = self.trial.settings.topic("transactions")
        with admin_client(self.trial.settings) as admin:
            admin.create_partitions({topic: len(self.trial.offsets(topic)) + 1})

    def send_bad_input(self):
        """A tombstone, garbage or an oversized record, and then a good transaction that is aborted."""
        topic = self.trial.settings.topic("transactions")
        self.trial.write(topic, 0, b"bad", self.rng.choice([None, b"\xff\xfe", b'"%b"' % (b"x" * 900_000)]))
        aborted = {"timestamp": 1_750_000_000, "customer_id": "aborted", "amount": 9000}

        async def abort():
            async with take_over(self.trial.settings, f"{topic}.writer") as producer:
                await producer.begin_transaction()
                await producer.send_and_wait(topic, json.dumps(aborted).encode())
                await producer.abort_transaction()

        asyncio.run(abort())

    def start_wrongly(self):
        self.busy()
        change = self.rng.choice([{"secret": "another"}, {"shards": 5}])
        assert "was set up with" in self.trial.refusal(**change)
        self.doomed.add(self.trial.workers[-1])

    def some_broker(self):
        """A worker that can't reach Kafka at start-up says so and ends, so let those start first."""
        wait_for(lambda: all("This worker has" in worker.log for worker in self.trial.running), "all to join")
        return self.rng.choice(self.brokers)

    def freeze_broker(self):
        with self.some_broker().frozen():
            time.sleep(self.rng.uniform(1, STALL_SECONDS + 3))

    def kill_broker(self, meanwhile=lambda: None):
        victim = self.some_broker()
        victim.kill()
        meanwhile()
        # In a cluster, at times for long enough that its partitions get new leaders.
        time.sleep(self.rng.uniform(0, 3 * len(self.brokers)))
        victim.start()


def run_round(brokers, faults, learning, rng):
    """A fresh deployment, struck under load and then compared with an undisturbed run."""
    addresses = ",".join(broker.address for broker in brokers)
    kafka = KafkaSettings(brokers=addresses, name=f"chaos-{uuid.uuid4().hex[:8]}")
    seed = rng.randrange(2**32)
    with tempfile.TemporaryDirectory() as folder, Trial(kafka, Path(folder), learning, seed) as trial:
        chaos = Chaos(trial, brokers, rng)
        chaos.tend()
        with trial.flowing():
            struck = Counter(chaos.strike() for _ in range(faults))
        trial.settled()
        chaos.tend()
        return struck, len(trial.sent), len(trial.verify())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--brokers", type=int, default=1)
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    arguments = parser.parse_args()
    print(f"Seed {arguments.seed}", flush=True)
    rng, total, started = random.Random(arguments.seed), Counter(), time.monotonic()
    with cluster_of(arguments.brokers, replicas=arguments.brokers) as brokers:
        for number, done in enumerate(range(0, arguments.faults, FAULTS_A_ROUND)):
            learning = number % 2 == 1
            struck, sent, alerts = run_round(
                brokers, min(FAULTS_A_ROUND, arguments.faults - done), learning, rng
            )
            total += struck
            print(
                f"{total.total():4} faults, {time.monotonic() - started:4.0f} s: {sent:,} transactions and "
                f"{alerts:,} alerts, each once ({'learning' if learning else 'fixed model'})",
                flush=True,
            )
    for name, times in total.most_common():
        print(f"{times:4}  {name}")
    print(f"Nothing was lost or doubled in {total.total()} faults.")


if __name__ == "__main__":
    main()
