"""Seeded property tests: whatever arrives, each record gets one verdict, the same through every interface."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from cardwatch.files.reader import Reader
from cardwatch.records.events import Events
from cardwatch.records.fields import FIELDS
from cardwatch.records.intake import Intake
from cardwatch.records.rejects import CAUSES, Refusal
from cardwatch.records.settings import InputSettings
from tests.support.cards import VISA, leaks, spaced

SETTINGS = [
    InputSettings(secret="key", date_order="day-first", decimal_mark="point"),
    InputSettings(
        secret="key",
        timezone="Australia/Lord_Howe",
        date_order="month-first",
        decimal_mark="comma",
        minor_units=True,
        base_currency="EUR",
        rates={"JPY": 0.006},
    ),
]
ODD = [None, True, False, 0, 1, -1, 0.5, 1e308, -1e12, 2**63, 10**30, [], [1], {"a": 1}, "", " ", "\x1f", "é"]
ODD += ["e\u0301", "1,234", "1.234", "4,53E+11", "n/a", "JPY", "refund", "online", "x" * 600, "\x1b[2J", "٣"]
ODD += ["12,5", "$-3.25", "€7,1234", "007,5"]
ODD += [VISA, int(VISA), spaced(VISA), spaced(VISA, "\t"), f"a{spaced(VISA, '-')}", 1738315800.25, 20250131]


def random_time(rng):
    moment = datetime(1989, 6, 1, tzinfo=UTC) + timedelta(seconds=rng.uniform(0, 2.6e9))
    zone = timezone(timedelta(minutes=rng.randrange(-48, 56) * 15))
    iso = moment.astimezone(zone).isoformat(rng.choice("T "))
    return rng.choice(
        [iso, iso[:19], iso[:10], iso[:23] + "Z", moment.timestamp(), int(moment.timestamp() * 1000)]
    )


def mutated(rng, text):
    at = rng.randrange(len(text))
    return text[:at] + rng.choice(["", *"0123456789 +-.,:/TZe$("]) + text[at + rng.randrange(2) :]


def random_record(rng, number):
    record = {"timestamp": random_time(rng), "customer_id": f"c{number % 7}", "transaction_id": f"t{number}"}
    record |= {"amount": round(rng.uniform(-5, 2000), rng.randrange(4)), "latitude": 1.5, "longitude": -2}
    for field in ("timestamp", "amount"):
        if rng.random() < 0.3:
            record[field] = mutated(rng, str(record[field]))
    for _ in range(rng.randrange(3)):
        record[rng.choice(FIELDS["transactions"])] = rng.choice(ODD)
    return record | {"transaction_id": "t"} if record["transaction_id"] is None else record


def content(events):
    events = events.compact()
    return events.rows.tobytes(), events.text


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("seed", range(3))
def test_batches_files_and_single_records_agree(settings, seed, tmp_path):
    rng, intake = random.Random(seed), Intake(settings)
    records = [random_record(rng, number) for number in range(3000)]
    accepted, refused = [], []
    for line, record in enumerate(records, 1):
        try:
            accepted.append(intake.one(record))
        except Refusal:
            refused.append(line)
    assert 500 < len(refused) < 2500

    payloads = [json.dumps(record).encode() for record in records]
    events, _, rejects = intake.decode(payloads, "topic/0", range(1, len(records) + 1))
    assert [reject.position for reject in rejects] == refused
    assert content(events) == content(Events.concat(accepted))
    assert not leaks(VISA, events.text + repr(rejects).encode())

    alone = [intake.decode([payload], "topic/0", [0]).events for payload in payloads[:500]]
    assert content(Events.concat(alone)) == content(events[: sum(map(len, alone))])

    (tmp_path / "records.jsonl").write_bytes(b"\n".join(payloads))
    file = Reader(settings).events(tmp_path / "records.jsonl")
    assert (content(file.events), file.reading.rejects) == (content(events), rejects)


@pytest.mark.parametrize("settings", SETTINGS)
def test_csv_cells_get_the_verdicts_of_json_strings(settings, tmp_path):
    rng = random.Random(5)
    records = [random_record(rng, number) for number in range(3000)]
    fields = FIELDS["transactions"]
    rows = [{field: str(record.get(field, "")).replace('"', "") for field in fields} for record in records]
    rows = [row for row in rows if row["transaction_id"].strip()]
    lines = [",".join(fields), *(",".join(f'"{cell}"' for cell in row.values()) for row in rows)]
    (tmp_path / "records.csv").write_text("\n".join(lines), "utf-8")
    file = Reader(settings).events(tmp_path / "records.csv")
    payloads = [json.dumps(row).encode() for row in rows]
    events, _, rejects = Intake(settings).decode(payloads, "topic/0", range(2, len(rows) + 2))
    assert (content(file.events), file.reading.rejects) == (content(events), rejects)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_bytes_get_one_verdict_each(seed):
    rng, intake = random.Random(seed), Intake(SETTINGS[0])
    payloads = []
    for number in range(4000):
        data = bytearray(json.dumps(random_record(rng, number) | {"customer_id": VISA}).encode())
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(data))
            data[at : at + rng.choice([0, 1, 1, 500])] = rng.choice(
                [rng.randbytes(1), b'"', b"\\", b"\\ud800", b"{"]
            )
        payloads.append(bytes(data))
    offsets = range(len(payloads))
    for _, positions, rejects in (
        intake.decode(payloads, "topic/0", offsets),
        intake.decode(payloads, "topic/0", offsets, "labels"),
        intake.decode_profiles(payloads, "topic/0", offsets),
        intake.decode_controls(payloads, "topic/0", offsets),
    ):
        assert sorted([*positions, *(reject.position for reject in rejects)]) == list(offsets)
        assert {reject.cause for reject in rejects} <= set(CAUSES)
        assert not leaks(VISA, repr(rejects))
