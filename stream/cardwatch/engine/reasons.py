"""Why a transaction is strange, in plain words with figures."""

import math
from collections.abc import Iterator, Mapping

from cardwatch.engine import features
from cardwatch.engine.scoring.travel import AIRLINER_KMH
from cardwatch.records.alert import Reason
from cardwatch.records.events import Text

REASON_CODES = (
    "amount",
    "amount_peers",
    "amount_category",
    "refund",
    "new_merchant",
    "new_category",
    "new_country",
    "time_of_day",
    "velocity",
    "repeats",
    "spend",
    "episode",
    "reported_merchant",
    "reported_card",
    "probing",
    "impossible_travel",
    "watched_merchant",
    "pattern",
    "card_testing",
    "common_point",
    "region_shift",
)
MOST_REASONS = 4
WORTH_SAYING = 1.2
_SPANS = {10: "10 minutes", 60: "an hour", 1440: "24 hours"}

Reading = Mapping[str, float]
# A reason, behind its weight in nats.
Weighed = tuple[float, Reason]


def explain(reading: Reading, flags: int, value: float, text: Text) -> list[Reason]:
    """The strongest reasons, strongest first. There is always one."""
    found = [
        *_certain(reading, flags, text),
        *_amount(reading, flags, abs(value), text),
        *_novelty(reading, text),
        *_pace(reading),
        *_reports(reading, text),
    ]
    episode = _episode(reading)
    found.sort(key=lambda weighed: -weighed[0])
    # Several small oddities can add up to an alert, so the two strongest are told however small.
    told = [reason for rank, (weight, reason) in enumerate(found) if rank < 2 or weight >= WORTH_SAYING]
    told = told[: MOST_REASONS - 1] if episode else told[:MOST_REASONS]
    if not episode and (not found or found[0][0] < WORTH_SAYING):
        told.append(_pattern(reading, abs(value)))
    return told + episode


def _episode(reading: Reading) -> list[Reason]:
    earlier = reading["earlier_odd"]
    if max(reading["evidence"], reading["novelty_evidence"]) < 1:
        return []
    if not earlier:
        return [_reason("episode", "it follows odd spending on this card in the last few days", 1, 0)]
    others = "1 other odd transaction" if earlier == 1 else f"{earlier:.0f} other odd transactions"
    words = f"it follows {others} on this card within 24 hours"
    if novel := reading["day_novelties"]:
        words += f", in which it went to {novel:.0f} unfamiliar merchant{'s' * (novel > 1)}"
    return [_reason("episode", words, earlier, 0)]


def _reason(code: str, text: str, observed: float, expected: float) -> Reason:
    return Reason(code, text, round(observed, 2), round(expected, 2))


def _times(value: float, usual: float) -> str:
    ratio = value / max(usual, 0.01)
    return f"{ratio:,.0f} times" if ratio >= 3 else f"{ratio:.1f} times"


def _certain(reading: Reading, flags: int, text: Text) -> Iterator[Weighed]:
    if km := reading["travel_km"]:
        minutes = reading["travel_minutes"]
        words = f"the card was present at two places {km:,.0f} km apart within {max(minutes, 1):.0f} min"
        yield 100, _reason("impossible_travel", words, km, minutes / 60 * AIRLINER_KMH)
    if (merchants := reading["probes"]) >= 3:
        words = f"zero-amount checks or declines at {merchants:.0f} merchants within half an hour"
        yield 90, _reason("probing", words, merchants, 1)
    if flags & features.WATCHED:
        yield 80, _reason("watched_merchant", f"{text.merchant_id} is on the watch list", 1, 0)


def _amount(reading: Reading, flags: int, value: float, text: Text) -> Iterator[Weighed]:
    money = f"{text.currency} {value:,.2f}".lstrip()
    usual, spreads = reading["usual"], reading["amount"]
    if flags & features.REFUND:
        words = f"a refund of {money} has no purchase behind it in this card's recent history"
        yield 50, _reason("refund", words, value, 0)
    if spreads >= 0.5 and not flags & features.COLD and value > 1.2 * usual:
        words = f"{money} is {_times(value, usual)} this card's usual {usual:,.2f}"
        yield 2 * spreads - 1, _reason("amount", words, value, usual)
    elif spreads >= 1 and flags & features.COLD:
        seen = reading["baseline"]
        if seen and reading["peers"] <= spreads:
            code, whose = "amount", f"this card's usual {usual:,.2f}, from only {seen:.0f} so far"
        else:
            code, usual = "amount_peers", reading["peer_usual"]
            whose = f"the usual {usual:,.2f} of similar cards; this one has little history"
        yield 2 * spreads - 1, _reason(code, f"{money} is {_times(value, usual)} {whose}", value, usual)
    usual = reading["category_usual"]
    if reading["category_share"] and reading["category_tail"] >= 4.5 and value > 1.5 * usual:
        words = (
            f"{money} is {_times(value, usual)} the usual {usual:,.2f} for {text.category} across all cards"
        )
        yield min(reading["category_tail"] / 2, 2.9), _reason("amount_category", words, value, usual)


