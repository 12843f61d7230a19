from datetime import UTC, datetime, timedelta

import pytest

from cardwatch.agents.controls import latest_controls
from cardwatch.config import Settings
from cardwatch.records.tokens import token_of
from tests.support.program import cardwatch
from tests.support.records import stored_records

CARD = "4111 1111 1111 1111"


def test_controls_are_set_listed_and_lifted(kafka):
    before = datetime.now(UTC).replace(microsecond=0)
    cardwatch("control", "snooze", "c-1", "--for", "90m", settings=kafka)
    snooze = latest_controls(Settings(**kafka.model_dump()))[0]
    assert before <= snooze.until - timedelta(minutes=90) <= datetime.now(UTC)
    tokyo = {"CARDWATCH_TIMEZONE": "Asia/Tokyo"}
    cardwatch("control", "travel", "c-2", "--until", "2060-05-02", settings=kafka, variables=tokyo)
    cardwatch("control", "watch", "m-1", "m-2", settings=kafka)
    assert cardwatch("control", "watch", "m-1", "--lift", settings=kafka).stdout == "watch   m-1  lifted\n"
    assert cardwatch("controls", settings=kafka).stdout.splitlines() == [
        f"snooze  c-1  until {snooze.until:%Y-%m-%dT%H:%M:%SZ}",
        "travel  c-2  until 2060-05-01T15:00:00Z",
        "watch   m-2  until lifted",
    ]


def test_a_card_number_is_sent_as_its_token_or_not_at_all(kafka):
    command = ("control", "snooze", CARD, "--for", "1d")
    refusal = cardwatch(*command, settings=kafka, status=2).stderr
    assert "CARDWATCH_SECRET" in refusal and "1111" not in refusal
    cardwatch(*command, settings=kafka, variables={"CARDWATCH_SECRET": "key"})
    (record,) = stored_records(kafka, kafka.topic("controls"))
    assert token_of(CARD, "key").encode() in record.value and b"1111" not in record.key + record.value


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["snooze", "c-1"], "exactly one of --for"),
        (["allow", "m-1", "--for", "1d", "--lift"], "exactly one of --for"),
        (["snooze", "c-1", "--for", "soon"], "such as 12h"),
        (["snooze", "c-1", "--until", "soon"], "until is not a date"),
        (["watch", "m-1", " "], "Nothing was sent: subject is missing"),
    ],
)
def test_a_bad_control_is_refused(kafka, arguments, named):
    assert named in cardwatch("control", *arguments, settings=kafka, status=2).stderr
