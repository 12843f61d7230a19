from datetime import UTC, datetime

import numpy as np
import pytest

from cardwatch.engine.features import SCORERS
from cardwatch.records.control import Control
from tests.support.traffic import MINUTE, START, Result, crowd, purchase, verdict


def habit(days=40, usual=50, **fields):
    random = np.random.default_rng(1)
    return [purchase(day + 0.5, "card", usual * random.lognormal(0, 0.1), **fields) for day in range(days)]


@pytest.mark.parametrize("days", [30, 3000])
def test_a_small_rise_is_quiet_however_regular_the_card(days):
    history = [purchase(day + 0.5, "card", 9.99) for day in range(days)]
    small, large = purchase(days + 0.5, "card", 10.49), purchase(days + 1.5, "card", 900)
    result = Result([*history, small, large])
    assert [alert.transaction_id for alert in result.alerts] == [large["transaction_id"]]
    assert result.alert(large).reasons[0].text.startswith("900.00 is 90 times this card's usual 10.0")
    assert result.alert(large).confidence > 0.7
    assert np.isfinite(result.scored.scores).all()


def test_a_new_card_is_judged_against_everyone_with_low_confidence():
    ordinary, huge = purchase(10.5, "new1", 45), purchase(10.5, "new2", 5000)
    result = Result([*crowd(60, 10), ordinary, huge])
    assert result.degrees([ordinary]) < 1
    alert = result.alert(huge)
    assert (alert.kind, alert.confidence, alert.reasons[0].code) == ("global", 0, "amount_peers")


def test_one_episode_shares_an_incident():
    spree = [purchase(day, "card", 800) for day in (40.2, 40.4, 40.9, 50.5)]
    result = Result(habit() + spree)
    first, second, third, later = (result.alert(row).incident_id for row in spree)
    assert first == second == third != later
    assert len({alert.alert_id for alert in result.alerts}) == len(result.alerts)


def test_evidence_builds_up_and_fades():
    odd = [purchase(day, "card", 110) for day in (40.1, 40.3, 40.6, 60.1)]
    first, second, third, later = Result(habit() + odd).degrees(odd)
    assert first < second < third
    assert later < second


@pytest.mark.parametrize("hours_apart", [1, 8, 24])
@pytest.mark.parametrize("others", [0, 40])
def test_a_lasting_change_stops_alerting_within_thirty(hours_apart, others):
    random = np.random.default_rng(2)
    step = hours_apart / 24
    rows = [
        purchase(n * step + 0.01, "card", (50 if n < 80 else 150) * random.lognormal(0, 0.1))
        for n in range(140)
    ]
    degrees = Result(rows + crowd(others, int(140 * step))).degrees(rows)
    assert degrees[80:85].max() >= 2
    assert degrees[110:].max() < 2


def test_a_ten_minute_burst_is_not_learned():
    burst = [purchase(40.5 + n * MINUTE / 10, "card", 150) for n in range(100)]
    again, usual = purchase(50.5, "card", 150), purchase(60.5, "card", 50)
    result = Result([*habit(), *burst, again, usual])
    assert result.alert(again).reasons[0].expected == pytest.approx(50, rel=0.1)
    assert result.degrees([usual]) < 1


def test_a_burst_of_ordinary_amounts_is_collective_with_its_members():
    burst = [purchase(40.5 + n * MINUTE, "card", 50) for n in range(7)]
    result = Result(habit() + burst)
    (alert,) = (alert for alert in result.alerts if alert.kind == "collective")
    assert len(alert.members) >= 4
    assert alert.members == [row["transaction_id"] for row in burst[: len(alert.members)]]
    assert alert.reasons[0].text.startswith(f"{len(alert.members)} transactions within 10 minutes")


def test_a_card_that_is_always_busy_is_quiet():
    result = Result([purchase(0.1 + n * MINUTE / 6, "till", 20) for n in range(20_000)])
    assert result.scored.degree[500:].max() < 2


def test_a_new_merchant_is_stranger_on_a_loyal_card():
    loyal = habit(merchant_id="grocer")
    roving = [purchase(day + 0.5, "rover", 50, merchant_id=f"shop{day}") for day in range(40)]
    new = [purchase(40.5, card, 50, merchant_id="jeweller") for card in ("card", "rover")]
    result = Result(loyal + roving + new)
    on_loyal, on_roving = result.scored.scores[result.positions(new), SCORERS.index("rarity")]
    assert on_loyal > 10 * on_roving > 0
    assert result.degrees(new).max() < 2


