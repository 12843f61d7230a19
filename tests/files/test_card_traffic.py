"""What real card traffic does, and the right result, through `cardwatch run`."""

import math
import random

import pytest

from cardwatch.records.tokens import token_of
from tests.support.cards import MASTERCARD, VISA, leaks, spaced
from tests.support.runs import START, at, habit, purchase

LONDON = {"latitude": 51.507, "longitude": -0.128, "channel": "card_present"}
SYDNEY = {"latitude": -33.869, "longitude": 151.209, "channel": "card_present"}


def test_a_repeated_id_counts_once(run):
    a, b = purchase("A", at(30), 900), purchase("B", at(30, minutes=5), 41)
    outcome = run([*habit(), a, b, a | {"timestamp": at(30, minutes=9)}])
    assert outcome.scores["transaction_id"].to_list()[30:] == ["A", "B"]
    assert [alert["transaction_id"] for alert in outcome.alerts].count("A") == 1


@pytest.mark.parametrize("minutes", [0, 9])
def test_a_repeated_id_counts_once_across_a_restart(run, tmp_path, minutes):
    a, b = purchase("A", at(30), 900), purchase("B", at(30, minutes=5), 41)
    assert "A" in run([*habit(), a, b], "--state", tmp_path / "state").alerted
    again = run([a | {"timestamp": at(30, minutes=minutes)}], "--state", tmp_path / "state")
    assert (again.scores.height, again.alerts) == (0, [])


@pytest.mark.parametrize("names", [("A", "B"), (None, None)])
def test_identical_rows_are_two_transactions(run, names):
    assert run([purchase(name, at(), 5) for name in names]).scores["transaction_id"].n_unique() == 2


def test_a_clearing_replaces_its_authorisation(run, tmp_path):
    def later(*rows):
        outcome = run([*habit(amount=50), *rows, purchase("later", at(31, hours=1), 60)], "--model", model)
        assert not outcome.alerts
        return outcome.score("later")

    run(habit(amount=50), "--save-model", model := tmp_path / "model")
    authorised, clearing = (
        purchase("A", at(30), 50),
        purchase("C", at(31), 60, kind="clearing", original_id="A"),
    )
    assert later(authorised, clearing) == pytest.approx(later(authorised | {"amount": 60}), abs=0.02)
    assert later(authorised, clearing) != pytest.approx(later(authorised), abs=0.02)
    assert later(authorised, clearing) != pytest.approx(
        later(authorised, purchase("C", at(31), 60)), abs=0.02
    )


def test_a_clearing_without_an_authorisation_is_a_purchase(run):
    lone = run([*habit(), purchase("C", at(30), 900, kind="clearing", original_id="unknown")])
    assert lone.score("C") == run([*habit(), purchase("C", at(30), 900)]).score("C")
    assert "C" in lone.alerted


@pytest.mark.parametrize(
    "returned",
    [
        {"kind": "refund", "amount": 40},
        {"amount": -40},
        {"kind": "reversal", "amount": 15, "original_id": "h29"},
    ],
)
def test_money_that_comes_back_is_quiet(run, returned):
    outcome = run([*habit(), purchase("R", at(29, hours=1), 0) | returned, purchase("next", at(30), 40)])
    assert (outcome.alerts, outcome.scores.height) == ([], 32)


@pytest.mark.parametrize("returned", [{"kind": "refund", "amount": 900}, {"amount": -900}])
def test_refunds_do_not_teach_a_card_to_spend(run, returned):
    refunds = [purchase(f"R{day}", at(30 + day), 0, merchant_id="outlet") | returned for day in range(5)]
    outcome = run([*habit(), *refunds, purchase("big", at(80), 900)])
    assert {"R0", "big"} <= outcome.alerted  # R0 is large, with no purchase behind it


def test_one_check_and_retries_at_one_merchant_are_quiet(run):
    check = purchase("check", at(30), 0, kind="verification", merchant_id="new shop")
    retries = [purchase(f"retry{n}", at(31, seconds=20 * n), 40, status="error") for n in range(5)]
    assert run([*habit(), check, *retries]).alerts == []


@pytest.mark.parametrize(
    "probe", [{"amount": 0}, {"amount": 0, "kind": "verification"}, {"status": "declined"}]
)
def test_checks_or_declines_at_five_merchants_alert(run, probe):
    probes = [purchase(f"p{n}", at(30, minutes=n), 40, merchant_id=f"shop{n}") | probe for n in range(5)]
    alerted = run([*habit(), *probes]).alerted
    assert alerted and alerted <= {row["transaction_id"] for row in probes}


def test_a_monthly_subscription_may_go_up_a_little(run):
    months = [purchase(f"m{month}", at(30 * month), 9.99) for month in range(14)]
    outcome = run([*months, purchase("dearer", at(420), 10.99), purchase("theft", at(450), 900)])
    assert (outcome.alerted, outcome.scores.height) == ({"theft"}, 16)


@pytest.mark.parametrize("order", [1, -1])
def test_london_then_sydney_is_impossible_travel(run, tmp_path, order):
    pair = [purchase("L", at(30), 40, **LONDON), purchase("S", at(30, minutes=10), 40, **SYDNEY)][::order]
    assert "impossible_travel" in run([*habit(**LONDON), *pair]).codes
    run([*habit(**LONDON), pair[0]], "--state", tmp_path / "state")
    assert "impossible_travel" in run([pair[1]], "--state", tmp_path / "state").codes


