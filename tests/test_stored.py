"""What users stored with each format version opens, whole, today."""

import json
import lzma

import numpy as np
import pytest

from cardwatch import storage
from cardwatch.engine.local import Engine
from cardwatch.engine.model import Model
from cardwatch.engine.settings import EngineSettings
from cardwatch.files.timeline import Timeline
from devtools.broker import Broker
from tests.support.program import cardwatch
from tests.support.stored import (
    CARD,
    FOLDER,
    HISTORY,
    KEEP_FOR_GOOD,
    ROWS,
    extract,
    stored_trial,
    write_lines,
)
from tests.support.traffic import events_of, purchase

pytestmark = pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))

SPREE = purchase(26.5, CARD, 5000, transaction_id="spree")
# Dicts whose keys are data.
CONTENTS = {
    "runs",
    "regions",
    "names",
    "days",
    "region_traffic",
    "reported",
    "card_testing",
    "region_shift",
    "common_point",
}


def sample(kind, version):
    return lzma.decompress((FOLDER / f"{kind}-{version}.xz").read_bytes())


def layout(value):
    """The names and record types in a state, without its contents."""
    if isinstance(value, dict):
        return {name: layout(item) for name, item in value.items() if name not in CONTENTS}
    return value.dtype if isinstance(value, np.ndarray) else None


def test_an_engine_and_a_model(version):
    settings = EngineSettings()
    engine = Engine.from_state(settings, storage.unpack("engine", sample("engine", version)))
    assert layout(engine.state()) == layout(Engine(settings).state())
    scored = engine.score(events_of([ROWS[0], purchase(20.5, "c2", 5000)]))
    assert (engine.shard.customers, scored.counts["duplicate"]) == (12, 1)
    assert scored.alerts[0].confidence > 0.7

    fixed = Engine(settings, Model.from_bytes(sample("model", version)))
    assert fixed.score(events_of([purchase(20.5, "new", 5000)])).alerts[0].kind == "global"


def test_a_state_folder(version, tmp_path):
    extract("state-folder", version, tmp_path / "state")
    rows, scores = write_lines(tmp_path / "rows.jsonl", [*HISTORY, SPREE]), tmp_path / "scores.jsonl"

    def waiting_labels():
        state = storage.unpack("state folder", (tmp_path / "state/state.bin").read_bytes())
        return Timeline.from_state(state["timeline"]).waiting

    assert waiting_labels() == 1
    run = cardwatch("run", rows, "--state", tmp_path / "state", "--scores", scores)
    assert [json.loads(line)["transaction_id"] for line in scores.read_text().splitlines()] == ["spree"]
    assert json.loads(run.stdout)["confidence"] > 0.7
    assert waiting_labels() == 0


def test_the_topics_of_a_deployment(version, tmp_path):
    broker = Broker(KEEP_FOR_GOOD)
    extract("topics", version, broker.folder / "data")
    with broker, stored_trial(broker, tmp_path) as trial:
        trial.sent = [json.dumps(row).encode() for row in HISTORY]
        watched = purchase(26.6, "c3", 30, merchant_id="m0")
        trial.publish("transactions", [SPREE, watched])
        trial.start()
        alerts = {alert["transaction_id"]: alert for alert in trial.verify()}
        assert alerts["spree"]["confidence"] > 0.7
        assert alerts[watched["transaction_id"]]["reasons"][0]["code"] == "watched_merchant"
        shards = trial.shards()
        assert sum(shard.customers for shard in shards) == 13
        assert sum(len(shard.state()["profiles"]) for shard in shards) == 1
