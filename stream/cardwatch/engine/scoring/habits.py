"""Where a card is used and how often, against its own habits."""

import math
from typing import Any

import numpy as np

from cardwatch.engine import cards
from cardwatch.engine.scoring.amounts import short_key
from cardwatch.outliers.kernels.compiler import helper
from cardwatch.outliers.kernels.rarity import novelty_surprise, occurrences
from cardwatch.outliers.kernels.velocity import count_surprise, sliding_totals
from cardwatch.records.events import DAY, HOUR, MINUTE

QUICK_GAP = 10 * MINUTE
SPANS = (QUICK_GAP, HOUR, DAY)
PROBE_SPAN = 30 * MINUTE
# How many of the card's own purchases the population's rates are worth.
PRIOR_WEIGHT = 2.0
NEW_COUNTRY_RATE = 0.1
# With this many values, the filter takes one new value in five for a known one.
MOST_SEEN = 300
_SEEN_BITS, _WORD, _BIT = np.uint64(cards.SEEN_BITS), np.uint64(64), np.uint64(1)
_F0, _F1 = np.float32(0), np.float32(1)


@helper
def daily_pace(card: Any, now: int) -> float:
    """Attempts a day before the last day, in the window or over the card's life if that is more."""
    earlier = today = 0
    oldest = now
    for slot in range(len(card.id)):
        attempt = (card.flags[slot] & cards.ATTEMPT != 0) & (card.time[slot] <= now)
        earlier += attempt & (card.time[slot] <= now - DAY)
        today += attempt & (card.time[slot] > now - DAY)
        oldest = min(oldest, card.time[slot] if attempt else now)
    before = max(card.count - today, 0)
    unproven = 3 / (1 + before)  # a new card is taken to be used every third day
    lifetime = (before + 1) / (max(now - card.first_time, 0) / DAY + unproven)
    return max(earlier / max((now - oldest) / DAY - 1, 1.0), lifetime)


@helper
def _count_with(card: Any, known: np.ndarray, flag: int) -> float:
    found = _F0
    for slot in range(len(card.id)):
        found += known[slot] if card.flags[slot] & flag else _F0
    return float(found)