@pytest.mark.parametrize(
    "second",
    [LONDON | {"latitude": 51.5088}, {"latitude": 47.606, "longitude": -122.332, "channel": "online"}],
)
def test_near_shops_and_online_merchants_are_no_travel(run, second):
    pair = [purchase("L", at(30), 40, **LONDON), purchase("S", at(30, seconds=1), 40, **second)]
    assert "impossible_travel" not in run([*habit(**LONDON), *pair]).codes


def test_a_late_transaction_is_scored_at_its_own_time(run, tmp_path):
    run(habit(), "--state", tmp_path / "state")
    outcome = run([purchase("late", at(20, hours=3), 900)], "--state", tmp_path / "state")
    assert [alert["timestamp"] for alert in outcome.alerts] == ["2025-01-21T15:00:00Z"]


def test_rows_in_any_order_give_the_result_of_sorted_rows(run):
    rows = [*habit(), purchase("big", at(30), 900)]
    assert run(random.Random(1).sample(rows, len(rows))).scores.equals(run(rows).scores)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"timestamp": "2099-01-01T00:00:00Z"}, "bad_timestamp"),
        ({"amount": math.nan}, "bad_number"),
        ({"amount": 1e308}, "bad_number"),
        ({"customer_id": ""}, "missing_field"),
        ({"latitude": 400, "longitude": 0}, "bad_number"),
        ({"note": "x" * 10_000_000}, "too_large"),
    ],
)
def test_a_reject_leaves_the_state_untouched(run, tmp_path, bad, cause):
    run(habit(), "--state", tmp_path / "clean", secret="key")
    outcome = run([*habit(), purchase("bad", at(29), 40) | bad], "--state", tmp_path / "state", secret="key")
    assert [(reject["line"], reject["cause"]) for reject in outcome.rejects] == [(31, cause)]
    assert f"1 rejected ({cause})" in outcome.stderr
    assert (tmp_path / "state/state.bin").read_bytes() == (tmp_path / "clean/state.bin").read_bytes()


@pytest.mark.parametrize(
    ("spell", "flags"),
    [
        (lambda day: int(START.timestamp()) + day * 86_400, []),
        (lambda day: (int(START.timestamp()) + day * 86_400) * 1000, []),
        (lambda day: at(day, hours=5.5).replace("+00:00", "+05:30"), []),
        (lambda day: at(day, hours=-5).removesuffix("+00:00"), ["--timezone", "America/New_York"]),
    ],
)
def test_spellings_of_time_give_the_same_alerts(run, spell, flags):
    rows = [*habit(), purchase("big", at(30), 900)]
    clean = run(rows)
    assert clean.alerts
    assert (
        run([row | {"timestamp": spell(day)} for day, row in enumerate(rows)], *flags).alerts == clean.alerts
    )


def test_dates_alone_raise_no_velocity_or_time_of_day_alarm(run):
    rows = [*habit(), *(purchase(f"d{n}", at(30)[:10], 40) for n in range(4))]
    assert run(rows).alerts == []
    assert run([row | {"timestamp": row["timestamp"][:10]} for row in rows]).alerts == []


def test_yen_are_never_compared_with_euros(run):
    rows = [*habit(currency="EUR"), purchase("yen", at(30), 6000, currency="JPY")]
    config = run.file('base_currency = "EUR"\nrates = { JPY = 0.0065 }', ".toml")
    converted, unconverted = run(rows, "--config", config), run(rows)
    assert converted.alerts == unconverted.alerts == []
    assert "1 unconverted" in unconverted.stderr and "unconverted" not in converted.stderr
    assert run([*rows[:-1], rows[-1] | {"amount": 600_000}], "--config", config).alerted == {"yen"}


def test_nested_fields_and_minor_units(run):
    rows = [*habit(), purchase("big", at(30), 900)]
    nested = [
        row | {"customer_id": None, "card": {"token": "c1"}, "amount": row["amount"] * 100} for row in rows
    ]
    assert run(nested, "--map", "customer_id=card.token", "--minor-units").alerts == run(rows).alerts


def test_no_output_holds_a_card_number(run, tmp_path):
    fields = {"customer_id": spaced(VISA), "merchant_id": f"to {MASTERCARD}", "category": spaced(VISA, "-")}
    rows = [
        *habit(customer_id=int(VISA)),
        purchase(MASTERCARD, at(30), 900, **fields),
        purchase("x", VISA, VISA),
    ]
    source = run.file(rows)
    source.write_text(f'{source.read_text()}\n{{"customer_id": "{VISA}')
    profiles = run.file([{"customer_id": VISA, "job": MASTERCARD, "region": VISA}])
    (out := tmp_path / "out").mkdir()
    outputs = ["--state", out, "--report", out / "report.html", "--save-model", out / "model"]
    outcome = run(source, "--profiles", profiles, *outputs, secret="key")
    assert outcome.alerts[-1]["customer_id"] == token_of(VISA, "key")
    assert len(outcome.rejects) == 2
    written = [outcome.stdout, outcome.stderr, outcome.scores.write_csv(), repr(outcome.rejects)]
    for output in written + [path.read_bytes() for path in out.iterdir()]:
        assert not leaks(VISA, output) and not leaks(MASTERCARD, output)
