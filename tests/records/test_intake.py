import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from cardwatch.errors import CardwatchError
from cardwatch.records.events import SECOND, Channel, Kind, Status, Text, key_of
from cardwatch.records.intake import Intake
from cardwatch.records.profile import Profile
from cardwatch.records.settings import InputSettings
from cardwatch.records.tokens import token_of
from tests.support.cards import VISA, leaks, spaced

GOOD = {"timestamp": "2025-01-31T09:30:00Z", "customer_id": "c1", "amount": 12.5, "transaction_id": "t1"}
INSTANT = 1738315800 * SECOND


def payload(**fields):
    return json.dumps(GOOD | fields).encode()


def decode(*payloads, what="transactions", **settings):
    intake = Intake(InputSettings(secret="key", **settings))
    return intake.decode(payloads, "topic/3", range(10, 10 + len(payloads)), what)


def event(settings=None, **fields):
    events, _, rejects = decode(payload(**fields), **settings or {})
    assert rejects == []
    return events.rows[0], events.text_of(0)


def test_every_field_is_read():
    row, text = event(
        currency="eur",
        merchant_id=77,
        category=" Food ",
        country="gb",
        latitude=51.5,
        longitude="-0.125",
        channel="Card Present",
        kind="REFUND",
        original_id="t0",
        status="declined",
        unknown={"a": [1]},
    )
    assert text == Text("t1", "c1", "77", "Food", "GB", "EUR", "t0")
    assert (row["time"], row["amount"], row["value"]) == (INSTANT, 12.5, 12.5)
    assert (row["latitude"], row["longitude"]) == (51.5, -0.125)
    assert (row["kind"], row["status"], row["channel"]) == (
        Kind.REFUND,
        Status.DECLINED,
        Channel.CARD_PRESENT,
    )
    assert row["merchant"] == key_of("77")


def test_a_record_without_an_id_is_named_by_its_position():
    events, positions, _ = decode(payload(transaction_id=None), b"x", payload(transaction_id=None))
    assert [events.text_of(row).transaction_id for row in (0, 1)] == ["topic/3/10", "topic/3/12"]
    assert positions.tolist() == [10, 12]


@pytest.mark.parametrize(
    "spelling",
    [
        1738315800,
        1738315800.0,
        1738315800_000,
        1738315800_000_000,
        1738315800_000_000_000,
        "1738315800",
        "1738315800000",
        "2025-01-31T10:30:00+01:00",
        "2025-01-31T15:00:00+0530",
        "2025-01-31 04:30:00-05",
        "2025-01-31t09:30:00.000000000z",
        "2025-01-31 09:30:00 UTC",
        "2025-01-31 09:30",
        "2025/01/31 09:30:00",
        "31/01/2025 9:30",
        "1/31/2025 9:30 AM",
        "31.1.25 09:30",
        "31-Jan-2025 09:30",
        "Jan 31, 2025 9:30am",
        "Fri, 31 Jan 2025 09:30:00 GMT",
        "20250131T093000Z",
        20250131093000,
    ],
)
def test_spellings_of_one_instant(spelling):
    row, _ = event(timestamp=spelling)
    assert (row["time"], row["date_only"]) == (INSTANT, False)


@pytest.mark.parametrize(
    ("spelling", "utc"),
    [
        ("2025-01-31 04:30:00", "2025-01-31T09:30Z"),
        ("2025-07-31 04:30:00", "2025-07-31T08:30Z"),
        ("2025-11-02 01:30:00", "2025-11-02T05:30Z"),  # happens twice
        ("2025-03-09 02:30:00", "2025-03-09T07:30Z"),  # is skipped
        ("2025-01-31", "2025-01-31T05:00Z"),
        ("1/31/2025 12:05 AM", "2025-01-31T05:05Z"),
        ("2025-01-31T04:30:00Z", "2025-01-31T04:30Z"),
    ],
)
def test_times_without_an_offset_are_in_the_configured_zone(spelling, utc):
    row, _ = event({"timezone": "America/New_York"}, timestamp=spelling)
    assert row["time"] == datetime.fromisoformat(utc).timestamp() * SECOND


def test_only_a_value_without_a_time_is_a_date():
    spellings = ["2019-12-04", "4.12.2019", "4 Dec 2019", 20191204, "2019-12-04T00:00:00Z"]
    rows = decode(*(payload(timestamp=each) for each in spellings)).events.rows
    assert rows["time"].tolist() == [1575417600 * SECOND] * 5
    assert rows["date_only"].tolist() == [True, True, True, True, False]


