"""An amount against the card's own window, against its peers, and against everyone."""

import math
from typing import Any

import numpy as np

from cardwatch.engine import cards
from cardwatch.engine.model import BUCKETS, GROUPS, GROUPS_OF_A_KIND, TRAITS
from cardwatch.engine.table import find
from cardwatch.outliers.kernels.compiler import helper
from cardwatch.outliers.kernels.histogram import bucket_width, tail_surprise
from cardwatch.outliers.kernels.window import EMPTY, Window, neighbourhood
from cardwatch.records.events import DAY

# In levels, so about 10% of the amount: closer than this is the same purchase to an analyst.
EPSILON = 0.1
# The d of DB(p, d): an amount 2.7 times larger or smaller, or the opposite time of day.
FAR = 1.0

LEAST_SPREAD = 0.15
# How many of the card's own amounts its peers' spread is worth.
SPREAD_PRIOR = 3.0
_F0, _F1 = np.float32(0), np.float32(1)


@helper
def category_key(currency: np.uint64, category: np.uint64) -> np.uint64:
    """The key of a histogram. With no category, it is that of the whole currency."""
    return (currency * np.uint64(3) + category) | np.uint64(1)


@helper
def against_everyone(event: Any, level: float, model: Any, reading: Any) -> tuple[float, float]:
    """Score by the histograms. Returns the median level and the spread above it; NaN if unknown."""
    histograms = model.histograms
    main = find(histograms.slots, category_key(model.norms[0].currency, np.uint64(0)))
    currency = event.currency if event.currency else model.norms[0].currency
    row = find(histograms.slots, category_key(currency, np.uint64(0)))
    if row < 0:
        # The ranker must not take 6,000 of an unknown currency for 6,000 of the usual one.
        reading.level = histograms.rows[main].edges[BUCKETS // 2] if main >= 0 else level
        return np.nan, np.nan
    edges = histograms.rows[row].edges
    median = edges[BUCKETS // 2]
    offset = histograms.rows[main].edges[BUCKETS // 2] - median
    reading.level = level + offset
    shift = model.norms[0].shift * (event.time < model.norms[0].shift_until)
    reading.population_usual = math.expm1(median)
    reading.histogram = bucket_width(edges, level, EPSILON / 10)
    reading.population_tail = tail_surprise(edges, level - shift, 2 * LEAST_SPREAD)

    own = find(histograms.slots, category_key(currency, event.category)) if event.category else -1
    category = histograms.rows[own if own >= 0 else row]
    reading.category_histogram = bucket_width(category.edges, level, EPSILON / 10)
    reading.category_tail = tail_surprise(category.edges, level - shift, 2 * LEAST_SPREAD)
    reading.category_level = category.edges[BUCKETS // 2] + offset
    reading.category_usual = math.expm1(category.edges[BUCKETS // 2])
    reading.category_offset = category.edges[BUCKETS // 2] - median
    reading.category_share = category.share if own >= 0 else 0.0
    # 61 of 64 buckets end 1.68 standard deviations above the median of a normal distribution.
    return median, max((edges[BUCKETS - 3] - median) / 1.68, 2 * LEAST_SPREAD)


@helper
def mark_baseline(card: Any, now: int, horizon: int, currency: int, work: Any) -> tuple[float, float, float]:
    """Mark the purchases that stand for the card's habits, and those of them in this currency.

    Returns the count, summed level and summed value of the latter.
    """
    count = levels = values = _F0
    for slot in range(len(card.id)):
        recent = (card.time[slot] <= now) & (card.time[slot] > now - horizon)
        trusted = card.flags[slot] & (cards.SPENT | cards.SUSPECT | cards.FRAUD) == cards.SPENT
        same = (card.currency[slot] == currency) | (card.currency[slot] == 0) | (currency == 0)
        weight = _F1 if recent & trusted & same else _F0
        work.known[slot] = _F1 if recent & trusted else _F0
        work.baseline[slot] = weight
        work.spent[slot] = _F1 if recent & same & (card.flags[slot] & cards.SPENT != 0) else _F0
        count += weight
        levels += weight * card.level[slot]
        values += weight * card.value[slot]
    return float(count), float(levels), float(values)


@helper
def squares_above(card: Any, level: float, baseline: np.ndarray) -> float:
    """Only the upper side counts: small purchases say nothing about how large one may be."""
    squares = _F0
    for slot in range(len(card.id)):
        above = max(card.level[slot] - np.float32(level), _F0)
        squares += baseline[slot] * above * above
    return 2 * float(squares)


@helper
def nearest_group(peers: np.ndarray, first: int, traits: np.ndarray) -> int:
    """The usable group of one kind that is nearest in the known traits, or `GROUPS` for none."""
    nearest, least = GROUPS, np.inf
    for group in range(first, first + GROUPS_OF_A_KIND):
        distance, compared = 0.0, 0
        for trait in range(TRAITS):
            gap = traits[trait] - peers[group].centre[trait]
            if not math.isnan(gap):
                distance, compared = distance + gap * gap, compared + 1
        if compared and peers[group].cards and distance < least:
            nearest, least = group, distance
    return nearest


@helper
def against_card(
    card: Any, event: Any, level: float, horizon: int, model: Any, work: Any, reading: Any
) -> int:
    """Score the amount by the card's baseline, which leans on its peers while short. Returns their group."""
    prior, overall_spread = against_everyone(event, level, model, reading)
    count, levels, values = mark_baseline(card, event.time, horizon, short_key(event.currency), work)
    mean = levels / max(count, 1.0)
    squares = squares_above(card, mean, work.baseline)
    for trait in range(TRAITS):
        work.behaviour[trait] = np.nan
    group = GROUPS
    if event.currency == 0 or event.currency == model.norms[0].currency:
        if count >= 3:
            work.behaviour[0] = mean
            work.behaviour[1] = 2 * math.sqrt(squares / count)
            work.behaviour[2] = math.log(reading.daily_pace) / 3
        group = nearest_group(model.peers, 0, work.profile)
        alike = nearest_group(model.peers, GROUPS_OF_A_KIND, work.behaviour)
        # Once the card has a behaviour, the profile's group stays only if it is the tighter one.
        if group == GROUPS or (alike < GROUPS and model.peers[alike].between < model.peers[group].between):
            group = alike

    alone = math.isnan(prior)  # nothing is known yet of other cards
    if group < GROUPS:
        peers = model.peers[group]
        prior, between, spread, shift = peers.level, peers.between, peers.spread, peers.shift
    elif not alone:
        between, spread, shift = overall_spread**2 / 2, overall_spread / math.sqrt(2), model.norms[0].shift
    else:
        prior, between, spread, shift = (mean if count else level), 4.0, 0.7, 0.0
    shift *= event.time < model.norms[0].shift_until
    reading.shift = shift
    reading.level -= shift
    reading.peer_usual = math.expm1(prior)
    reading.peers = (level - shift - prior) / math.sqrt(between + spread**2)

    # A card far from its peers is not like them, so the pull fades with the distance.
    strength = spread**2 / (between + (mean - prior) ** 2 * (count > 0))
    usual = (levels + strength * prior) / (count + strength)
    variance = (squares + SPREAD_PRIOR * spread**2) / (max(count - 1, 0.0) + SPREAD_PRIOR)
    variance = max(variance, LEAST_SPREAD**2) * (1 + 1 / (count + strength))
    reading.amount = (level - shift - usual) / math.sqrt(variance)
    if alone:
        reading.peers = reading.amount
    reading.baseline, reading.usual_level, reading.spread = count, mean, math.sqrt(squares / max(count, 1.0))
    reading.usual = math.expm1(mean if count else prior)
    reading.over_mean = level - shift - math.log1p(values / count) if count else 0.0
    return group


@helper
def against_neighbours(card: Any, level: float, clock: int, work: Any, window: Window, reading: Any) -> None:
    """Distance and density among the baseline's points: a level, and a time of day on a dial.

    `clock` is negative when the time of day is unknown.
    """
    given = window.given[0]
    close = timed = _F0
    for slot in range(len(card.id)):
        given.points[0, slot] = card.level[slot] if work.baseline[slot] else EMPTY
    for slot in range(len(card.id)):
        weight = work.known[slot] if card.flags[slot] & cards.DATE_ONLY == 0 else _F0
        timed += weight
        close += weight if np.uint8(card.clock[slot] - clock + 16) <= 32 else _F0
    radius = np.float32(FAR / 2 if clock >= 0 else 0)
    given.query[0] = level
    given.query[1], given.query[2] = radius * _sine(np.uint8(clock)), radius * _sine(np.uint8(clock + 64))
    for slot in range(len(card.id)):
        given.points[1, slot] = radius * _sine(card.clock[slot])
        given.points[2, slot] = radius * _sine(np.uint8(card.clock[slot] + 64))
    if clock >= 0:
        # A card with no history spends evenly round the clock, and 33 of 256 steps are close.
        reading.hour_rarity, reading.near_hour = -math.log((close + 1) / (timed * 33 / 256 + 1)), close
    reading.knn, reading.db, reading.lof = neighbourhood(window, int(reading.baseline), FAR, EPSILON)


@helper
def _sine(clock: np.uint8) -> np.float32:
    """Of an angle in 256ths of a turn, within 0.002. Unlike the library's, this one vectorises."""
    turn = np.float32(np.int8(clock)) * np.float32(1 / 128)
    parabola = np.float32(4) * turn * (_F1 - abs(turn))
    return parabola * (np.float32(0.775) + np.float32(0.225) * abs(parabola))


@helper
def is_familiar(card: Any, event: Any, level: float, work: Any) -> bool:
    """Whether the card made such a purchase before: often, or confirmed as genuine."""
    found = False
    alike = baseline = _F0
    for slot in range(len(card.id)):
        gap, flags = abs(card.level[slot] - np.float32(level)), card.flags[slot]
        confirmed = (flags & cards.TRUSTED != 0) & (gap < 0.35)
        found |= (work.spent[slot] != 0) & confirmed
        alike += work.baseline[slot] if gap < 0.2 else _F0
        baseline += work.baseline[slot]
    return found or bool(alike >= 8 and 6 * alike >= baseline)


@helper
def is_recurring_bill(card: Any, event: Any, level: float, may_start_one: bool) -> bool:
    """Whether the card paid about this much to this merchant some weeks ago. Keeps the bills up to date."""
    day, oldest = event.time // DAY, 0
    for bill in range(cards.BILLS):
        if card.bill_merchant[bill] == event.merchant and abs(card.bill_level[bill] - level) < 0.2:
            due = day - card.bill_day[bill] >= 20
            if due:
                card.bill_day[bill], card.bill_level[bill] = day, level
            return due
        if card.bill_day[bill] < card.bill_day[oldest]:
            oldest = bill
    if may_start_one:
        card.bill_merchant[oldest], card.bill_day[oldest], card.bill_level[oldest] = (
            event.merchant,
            day,
            level,
        )
    return False


@helper
def short_key(key: np.uint64) -> int:
    """Sixteen bits of a key, for fields with few values. Only an absent value gives 0."""
    return int(np.int64(key % np.uint64(65535))) + 1 if key else 0