@helper
def _was_seen(card: Any, key: np.uint64) -> bool:
    first, second = key % _SEEN_BITS, (key >> np.uint64(32)) % _SEEN_BITS
    return bool(
        card.seen[first // _WORD] >> first % _WORD & card.seen[second // _WORD] >> second % _WORD & _BIT
    )


@helper
def remember(card: Any, event: Any) -> None:
    """Keep the event's merchant, category and country beyond the window, until the filter is too full."""
    for key in (event.merchant, event.category, event.country):
        if key and not _was_seen(card, key):
            card.seen_count += 1
            if card.seen_count % MOST_SEEN == 0:
                for word in range(len(card.seen)):
                    card.seen[word] = 0
            for bit in (key % _SEEN_BITS, (key >> np.uint64(32)) % _SEEN_BITS):
                card.seen[bit // _WORD] |= _BIT << bit % _WORD


@helper
def _surprise(card: Any, known: np.ndarray, count: float, flag: int, prior_rate: float) -> float:
    """How rarely the card's purchases have had this flag."""
    return novelty_surprise(_count_with(card, known, flag), count, prior_rate, PRIOR_WEIGHT)


@helper
def novelty(card: Any, event: Any, norms: Any, work: Any, reading: Any) -> int:
    """Score a merchant, category or country that is new for the card. Returns the flags that say which."""
    known = _count_with(card, work.known, cards.SPENT)
    reading.known = known
    flags = 0
    if event.merchant and not occurrences(card.merchant, work.known, event.merchant):
        flags |= cards.RARE_MERCHANT
        reading.merchant_rarity = _surprise(card, work.known, known, cards.RARE_MERCHANT, norms.rare_merchant)
        if not _was_seen(card, event.merchant):
            flags |= cards.NEW_MERCHANT
            reading.merchant_novelty = _surprise(
                card, work.known, known, cards.NEW_MERCHANT, norms.new_merchant
            )
    if _is_new(card, card.category, work.known, event.category):
        flags |= cards.NEW_CATEGORY
        reading.category_novelty = _surprise(card, work.known, known, cards.NEW_CATEGORY, norms.new_category)
    if _is_new(card, card.country, work.known, event.country):
        stated = known - occurrences(card.country, work.known, 0)
        if stated:
            flags |= cards.NEW_COUNTRY
            reading.country_novelty = _surprise(card, work.known, stated, cards.NEW_COUNTRY, NEW_COUNTRY_RATE)
    if not known:
        excuse_novelty(reading)
    return flags


@helper
def _is_new(card: Any, values: np.ndarray, known: np.ndarray, key: np.uint64) -> bool:
    return key != 0 and not _was_seen(card, key) and not occurrences(values, known, short_key(key))


@helper
def excuse_novelty(reading: Any) -> None:
    reading.merchant_rarity = reading.merchant_novelty = reading.category_novelty = (
        reading.country_novelty
    ) = 0


@helper
def velocity(card: Any, event: Any, timed: bool, norms: Any, work: Any, reading: Any) -> int:
    """Score the count and spend of the sliding windows. Returns `QUICK` if the last attempt is that close."""
    now, pace = event.time, reading.daily_pace
    previous = 0
    for slot in range(len(card.id)):
        attempt = (card.flags[slot] & cards.ATTEMPT != 0) & (card.time[slot] <= now)
        work.attempts[slot] = _F1 if attempt & (card.flags[slot] & cards.DATE_ONLY == 0) else _F0
        previous = max(previous, card.time[slot] if attempt else 0)
    reading.gap = math.log1p(min(now - previous, 400 * DAY) / MINUTE)
    day_count, day_spend = sliding_totals(card.time, card.value, work.spent, now, DAY)
    reading.day_count, reading.day_spend = day_count, day_spend + abs(event.value)
    week_count, _ = sliding_totals(card.time, card.value, work.spent, now, 7 * DAY)
    reading.week_count, reading.early_repeats = week_count, _repeats(card, week_count, norms.week_count)
    reading.everyones_week = norms.week_count
    if not timed:
        return 0
    reading.repeats = _repeats(card, day_count, norms.day_count)
    if reading.baseline:
        reading.spend = math.log1p(reading.day_spend) - math.log1p(reading.usual * (1 + pace))

    # Some cards shop in bunches, and a bunch is then no surprise. This run doesn't count as habit.
    habit = bunched = _F0
    for slot in range(len(card.id)):
        weight = work.known[slot] if card.time[slot] <= now - HOUR else _F0
        habit += weight
        bunched += weight if card.flags[slot] & cards.QUICK else _F0
    quick_share = (bunched + 8 * norms.quick) / (habit + 8)
    for span in SPANS:
        count, _ = sliding_totals(card.time, card.value, work.attempts, now, span)
        expected = pace * span / DAY + quick_share / max(1 - quick_share, 0.1)
        # People are burstier than Poisson, so one more attempt is never worth more than the first.
        surprise = min(count_surprise(float(count), expected), count * math.log1p(1 / expected))
        if span == DAY:
            surprise /= 2
        if surprise > reading.velocity:
            reading.velocity, reading.span_minutes = surprise, span / MINUTE
            reading.span_count, reading.span_expected = count + 1, expected + 1
    return cards.QUICK if now - previous <= QUICK_GAP else 0


@helper
def _repeats(card: Any, count: int, everyones: float) -> float:
    """A recent count beyond what other cards have. It fades quickly with any history before it."""
    return max(math.log1p(count) - math.log1p(2 * everyones), 0.0) / (1 + max(card.count - count, 0))


@helper
def probed_merchants(card: Any, event: Any) -> int:
    """At how many merchants, this one included, the card was just checked or declined."""
    merchants = 1
    for slot in range(len(card.id)):
        if _is_probe(card, slot, event.time) and (
            card.merchant[slot] != event.merchant or not event.merchant
        ):
            repeated = False
            for earlier in range(slot):
                repeated |= (
                    _is_probe(card, earlier, event.time) and card.merchant[earlier] == card.merchant[slot]
                )
            merchants += not repeated
    return merchants


@helper
def _is_probe(card: Any, slot: int, now: int) -> bool:
    timed_probe = card.flags[slot] & (cards.PROBE | cards.DATE_ONLY) == cards.PROBE
    return timed_probe and abs(now - card.time[slot]) <= PROBE_SPAN