def _novelty(reading: Reading, text: Text) -> Iterator[Weighed]:
    for field, name in (
        ("merchant", text.merchant_id),
        ("category", text.category),
        ("country", text.country),
    ):
        surprise, what = reading[f"{field}_novelty"], "new for this card"
        if field == "merchant" and not surprise:
            surprise, what = reading["merchant_rarity"], "not one of this card's usual ones"
        if surprise:
            rate, known = math.exp(-surprise), reading["known"]
            often = f"about {rate:.0%}" if rate * known >= 0.7 else "none"
            words = f"{field} {name} is {what}; that was true of {often} of its last {known:.0f} purchases"
            yield (1.5 if field == "merchant" else 2) * surprise, _reason(f"new_{field}", words, 1, rate)


def _pace(reading: Reading) -> Iterator[Weighed]:
    if reading["velocity"] >= 0.5:
        count, span = reading["span_count"], _SPANS[round(reading["span_minutes"])]
        pace = reading["daily_pace"]
        habit = "with no habit yet" if reading["known"] <= count else f"that averages {pace:.2g} a day"
        if pace >= 10:
            habit = f"that averages {pace:,.0f} a day"
        words = f"{count:.0f} transactions within {span}, on a card {habit}"
        yield (
            reading["velocity"] + 4 * reading["repeats"],
            _reason("velocity", words, count, reading["span_expected"]),
        )
    if reading["early_repeats"] >= 0.3 and reading["velocity"] < 0.5:
        count, usual = reading["week_count"] + 1, reading["everyones_week"] + 1
        words = f"{count:.0f} purchases within a week on a new card, where {usual:.1f} is usual"
        yield 4 * reading["early_repeats"], _reason("repeats", words, count, usual)
    if reading["spend"] >= 0.8 and reading["day_count"] >= 1:
        spend, usual = reading["day_spend"], reading["usual"] * (1 + reading["daily_pace"])
        words = f"{spend:,.2f} spent within 24 hours is {_times(spend, usual)} this card's usual {usual:,.2f}"
        yield min(reading["spend"], 2.5), _reason("spend", words, spend, usual)
    if reading["hour_rarity"] >= 0.6:
        hour, minute = divmod(int(reading["hour"] * 60 + 0.01), 60)
        near, expected = (
            reading["near_hour"],
            (reading["near_hour"] + 1) * math.exp(reading["hour_rarity"]) - 1,
        )
        words = (
            f"{hour:02}:{minute:02} UTC is an odd hour for this card: "
            f"{near:.0f} of its last {reading['known']:.0f} purchases were near it"
        )
        yield reading["hour_rarity"], _reason("time_of_day", words, near, expected)


def _reports(reading: Reading, text: Text) -> Iterator[Weighed]:
    reports, expected = reading["merchant_reports"], reading["merchant_expected"]
    if reports > 2 * expected and (reading["merchant_run"] or reading["merchant_risk"] >= 1):
        words = (
            f"{reports:.0f} card{'s' * (reports > 1)} reported fraud at merchant {text.merchant_id} lately, "
            f"where its traffic explains {expected:.1f}"
        )
        yield 3 + reading["merchant_risk"], _reason("reported_merchant", words, reports, expected)
    if reading["reported"] >= 0.5:
        days = reading["report_days"]
        yield (
            1.5,
            _reason(
                "reported_card", f"fraud was reported on this card's transaction of {days:.0f} days ago", 1, 0
            ),
        )


def _pattern(reading: Reading, value: float) -> Reason:
    words = (
        f"no one figure stands out, but together they are rare: {value:,.2f} against a usual "
        f"{reading['usual']:,.2f}, as purchase {reading['day_count'] + 1:.0f} within 24 hours"
    )
    return _reason("pattern", words, value, reading["usual"])
