import numpy as np
import pytest

from cardwatch import storage
from cardwatch.errors import CardwatchError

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
