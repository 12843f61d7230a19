from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cardwatch.records.intake import Intake
from cardwatch.records.profile import Profile
from cardwatch.records.settings import InputSettings
from cardwatch.simulate.traffic import Simulator, json_records

FRAUDS = {"takeover", "card_testing", "compromised_merchant"}


@pytest.fixture(scope="module")
def traffic():
    return Simulator(1500, seed=3).take(70)


def of(traffic, scenario):
    return traffic.transactions.filter(pl.col("scenario") == scenario)


def test_a_seed_fixes_the_traffic_and_a_longer_run_begins_with_a_shorter_one():
    short, long = Simulator(200, 1).take(10).transactions, Simulator(200, 1).take(20).transactions
    assert_frame_equal(short, long.head(len(short)))
    assert not short.equals(Simulator(200, 2).take(10).transactions)


@pytest.mark.parametrize("seed", range(5))
def test_three_weeks_hold_every_scenario_and_fraud_is_rare(seed):
    rows = Simulator(1000, seed).take(21).transactions
    assert set(rows["scenario"]) == FRAUDS | {"habit", "subscription", "trip", "refund"}
    assert set(rows.filter(is_fraud=1)["scenario"]) == FRAUDS
    assert 0.001 < rows["is_fraud"].mean() < 0.015


@pytest.mark.parametrize("customers", [1, 2, 7, 300])
def test_intake_accepts_everything_at_any_size(customers):
    simulator = Simulator(customers, customers, date(2024, 2, 20))
    rows, labels = simulator.take(45)
    assert rows["timestamp"].is_sorted()
    assert (
        rows["timestamp"].is_between(*(datetime(2024, m, d, tzinfo=UTC) for m, d in [(2, 20), (4, 5)])).all()
    )
    assert rows["transaction_id"].is_unique().all()
    intake = Intake(InputSettings())
    for table, what in [(rows, "transactions"), (labels, "labels")]:
        decoded = intake.decode(json_records(table), "test", range(len(table)), what)
        assert (len(decoded.events), decoded.rejects) == (len(table), [])
    profiles, _, _ = intake.decode_profiles(json_records(simulator.profiles), "test", range(customers))
    assert profiles == [Profile(*row) for row in simulator.profiles.iter_rows()]


def test_each_fraud_is_reported_days_later(traffic):
    joined = traffic.labels.join(traffic.transactions, on=["transaction_id", "customer_id"], suffix="_paid")
    assert len(joined) == len(traffic.labels) == traffic.transactions["is_fraud"].sum()
    assert (joined["timestamp"] - joined["timestamp_paid"]).is_between(timedelta(1), timedelta(10)).all()


def test_a_refund_follows_its_purchase_and_is_no_larger(traffic):
    refunds = of(traffic, "refund")
    keys = ["customer_id", "merchant_id"]
    pairs = refunds.join(
        traffic.transactions,
        left_on=["original_id", *keys],
        right_on=["transaction_id", *keys],
        suffix="_paid",
    )
    assert len(pairs) == len(refunds) > 100
    assert ((pairs["amount"] <= pairs["amount_paid"]) & (pairs["timestamp"] > pairs["timestamp_paid"])).all()


def test_customers_keep_to_their_shops_and_thieves_do_not(traffic):
    rows = traffic.transactions.with_columns(new=pl.struct("customer_id", "merchant_id").is_first_distinct())
    late = rows.tail(len(rows) // 3)
    assert late.filter(scenario="habit")["new"].mean() < 0.3
    assert late.filter(scenario="takeover")["new"].mean() > 0.7


def test_subscriptions_keep_their_day_of_the_month(traffic):
    bills = of(traffic, "subscription").with_columns(day=pl.col("timestamp").dt.day())
    # Only a card that has just joined is billed once.
    assert bills.select("customer_id", "merchant_id", "day").is_duplicated().mean() > 0.98


def test_honest_customers_travel_far_but_no_faster_than_a_plane(traffic):
    shops = traffic.transactions.filter(is_fraud=0, channel="card_present", kind="purchase")
    shops = shops.sort("customer_id", "timestamp")
    north, east = np.radians(shops["latitude", "longitude"].to_numpy().T)
    points = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    km = 2 * 6371 * np.arcsin(np.linalg.norm(np.diff(points), axis=0) / 2)
    hours = np.diff(shops["timestamp"].dt.epoch("s")) / 3600
    journeys = (shops["customer_id"][1:] == shops["customer_id"][:-1]).to_numpy() & (km > 200)
    assert journeys.sum() > 100
    assert (km[journeys] / hours[journeys]).max() < 900


def test_card_testing_tries_many_cards_at_one_merchant_within_the_hour(traffic):
    tiny = of(traffic, "card_testing").filter(pl.col("amount") <= 2)
    first = tiny.filter(pl.col("timestamp") < tiny["timestamp"][0] + timedelta(hours=1))
    assert (first["merchant_id"].n_unique(), first["customer_id"].n_unique()) == (1, 15)


def test_the_victims_of_a_breach_had_one_merchant_in_common(traffic):
    month = traffic.transactions.filter(pl.col("timestamp").dt.month() == 1)
    victims = month.filter(scenario="compromised_merchant").select("customer_id").unique()
    visits = month.filter(is_fraud=0).join(victims, on="customer_id")
    cards = visits.group_by("merchant_id").agg(pl.n_unique("customer_id"))["customer_id"]
    assert cards.max() == len(victims) >= 5
