"""Writes the stored samples of a new format version: `python -m tests.support.stored`.

Samples of earlier versions are never rewritten: every later release must open them.
"""

import lzma
import tarfile
import tempfile
from pathlib import Path

import msgspec

from cardwatch import storage
from cardwatch.agents.settings import KafkaSettings
from cardwatch.records.profile import Profile
from devtools.broker import Broker
from devtools.workers import wait_for
from tests.support.program import cardwatch
from tests.support.traffic import Result, crowd, purchase, verdict
from tests.support.trial import Trial

FOLDER = Path(__file__).parents[1] / "stored"
ROWS = [*crowd(12, 20), purchase(10.5, "c1", 900, merchant_id="m1")]
# A card that is stored under its token.
CARD = "4111111111111111"
CARD_ROWS = [purchase(n / 2 + 0.1, CARD, 20 + n % 5, transaction_id=f"t{n}") for n in range(40)]
HISTORY = sorted(ROWS + CARD_ROWS, key=lambda row: row["timestamp"])
# The sample's records and offsets must not expire, however late it is read.
KEEP_FOR_GOOD = {"log.retention.ms": -1, "offsets.retention.minutes": 2**31 - 1}


def write_lines(path, rows):
    path.write_bytes(msgspec.json.Encoder().encode_lines(rows))
    return path


def stored_trial(broker, folder):
    kafka = KafkaSettings(brokers=broker.address, name="stored")
    return Trial(kafka, folder, learning=True, shards=2, partitions=1)


def extract(kind, version, folder):
    with tarfile.open(FOLDER / f"{kind}-{version}.tar.xz") as archive:
        for member in archive:
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(archive.extractfile(member).read())


def _archive(kind, folder):
    with tarfile.open(FOLDER / f"{kind}-{storage.FORMAT_VERSION}.tar.xz", "x:xz") as archive:
        for path in sorted(path for path in folder.rglob("*") if path.is_file()):
            member = tarfile.TarInfo(str(path.relative_to(folder)))
            member.size = path.stat().st_size
            with path.open("rb") as file:
                archive.addfile(member, file)


def write_model_and_engine():
    engine = Result(ROWS, [verdict(ROWS[-1], 1)], [Profile("c1", age=30, region="north")]).engine
    for kind, data in (
        ("model", engine.model.to_bytes()),
        ("engine", storage.pack("engine", engine.state())),
    ):
        with lzma.open(FOLDER / f"{kind}-{storage.FORMAT_VERSION}.xz", "xb") as file:
            file.write(data)


def write_state_folder(scratch):
    """With its own key, and a label that waits for day 25."""
    labels = write_lines(scratch / "labels.jsonl", [verdict(ROWS[-1], 14.5)])
    history = write_lines(scratch / "history.jsonl", HISTORY)
    cardwatch("run", history, "--labels", labels, "--state", scratch / "state")
    _archive("state-folder", scratch / "state")


def write_topics(scratch):
    """A broker's whole data folder. Each log has snapshots, and entries after them that must be replayed."""
    with Broker(KEEP_FOR_GOOD) as broker, stored_trial(broker, scratch) as trial:
        places = trial.layout.places
        trial.publish("transactions", HISTORY[:400])
        trial.start(snapshot_seconds=3)
        trial.drain()
        wait_for(lambda: all(point.snapshots[-1].id for point in trial.checkpoints(places)), "snapshots")
        trial.finish()
        trial.publish("transactions", HISTORY[400:])
        trial.publish("labels", [verdict(ROWS[-1], 9)])
        trial.publish("profiles", [{"customer_id": "c1", "age": 30, "region": "north"}])
        trial.publish("controls", [{"action": "watch", "subject": "m0", "until": "2030-01-01T00:00:00Z"}])
        trial.start(snapshot_seconds=3600)
        trial.finish()
        broker.stop()
        _archive("topics", broker.folder / "data")


if __name__ == "__main__":
    write_model_and_engine()
    for write in (write_state_folder, write_topics):
        with tempfile.TemporaryDirectory() as scratch:
            write(Path(scratch))
