import json
import os
import pty
import signal
from datetime import UTC, datetime

import msgspec
import pytest

from cardwatch.agents.publisher import publishing
from cardwatch.agents.topics import describe_topics, ensure_topics, public_topic
from cardwatch.cli.alert_lines import AlertLines
from cardwatch.records.alert import GRADES, Alert, Reason
from tests.support.program import cardwatch, start_cardwatch


def alert(grade="low", text="412.00 is 9 times the usual", **changes):
    fields = {
        "alert_id": f"a-{grade}",
        "incident_id": "i",
        "kind": "contextual",
        "timestamp": datetime(2025, 3, 1, 9, 30, tzinfo=UTC),
        "transaction_id": "t",
        "customer_id": "c-1",
        "amount": 1412.0,
        "degree": 2.5,
        "grade": grade,
        "confidence": 1.0,
        "reasons": [Reason("amount", text, 412, 45.8)],
        "scores": {},
        "model_version": 0,
    }
    return msgspec.json.encode(Alert(**fields | changes))


def publish(kafka, values):
    ensure_topics(kafka, [public_topic(kafka, "alerts")])
    with publishing(kafka, kafka.topic("alerts")) as publisher:
        publisher.send([b"c-1"] * len(values), values)


@pytest.fixture
def graded(kafka):
    publish(kafka, [alert(grade) for grade in GRADES])
    return kafka


def test_piped_output_is_json_lines_from_the_beginning_and_garbage_is_counted(graded):
    publish(graded, [b"\xff", b"[1]", b'{"a":' * 10_000, alert()])
    done = cardwatch("alerts", "--no-follow", "--brokers", graded.brokers, "--name", graded.name)
    assert done.stdout.encode().splitlines() == [*map(alert, GRADES), alert()]
    assert "not alerts: 3" in done.stderr


def test_a_grade_shows_that_grade_and_higher_and_a_limit_stops(graded):
    lines = cardwatch("alerts", "--grade", "MEDIUM", "--limit", 2, settings=graded).stdout.splitlines()
    assert [json.loads(line)["grade"] for line in lines] == ["medium", "high"]


def test_a_terminal_gets_a_table(graded):
    screen, terminal = pty.openpty()
    cardwatch("alerts", "--no-follow", "--grade", "critical", settings=graded, stdout=terminal)
    heading, row = os.read(screen, 4096).decode().splitlines()
    os.close(screen), os.close(terminal)
    assert row.split()[:6] == ["2025-03-01", "09:30:00", "critical", "2.5", "c-1", "1,412.00"]
    assert row[heading.index("WHY") :] == "412.00 is 9 times the usual"


def test_new_shows_only_later_alerts_at_once_and_ctrl_c_is_quiet(graded):
    with start_cardwatch("alerts", "--new", settings=graded) as process:
        assert "Following" in process.stderr.readline()
        publish(graded, [alert(alert_id="later")])
        line = process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (130, "")
    assert json.loads(line)["alert_id"] == "later"


def test_a_closed_pipe_ends_it_quietly(kafka):
    publish(kafka, [alert()] * 5000)
    with start_cardwatch("alerts", "--no-follow", settings=kafka) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""


def test_a_misspelt_name_is_an_error_and_creates_nothing(kafka):
    assert "Check --name" in cardwatch("alerts", "--no-follow", settings=kafka, status=2).stderr
    assert not describe_topics(kafka, [public_topic(kafka, "alerts")])


@pytest.mark.parametrize("as_table", [False, True])
def test_text_from_the_input_cannot_drive_the_terminal(as_table):
    text = "Café \x1b[2J\x9b2J\r\n\u202e\u2028"
    spread = msgspec.json.format(alert(), indent=2)
    lines, unreadable = AlertLines("low", as_table)([alert(text=text, customer_id=text), spread])
    assert (len(lines), unreadable) == (2, 0) and all(line.isprintable() for line in lines)
    if not as_table:
        assert json.loads(lines[0])["customer_id"] == text


def test_an_alert_about_many_cards_shows_its_subject():
    group = alert(customer_id=None, amount=None, subject="m-9", members=["a", "b", "c"])
    assert "m-9 (3 cards)" in AlertLines("low", as_table=True)([group])[0][0]


def test_digits_of_neighbouring_columns_are_not_taken_for_a_card_number():
    (row,), _ = AlertLines("low", as_table=True)([alert(degree=4.1, customer_id="11111111111111")])
    assert "4.1  11111111111111" in row