def test_the_date_order_settles_a_doubtful_date():
    assert decode(payload(timestamp="01/02/2025")).rejects[0].cause == "ambiguous"
    for order, iso in (("day-first", "2025-02-01"), ("month-first", "2025-01-02")):
        assert (
            event({"date_order": order}, timestamp="01/02/2025")[0]["time"] == event(timestamp=iso)[0]["time"]
        )


@pytest.mark.parametrize(
    ("spelling", "amount"),
    [
        ("$1,234.56", 1234.56),
        ("1.784,13", 1784.13),
        ("($277.30)", -277.3),
        ("-$5", -5),
        ("12,5 €", 12.5),
        ("1\xa0234,50", 1234.5),
        ("CHF 1'234.50", 1234.5),
        ("1,23,456.00", 123456),
        ("1.234.567", 1234567),
        ("\u221212.50", -12.5),
        ("12.50-", -12.5),
        ("1.25e2", 125),
        ("1.234", 1.234),
        ("$1,234", 1234),
        ("0,125", 0.125),
        (0, 0),
    ],
)
def test_spellings_of_amounts(spelling, amount):
    assert event(amount=spelling)[0]["amount"] == amount


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (payload(amount=math.nan), "bad_number"),
        (payload(amount=math.inf), "bad_number"),
        (payload(amount=1e308), "bad_number"),
        (payload().replace(b"12.5", b"1e999"), "bad_number"),
        (payload(amount="NaN"), "missing_field"),
        (payload(amount="inf"), "bad_number"),
        (payload(amount=True), "bad_number"),
        (payload(amount="about 5"), "bad_number"),
        (payload(amount="1,2,3"), "bad_number"),
        (payload(amount="12 5"), "bad_number"),
        (payload(amount="1,234"), "ambiguous"),
        (payload(amount=None), "missing_field"),
        (payload(customer_id=""), "missing_field"),
        (payload(customer_id=" "), "missing_field"),
        (payload(transaction_id=""), "missing_field"),
        (payload(customer_id=["c1"]), "bad_text"),
        (payload(customer_id="4,53E+11"), "mangled_id"),
        (payload(customer_id=4.1e18), "mangled_id"),
        (payload(merchant_id="m" * 513), "too_large"),
        (payload(latitude=400, longitude=0), "bad_number"),
        (payload(timestamp="2099-01-01T00:00:00Z"), "bad_timestamp"),
        (payload(timestamp="2025-02-29T00:00:00Z"), "bad_timestamp"),
        (payload(timestamp=0), "bad_timestamp"),
        (payload(timestamp="yesterday"), "bad_timestamp"),
        (payload(kind="gift"), "unknown_value"),
        (payload().replace(b"c1", b"c\xff"), "invalid_utf8"),
        (payload(ignored="??").replace(b"??", b"\xc3("), "invalid_utf8"),
        (payload(ignored="x" * 10_000_000), "too_large"),
        (payload(ignored="?").replace(b'"?"', b"[" * 10_000 + b"]" * 10_000), "too_deep"),
        (payload()[:-9], "malformed"),
        (b"[1]", "malformed"),
        (b"", "empty"),
        (None, "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_record_is_rejected_and_its_neighbours_are_untouched(bad, cause):
    events, positions, rejects = decode(payload(), bad, payload(transaction_id="t2"))
    assert [(reject.cause, reject.position) for reject in rejects] == [(cause, 11)]
    assert positions.tolist() == [10, 12]
    clean = decode(payload(), payload(transaction_id="t2")).events
    assert (events.rows.tobytes(), events.text) == (clean.rows.tobytes(), clean.text)


def test_a_leap_second_is_accepted():
    assert event(timestamp="2016-12-31T23:59:60Z")[0]["time"] == 1483228799 * SECOND


def test_a_name_is_the_same_however_it_is_typeset():
    assert event(merchant_id="Joe\u2019s\xa0Cafe\u0301")[1].merchant_id == "Joe's Café"


def test_brackets_in_text_are_not_nesting():
    assert event(ignored="[" * 1000)[1].customer_id == "c1"


def test_ids_keep_their_digits():
    assert event(customer_id="007")[1].customer_id == "007"
    assert event(customer_id=9223372036854775809)[1].customer_id == "9223372036854775809"


def test_half_a_position_or_null_island_is_no_position():
    for fields in ({"latitude": 5}, {"latitude": 0, "longitude": 0}, {"latitude": "n/a", "longitude": 2}):
        row, _ = event(**fields)
        assert math.isnan(row["latitude"]) and math.isnan(row["longitude"])


def test_currencies_convert_only_with_a_rate():
    settings = {"base_currency": "EUR", "rates": {"jpy": 0.006}}
    found = [event(settings, amount=6000, currency=code) for code in ("JPY", "USD", None)]
    assert [(row["amount"], row["value"], text.currency) for row, text in found] == [
        (6000, 36, "EUR"),
        (6000, 6000, "USD"),
        (6000, 6000, "EUR"),
    ]


def test_minor_units_follow_the_currency():
    codes = ("EUR", "JPY", "KWD", None)
    amounts = [event({"minor_units": True}, amount=1250, currency=code)[0]["amount"] for code in codes]
    assert amounts == [12.5, 1250, 1.25, 12.5]


def test_nested_fields_behind_a_registry_header():
    record = {"at": 1738315800, "card": {"token": "c9"}, "amount": {"cents": 1250}, "shops": [{"id": "m"}]}
    paths = {
        "timestamp": "at",
        "customer_id": "card.token",
        "amount": "amount.cents",
        "merchant_id": "shops.0.id",
    }
    framed = b"\x00\x00\x00\x01\xfe" + json.dumps(record).encode()
    events = decode(framed, map=paths, minor_units=True).events
    assert (events.rows["amount"][0], events.text_of(0)[1:3]) == (12.5, ("c9", "m"))


def test_a_canonical_record_is_not_mapped_or_scaled_again():
    settings = {"map": {"customer_id": "merchant_id"}, "minor_units": True}
    row, text = event(settings, merchant_id="m", cardwatch_canonical=True)
    assert (row["amount"], text.customer_id, text.merchant_id) == (12.5, "c1", "m")


@pytest.mark.parametrize("field", [*GOOD, *Text._fields[2:], "kind", "latitude", "ignored"])
@pytest.mark.parametrize("number", [VISA, int(VISA), float(VISA), spaced(VISA), f"to {spaced(VISA, '-')}"])
def test_no_field_lets_a_card_number_through(field, number):
    whole = payload(**{field: number})
    events, _, rejects = decode(whole, whole[:-1], whole[:-2])
    assert len(events) + len(rejects) == 3
    assert not leaks(VISA, events.text + repr((events.rows, rejects)).encode())


def test_a_card_number_becomes_its_token():
    for number in (VISA, int(VISA), spaced(VISA, "-")):
        assert event(customer_id=number)[1].customer_id == token_of(VISA, "key")


def test_labels():
    spellings = [True, "Yes", "TRUE", 1, "no", 0, None, "maybe"]
    events, _, rejects = decode(*(payload(is_fraud=each) for each in spellings), what="labels")
    assert events.rows["kind"].tolist() == [Kind.FRAUD_LABEL] * 4 + [Kind.GENUINE_LABEL] * 2
    assert [reject.cause for reject in rejects] == ["missing_field", "unknown_value"]


def test_profiles_and_controls():
    intake = Intake(InputSettings(secret="key"))
    records = [{"customer_id": VISA, "age": "41", "job": ""}, {"customer_id": "c2", "home_latitude": 400}]
    profiles, positions, rejects = intake.decode_profiles(
        [json.dumps(r).encode() for r in records], "p/0", [4, 5]
    )
    assert (profiles, positions.tolist()) == ([Profile(token_of(VISA, "key"), age=41)], [4])
    assert [(reject.cause, reject.position) for reject in rejects] == [("bad_number", 5)]

    records = [
        {"action": action, "subject": VISA, "until": "2030-01-01T00:00:00Z"} for action in ("snooze", "x")
    ]
    (control,), _, rejects = intake.decode_controls([json.dumps(r).encode() for r in records], "c/0", [0, 1])
    assert (control.subject, control.until) == (token_of(VISA, "key"), datetime(2030, 1, 1, tzinfo=UTC))
    assert rejects[0].cause == "unknown_value"


def test_one_record_may_hold_python_values():
    intake = Intake(InputSettings())
    record = {"timestamp": datetime(2025, 1, 31, 9, 30), "customer_id": 7, "amount": Decimal("12.50")}
    first, second = intake.one(record), intake.one(record)
    assert (first.rows["time"][0], first.rows["amount"][0], first.text_of(0).customer_id) == (
        INSTANT,
        12.5,
        "7",
    )
    assert first.rows["id"] != second.rows["id"]
    assert intake.one(record | {"timestamp": date(2025, 1, 31)}).rows["date_only"][0]
    with pytest.raises(CardwatchError, match="amount"):
        intake.one(record | {"amount": math.nan})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"map": {"custmer_id": "x"}}, "did you mean customer_id"),
        ({"timezone": "Mars/Olympus"}, "Europe/London"),
        ({"rates": {"JPY": 0.006}}, "base_currency"),
    ],
)
def test_bad_settings_name_the_fix(settings, message):
    with pytest.raises(ValueError, match=message):
        InputSettings(**settings)
