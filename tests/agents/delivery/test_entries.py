import random
from types import SimpleNamespace

import numpy as np
import pytest
from aiokafka import TopicPartition, errors

from cardwatch.agents.delivery.entries import Assembler, split_records, whole_record
from cardwatch.agents.delivery.transport import RECORD_BYTES, cut, is_passing
from cardwatch.storage import DamagedError, pack, unpack

LOG = TopicPartition("log", 0)


def received(record):
    return SimpleNamespace(key=record.key, value=record.value, headers=record.headers or [])


@pytest.mark.parametrize("seed", range(5))
def test_interleaved_parts_are_put_together_across_any_snapshot(seed):
    rng = random.Random(seed)
    written = {writer: [rng.randbytes(rng.randrange(3 * RECORD_BYTES)) for _ in range(3)] for writer in "ab"}
    queues = [
        [record for data in datas for record in split_records([LOG], {"kind": writer, "data": data}, writer)]
        for writer, datas in written.items()
    ]
    written["c"] = [b"whole"] * 3
    queues.append([whole_record(LOG, {"kind": "c", "data": data}) for data in written["c"]])
    assembler, read = Assembler(), {writer: [] for writer in written}
    while queues := [queue for queue in queues if queue]:
        record = rng.choice(queues).pop(0)
        assert len(record.value) <= RECORD_BYTES
        for entry in assembler.entries([received(record)]):
            read[entry["kind"]].append(entry["data"])
        assembler = Assembler(unpack("test", pack("test", assembler.unfinished)))
    assert read == written
    assert not assembler.unfinished


def test_a_foreign_record_is_damage_unless_it_has_been_given_up():
    record = SimpleNamespace(offset=7, key=None, value=b"hello", headers=[])
    with pytest.raises(DamagedError):
        Assembler(given_up=[6]).entries([record])
    assert Assembler.from_state({"given_up": [7]}).entries([record]) == []


@pytest.mark.parametrize("count", [0, 1, 5000])
def test_cuts_cover_every_item_and_fit_in_a_record(count):
    sizes = np.random.default_rng(count).integers(100, 2000, count)
    parts = cut(sizes)
    assert [index for part in parts for index in range(count)[part]] == list(range(count))
    assert all(0 < sizes[part].sum() <= RECORD_BYTES + 2000 for part in parts)


def test_only_errors_that_a_fresh_start_can_cure_are_passing():
    def wrapped(cause):
        error = errors.KafkaError("Unexpected error during batch delivery")
        error.__cause__ = cause
        return error

    for error in (errors.ProducerFenced(), errors.KafkaConnectionError(), wrapped(errors.InvalidTxnState())):
        assert is_passing(error)
    refusal = errors.TopicAuthorizationFailedError("topic")
    for error in (errors.MessageSizeTooLargeError(), refusal, wrapped(refusal), RuntimeError()):
        assert not is_passing(error)
