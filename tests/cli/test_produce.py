import json
import signal
import time
from collections import defaultdict

import pytest

from cardwatch.agents.topics import HISTORY_HEADER, describe_topics, public_topic
from cardwatch.records.intake import Intake
from cardwatch.records.settings import InputSettings
from cardwatch.records.tokens import token_of
from tests.support.program import cardwatch, start_cardwatch
from tests.support.records import stored_records

CARD = "4111111111111111"


def rows(count):
    lines = [f"{1_700_000_000 - number},c{number % 17},{number}.5" for number in range(count)]
    return "\n".join(["timestamp,customer_id,amount", *lines])


def test_a_file_arrives_whole_in_time_order_with_each_customer_on_one_partition(kafka, tmp_path):
    (tmp_path / "t.csv").write_text(rows(30_000))
    done = cardwatch("produce", tmp_path / "t.csv", "--brokers", kafka.brokers, "--name", kafka.name)
    assert f"Sent 30,000 transactions to {kafka.name}.transactions" in done.stderr and not done.stdout
    partitions, times = defaultdict(set), defaultdict(list)
    records = stored_records(kafka, kafka.topic("transactions"))
    for record in records:
        value = json.loads(record.value)
        partitions[value["customer_id"]].add(record.partition)
        times[record.partition].append(value["timestamp"])
    assert len({record.value for record in records}) == 30_000 and not records[0].headers
    assert [len(used) for used in partitions.values()] == [1] * 17
    assert len(times) == 4 and all(stamps == sorted(stamps) for stamps in times.values())


def test_a_mapped_export_is_not_mapped_or_scaled_twice_and_bad_rows_are_reported(kafka):
    export = f"When;Card;Cents\n2025-01-02;{CARD};1250\nnever;{CARD};1\n"
    flags = ["--map", "timestamp=When", "--map", "customer_id=Card", "--map", "amount=Cents", "--minor-units"]
    key = {"CARDWATCH_SECRET": "key"}
    done = cardwatch("produce", "-", *flags, "--history", settings=kafka, variables=key, input=export)
    assert "1 rejected (bad_timestamp)" in done.stderr and "line 3" in done.stderr and CARD not in done.stderr
    (record,) = stored_records(kafka, kafka.topic("transactions"))
    assert HISTORY_HEADER in dict(record.headers) and CARD.encode() not in record.key + record.value
    worker = InputSettings(secret="key", minor_units=True, map={"amount": "Cents"})
    events = Intake(worker).decode([record.value], "t/0", [0]).events
    assert (events.rows["amount"][0], events.text_of(0).customer_id) == (12.5, token_of(CARD, "key"))


def test_no_card_number_reaches_a_key_even_without_a_secret(kafka):
    cardwatch("produce", "-", settings=kafka, input=f"timestamp,customer_id,amount\n2025-01-02,{CARD},5\n")
    (record,) = stored_records(kafka, kafka.topic("transactions"))
    assert record.key and CARD[:6].encode() not in record.key


@pytest.mark.parametrize(
    ("to", "text", "expected"),
    [
        ("labels", "transaction_id,customer_id,timestamp,is_fraud\nt,c,2025-01-02,Yes", {"is_fraud": True}),
        ("profiles", "customer_id,age\nc,41", {"age": 41}),
    ],
)
def test_labels_and_profiles(kafka, to, text, expected):
    cardwatch("produce", "-", "--to", to, settings=kafka, input=text)
    (record,) = stored_records(kafka, kafka.topic(to))
    assert record.key == b"c" and expected.items() <= json.loads(record.value).items()


def test_a_rate_holds_records_back_and_ctrl_c_says_how_far_it_got(kafka, tmp_path):
    (tmp_path / "t.csv").write_text(rows(5000))
    topic = public_topic(kafka, "transactions")
    with start_cardwatch("produce", tmp_path / "t.csv", "--rate", 5, settings=kafka) as process:
        while not describe_topics(kafka, [topic]) or len(records := stored_records(kafka, topic.name)) < 6:
            assert process.poll() is None
            time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Stopped early. Kafka confirmed the first" in process.stderr.read()
    assert len(records) < 5000


def test_a_wrong_password_is_named_and_never_shown(secured):
    settings = secured.settings("scram-256", sasl_password="not-the-one")
    for command in (["produce", "-"], ["alerts"]):
        stderr = cardwatch(*command, settings=settings, input=rows(1), status=2).stderr
        assert "wrong user name or password" in stderr and "not-the-one" not in stderr


def test_a_rate_of_zero_is_refused():
    assert "--rate must be" in cardwatch("produce", "-", "--rate", 0, status=2).stderr
