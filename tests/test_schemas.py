import json
from datetime import UTC, datetime

import msgspec
import pytest
from jsonschema import Draft202012Validator

from cardwatch.records.control import Control
from cardwatch.records.intake import Intake
from cardwatch.records.settings import InputSettings
from cardwatch.simulate.traffic import Simulator
from devtools.schemas import FOLDER, schemas
from tests.support.program import cardwatch


def validator(record):
    schema = json.loads((FOLDER / f"{record}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_shipped_schemas_are_current():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == schemas(), "run `make schemas`"


def test_the_command_prints_a_schema():
    assert cardwatch("schema", "alert").stdout == schemas()["alert.schema.json"]


def test_simulated_input_is_valid():
    simulator = Simulator(30, 1)
    transactions, labels = simulator.take(30)
    for record, frame in {
        "transaction": transactions,
        "label": labels,
        "profile": simulator.profiles,
    }.items():
        rows = json.loads(msgspec.json.encode(frame.to_dicts()))
        assert rows and all(map(validator(record).is_valid, rows))


def test_a_control_is_valid():
    control = Control("snooze", "c-1", datetime(2030, 1, 1, tzinfo=UTC))
    validator("control").validate(json.loads(msgspec.json.encode(control)))


@pytest.mark.parametrize(
    ("changes", "valid"),
    [
        ({}, True),
        ({"timestamp": 1_700_000_000_000, "customer_id": 7, "channel": "online", "merchant_id": None}, True),
        ({"anything": ["else"]}, True),
        ({"amount": None}, False),
        ({"amount": 1e308}, False),
        ({"customer_id": ""}, False),
        ({"latitude": 400}, False),
        ({"kind": "gift"}, False),
        ({"category": "x" * 1000}, False),
    ],
)
def test_the_transaction_schema_agrees_with_the_intake(changes, valid):
    record = {"timestamp": "2025-01-31T09:30:00Z", "customer_id": "c", "amount": 9.99} | changes
    decoded = Intake(InputSettings()).decode([json.dumps(record).encode()], "t/0", [0])
    assert (validator("transaction").is_valid(record), not decoded.rejects) == (valid, valid)
