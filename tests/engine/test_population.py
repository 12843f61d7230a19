import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from cardwatch.records.profile import Profile
from tests.support.traffic import MINUTE, START, Result, crowd, purchase, verdict


def on_days(rows, first, last):
    return [row for row in rows if first <= (row["timestamp"] - START) / 86_400 < last]


@pytest.fixture(scope="module")
def town():
    return crowd(600, 40)


def test_degrees_are_calibrated_and_ordinary_traffic_forms_no_group(town):
    result = Result(town, profiles=[Profile(f"c{card}", region=f"r{card % 12}") for card in range(600)])
    degrees = result.degrees(on_days(town, 15, 40))
    assert 0.07 < (degrees >= 1).mean() < 0.13
    assert 0.005 < (degrees >= 2).mean() < 0.02
    assert 0.0003 < (degrees >= 3).mean() < 0.002
    assert not [alert for alert in result.alerts if alert.subject]
    assert result.engine.learner.status()["drifts"] == 0
    assert all(alert.reasons and any(map(str.isdigit, alert.reasons[0].text)) for alert in result.alerts)


def test_a_new_card_leans_on_its_peers():
    incomes = {f"c{card}": 200_000 if card % 2 else 15_000 for card in range(200)} | {
        "rich": 210_000,
        "poor": 14_000,
    }
    firsts = [purchase(15.5, card, 400) for card in ("rich", "poor")]
    rows = crowd(200, 15, usual=lambda card: 400 if card % 2 else 15) + firsts
    rich, poor = Result(
        rows, profiles=[Profile(card, annual_income=income) for card, income in incomes.items()]
    ).degrees(firsts)
    assert rich < 1 < 2 < poor


def test_a_move_that_everyone_makes_is_discounted_and_reported():
    def friday(cards):
        rows = crowd(600, 31, scale=lambda card, day: 3 if int(day) == 30 and card < cards else 1)
        result = Result(rows)
        movers = [row for row in on_days(rows, 30, 31) if int(row["customer_id"][1:]) < cards]
        return (result.degrees(movers) >= 2).mean(), result.engine.learner.status()

    (alone, calm), (together, drifting) = friday(20), friday(600)
    assert alone > 0.5
    assert together < 0.15
    assert (calm["drifts"], drifting["drifts"], drifting["drifting"]) == (0, 1, True)
    assert drifting["drift"] == pytest.approx(np.log(3), abs=0.3)


def test_a_mass_attack_does_not_raise_the_bar(town):
    def frauds(day, cards):
        return [purchase(day + 0.3 + number / 200, f"c{card}", 600) for number, card in enumerate(cards)]

    attack, aftermath = frauds(30, range(60)), frauds(38, range(100, 105))
    attacked = Result(town + attack + aftermath)
    for few in (attack[-5:], aftermath):
        assert attacked.degrees(few) == pytest.approx(Result(town + few).degrees(few), rel=0.1)
    assert attacked.degrees(attack).min() >= 3


def test_card_testing_is_one_alert_with_its_members(town):
    tests = [
        purchase(
            20.5 + card * MINUTE / 2,
            f"c{card}",
            (0, 1, 30)[card % 3],
            merchant_id="m7",
            status=("approved", "approved", "declined")[card % 3],
        )
        for card in range(40)
    ]
    (alert,) = Result(town + tests).group_alerts("card_testing")
    assert (alert.kind, alert.subject, alert.customer_id) == ("collective", "m7", None)
    assert sorted(alert.members) == sorted(row["customer_id"] for row in tests)


def test_a_bus_company_is_not_card_testing_for_long():
    fares = [
        purchase(day + 0.35 + n * MINUTE, f"c{n}", 1.5, merchant_id="bus")
        for day in range(10)
        for n in range(50)
    ]
    assert [alert.timestamp.day for alert in Result(fares).group_alerts("card_testing")] == [1]


def test_the_common_point_is_the_merchant_that_popularity_does_not_explain(town):
    everyone = [purchase(5.5 + card * MINUTE, f"c{card}", 40, merchant_id="giant") for card in range(600)]
    skimmed = [purchase(10.5 + card / 10, f"c{card}", 40, merchant_id="kiosk") for card in range(25)]
    frauds = [purchase(20.5 + card / 10, f"c{card}", 300, merchant_id=f"fence{card}") for card in range(15)]
    result = Result(town + everyone + skimmed + frauds, [verdict(row, 3) for row in frauds])
    (alert,) = result.group_alerts("common_point")
    assert alert.subject == "kiosk"
    assert sorted(alert.members) == sorted(row["customer_id"] for row in frauds)


def test_a_region_that_departs_together():
    rows = crowd(600, 31, scale=lambda card, day: 2 if int(day) == 30 and card % 12 == 3 else 1)
    result = Result(rows, profiles=[Profile(f"c{card}", region=f"r{card % 12}") for card in range(600)])
    (alert,) = result.group_alerts("region_shift")
    assert alert.subject == "r3"
    assert len(alert.members) >= 25
    assert all(int(card[1:]) % 12 == 3 for card in alert.members)


def test_reports_raise_their_merchants_risk(town):
    at_merchant = [row for row in town if row["merchant_id"] == "m7"]
    reports = [verdict(row, 2) for row in on_days(at_merchant, 20, 22)]
    reported_cards = {report["customer_id"] for report in reports}
    later = [row for row in on_days(at_merchant, 25, 27) if row["customer_id"] not in reported_cards]
    assert Result(town, reports).degrees(later).mean() > Result(town).degrees(later).mean() + 1


def test_regulars_small_payments_are_not_card_testing(town):
    fees = [
        purchase(day + 0.5 + card * MINUTE, f"c{card}", 0.99, merchant_id="app")
        for day in (2, 12, 22, 32)
        for card in range(60)
    ]
    assert [alert.timestamp.day for alert in Result(town + fees).group_alerts("card_testing")] == [3]


def test_a_job_makes_peers_when_no_money_figures_are_given():
    jobs = {f"c{card}": "banker" if card % 2 else "student" for card in range(200)} | {
        "a": "banker",
        "b": "student",
    }
    firsts = [purchase(15.5, card, 400) for card in "ab"]
    rows = crowd(200, 15, usual=lambda card: 400 if card % 2 else 15) + firsts
    banker, student = Result(rows, profiles=[Profile(card, job=job) for card, job in jobs.items()]).degrees(
        firsts
    )
    assert banker < 1 < 2 < student


@pytest.mark.parametrize("dates_only", [False, True])
def test_where_most_cards_come_once_quick_repeats_beat_counting(dates_only):
    random = np.random.default_rng(4)
    rows, truth, earlier = [], [], []
    for card in range(5000):
        fraud, start = random.random() < 0.03, random.uniform(0, 30)
        for number in range(
            random.integers(2, 6) if fraud else random.choice([1, 2, 3], p=[0.85, 0.1, 0.05])
        ):
            day = start + number * (7 * MINUTE if fraud else 9)
            if 12 < day < 30:
                truth.append(fraud)
                earlier.append(number)
            if day < 30:
                name = f"{'judged' if day > 12 else 'early'}{card}-{number}"
                rows.append(
                    purchase(
                        int(day) if dates_only else day,
                        f"c{card}",
                        random.lognormal(4.5, 0.8),
                        transaction_id=name,
                    )
                )
    degrees = Result(rows).degrees([row for row in rows if row["transaction_id"].startswith("judged")])
    assert average_precision_score(truth, degrees) > average_precision_score(truth, earlier) + 0.05
