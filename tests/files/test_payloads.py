import pytest

from cardwatch.files.identity import Identities
from cardwatch.files.payloads import read_payloads
from cardwatch.files.reader import Reader
from cardwatch.records.intake import Intake
from cardwatch.records.settings import InputSettings
from tests.support.cards import VISA, leaks

EXPORT = f"""when,card,amount,currency,merchant_id,kind,status,channel,latitude,longitude,original_id
2025-01-02 10:00:00.25,{VISA},6000,JPY,Café,refund,declined,online,51.5074,-0.1278,o1
2025-01-01,c2,1250,,,,,,,,
2025-01-01,c2,1250,,,,,,,,
"""
SETTINGS = InputSettings(
    secret="key",
    map={"timestamp": "when", "customer_id": "card"},
    timezone="Asia/Tokyo",
    minor_units=True,
    base_currency="EUR",
    rates={"JPY": 0.006},
)


@pytest.fixture
def export(tmp_path):
    (tmp_path / "export.csv").write_text(EXPORT, "utf-8")
    return tmp_path / "export.csv"


def test_a_worker_reads_from_the_payloads_what_run_reads_from_the_file(export):
    reader = Reader(SETTINGS)
    rows = Identities().name(reader.events(export).events, reader.tokens)
    expected = rows[rows.rows["time"].argsort(kind="stable")].compact()
    (batch,) = read_payloads(export, SETTINGS)
    events = Intake(SETTINGS).decode(batch.values, "topic/0", range(3)).events
    assert (events.rows.tobytes(), events.text) == (expected.rows.tobytes(), expected.text)
    assert len(set(events.rows["id"])) == 3
    assert not leaks(VISA, b"".join(batch.keys + batch.values))


def test_without_a_secret_the_worker_makes_the_tokens(export):
    (batch,) = read_payloads(export, SETTINGS.model_copy(update={"secret": None}))
    assert batch.keys == [b"c2", b"c2", b"card_1111"]
    assert f'"customer_id":"{VISA}"'.encode() in batch.values[2]