def test_a_merchant_is_remembered_beyond_the_window():
    history = [
        purchase(0.4, "card", 50, merchant_id="dentist", category="health"),
        *habit(100, merchant_id="grocer"),
    ]

    def rarity(merchant, category):
        last = purchase(100.5, "card", 50, merchant_id=merchant, category=category)
        return Result([*history, last]).scored.scores[-1, SCORERS.index("rarity")]

    assert rarity("dentist", "health") < rarity("jeweller", "luxury") / 2


def test_a_genuine_verdict_makes_the_region_trusted():
    first, second = purchase(40.5, "card", 600), purchase(45.5, "card", 620)
    rows = [*habit(), first, second]
    assert Result(rows).degrees([second]) >= 2
    assert Result(rows, [verdict(first, 1, is_fraud=False)]).degrees([second]) < 1.5


@pytest.mark.parametrize("days_later", [-1, 0.1], ids=["overtaking", "late"])
def test_a_fraud_report_takes_the_transaction_out_of_the_baseline(days_later):
    stolen, probe = purchase(0.1, "card", 900), purchase(20.5, "card", 5000)
    rows = [stolen, *habit(10), probe]
    assert Result(rows).alert(probe).reasons[0].expected > 60
    assert Result(rows, [verdict(stolen, days_later)]).alert(probe).reasons[0].expected == pytest.approx(
        50, rel=0.05
    )


def test_an_idle_card_starts_afresh():
    back = purchase(500.5, "card", 5000)
    assert Result([*habit(), back]).alert(back).confidence == 0


def until(day):
    return datetime.fromtimestamp(START + day * 86_400, UTC)


@pytest.mark.parametrize(("action", "subject"), [("snooze", "card"), ("allow", "shop")])
def test_a_control_withholds_alerts_until_it_expires(action, subject):
    during, after = (purchase(day, "card", 900, merchant_id="shop") for day in (40.5, 46.5))
    result = Result([*habit(), during, after], controls=[Control(action, subject, until(45))])
    assert [alert.transaction_id for alert in result.alerts] == [after["transaction_id"]]
    assert result.scored.counts["suppressed"] == 1


def test_a_watched_merchant_alerts_on_anything():
    usual = purchase(40.5, "card", 50, merchant_id="shop")
    result = Result([*habit(), usual], controls=[Control("watch", "shop", until(45))])
    assert result.alert(usual).reasons[0].code == "watched_merchant"


def test_a_travel_notice_excuses_places_but_not_amounts():
    trip = [purchase(40.4 + n / 20, "card", 50, merchant_id=f"taverna{n}", country="GR") for n in range(4)]
    huge = purchase(42.5, "card", 4000, country="GR")
    rows = [*habit(merchant_id="grocer", country="GB"), *trip, huge]
    assert len(Result(rows).alerts) > 1
    result = Result(rows, controls=[Control("travel", "card", until(45))])
    assert [alert.transaction_id for alert in result.alerts] == [huge["transaction_id"]]
    assert result.scored.counts["suppressed"] >= 1


def test_a_monthly_bill_is_quiet_after_the_first_even_beyond_the_window():
    snacks = [purchase(n / 4 + 0.01, "card", 20 + n % 5, merchant_id="cafe") for n in range(500)]
    rent = [purchase(30 * month + 0.4, "card", 300 + 4 * month, merchant_id="rent") for month in range(1, 5)]
    first, *later = Result(snacks + rent).degrees(rent)
    assert first >= 2 > max(later)


def test_one_purchase_backs_one_refund():
    bought = purchase(40.5, "card", 900, merchant_id="shop")
    refunds = [
        purchase(day, "card", 900, kind="refund", original_id=bought["transaction_id"])
        for day in (44.5, 48.5)
    ]
    result = Result([*habit(), bought, *refunds])
    assert result.degrees(refunds[:1]) == 0
    assert result.alert(refunds[1]).reasons[0].code == "refund"


def test_a_refund_may_name_a_purchase_that_has_left_the_window():
    bought = purchase(0.4, "card", 900)
    refund = purchase(100.5, "card", 900, kind="refund", original_id=bought["transaction_id"])
    assert Result([bought, *habit(100), refund]).degrees([refund]) == 0
