import lzma

import numpy as np
import pytest

from cardwatch import storage
from cardwatch.engine.local import Engine
from cardwatch.engine.model import Model
from cardwatch.engine.settings import EngineSettings
from cardwatch.errors import CardwatchError
from tests.support.stored import FOLDER, ROWS
from tests.support.traffic import events_of, purchase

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
RECORDS = np.array([(1, [[0.5, 2]])], [("key", "u8"), ("place", "f4", (1, 2))])
PACKED = storage.pack("model", {"rows": RECORDS, "nested": {7: [np.arange(3), "text", None]}})


def test_arrays_and_values_come_back():
    state = storage.unpack("model", PACKED)
    assert state["rows"].dtype == RECORDS.dtype
    assert state["rows"].tobytes() == RECORDS.tobytes()
    numbers, *rest = state["nested"][7]
    assert (numbers.tolist(), rest) == ([0, 1, 2], ["text", None])


@pytest.mark.parametrize("expected_size", [0, len(PACKED) - 20, len(PACKED), 10_000])
def test_a_packer_gives_the_state_as_it_was_when_copied(expected_size):
    state = storage.unpack("model", PACKED)
    assert storage.packed_size("model", state) == len(PACKED)
    packer = storage.Packer(expected_size)
    packer.copy("model", state)
    state["rows"]["key"] += 1
    assert bytes(packer.seal()) == PACKED


def test_any_changed_byte_and_any_cut_is_noticed():
    for position in range(len(PACKED)):
        changed = bytearray(PACKED)
        changed[position] ^= 1
        for damaged in (bytes(changed), PACKED[:position]):
            with pytest.raises(CardwatchError):
                storage.unpack("model", damaged)


def test_a_later_format_and_another_kind_are_named():
    with pytest.raises(CardwatchError, match="format version 2"):
        storage.unpack("model", PACKED[:4] + b"\x02" + PACKED[5:])
    with pytest.raises(CardwatchError, match="expected a snapshot, but this is a model"):
        storage.unpack("snapshot", PACKED)


def sample(kind, version):
    return lzma.decompress((FOLDER / f"{kind}-{version}.xz").read_bytes())


def layout(value):
    """The names and record types in a state, without its contents."""
    if isinstance(value, dict):
        return {name: layout(item) for name, item in value.items() if name not in CONTENTS}
    return value.dtype if isinstance(value, np.ndarray) else None


@pytest.mark.parametrize("version", range(1, storage.FORMAT_VERSION + 1))
def test_what_every_format_version_stored_opens_whole(version):
    settings = EngineSettings()
    engine = Engine.from_state(settings, storage.unpack("engine", sample("engine", version)))
    assert layout(engine.state()) == layout(Engine(settings).state())
    scored = engine.score(events_of([ROWS[0], purchase(20.5, "c2", 5000)]))
    assert (engine.shard.customers, scored.counts["duplicate"]) == (12, 1)
    assert scored.alerts[0].confidence > 0.7

    fixed = Engine(settings, Model.from_bytes(sample("model", version)))
    assert fixed.score(events_of([purchase(20.5, "new", 5000)])).alerts[0].kind == "global"
