"""From the scorers to one fused score, and from a score to its degree."""

import math
from typing import Any

import numpy as np

from cardwatch.engine import cards
from cardwatch.engine.features import RULE
from cardwatch.engine.model import LOWEST_SCORE, SCORE_POINTS, SCORE_STEP, TREE_DEPTH
from cardwatch.outliers.kernels.compiler import helper, kernel
from cardwatch.records.events import DAY, HOUR

# Evidence is stored in eighths.
STORED_SCALE = 8.0
# After this long, evidence has faded to a half.
SPEND_FADES, NOVELTY_FADES = 48 * HOUR, 4 * HOUR
POINTS_PER_DEGREE = 4.0
_F0, _F1 = np.float32(0), np.float32(1)


@helper
def recall(card: Any, now: int, level: float, work: Any, reading: Any) -> None:
    """Read what the card's recent hours add up to."""
    previous = 0
    odd = fortnight = news = levels = dial = _F0
    peak = np.int32(0)
    odd_level = np.float32(reading.usual_level + 2.5 * reading.spread)
    for slot in range(len(card.id)):
        age = now - card.time[slot]
        previous = max(
            previous, card.time[slot] if (age >= 0) & (card.flags[slot] & cards.ATTEMPT != 0) else 0
        )
        today = work.spent[slot] if age < DAY else _F0
        odd += (
            today if (card.spend_evidence[slot] > 0) | (card.novelty_evidence[slot] > STORED_SCALE) else _F0
        )
        fortnight += work.spent[slot] if (age < 14 * DAY) & (card.level[slot] > odd_level) else _F0
        news += today if card.flags[slot] & cards.RARE_MERCHANT else _F0
        levels += today * card.level[slot]
        peak = max(peak, np.int32(today * card.level[slot] * np.float32(1000)))  # integers vectorise
        dial += today * np.float32(abs(np.int8(card.clock[slot])))
    reading.earlier_odd, reading.fortnight_odd, reading.day_novelties = odd, fortnight, news
    offset = reading.level - level
    if reading.day_count:
        reading.day_level, reading.day_peak = levels / reading.day_count + offset, peak / 1000 + offset
        reading.day_dial = 1 - dial / reading.day_count / 64
    if previous:
        slot = int(np.int64(card.next_slot))
        while True:
            slot = (slot or len(card.id)) - 1
            if card.time[slot] == previous and card.flags[slot] & cards.ATTEMPT:
                break
        gap = now - previous
        reading.evidence = card.spend_evidence[slot] / STORED_SCALE / (1 + (gap / SPEND_FADES) ** 2)
        reading.novelty_evidence = (
            card.novelty_evidence[slot] / STORED_SCALE / (1 + (gap / NOVELTY_FADES) ** 2)
        )
        reading.previous_level = card.level[slot] + offset if work.spent[slot] else 0.0


@helper
def fuse(reading: Any, familiar: bool) -> None:
    """Tell three stories of fraud in points, and take the strongest, since adding them dilutes each.

    One transaction says little and a run says much, so two of the stories carry evidence forward.
    """
    excuse = 1 / max(reading.amount, 5.0) if familiar else 1.0
    spreads, peers = max(reading.amount, 0.0) * excuse, max(reading.peers, 0.0) * excuse
    tail, far_tail = (
        min(reading.population_tail, 8.0) * excuse,
        _clip(reading.population_tail - 5, 0.0, 6.0) * excuse,
    )

    # A spree: large amounts, unlike the card's other purchases, at hours that are not its own.
    distance = min(reading.knn, 2.0) * excuse if reading.baseline > 5 else 0.0
    step = (
        0.5 * spreads
        + 0.1 * peers
        + 0.35 * tail
        + 2.7 * distance
        + 1.1 * _clip(reading.hour_rarity, -1.0, 2.0)
        - 4
    )
    reading.spend_after = _clip(reading.evidence + _clip(step, -2.0, 2.6), 0.0, 11.0)
    alone = (
        (1.2 + 0.2 * min(reading.fortnight_odd, 4.0)) * spreads + 1.2 * peers + 0.2 * tail + 0.75 * far_tail
    )
    # Anyone may make one huge purchase, so size alone is worth less and less.
    excess = max(alone - 7, 0.0)
    spree = alone - 0.9 * excess + 1.2 * math.log1p(excess)
    spree += 2.8 * reading.evidence * _clip(0.2 + 0.7 * step, 0.2, 1.0)

    # A stranger: places that are new for a card that seldom tries any, and seldom is used at all.
    reading.rarity = (
        reading.merchant_rarity
        + 0.6 * reading.merchant_novelty
        + 2.2 * reading.category_novelty
        + 1.2 * reading.country_novelty
    )
    step = 0.0
    if reading.rarity:
        sparse, quiet = (
            math.log(_clip(reading.lof, 1.0, 30.0)),
            -math.log(_clip(reading.daily_pace, 0.03, 5.0)),
        )
        # These only back a real novelty up, and a young card has yet to show its habits.
        step = reading.rarity + (2 * sparse + 1.6 * quiet) * min(reading.rarity / 3, 1.0)
        step = _clip(step * reading.known / (reading.known + 5), -3.0, 18.0) * excuse
    earlier = reading.novelty_evidence
    reading.novelty_after = _clip(earlier + step, 0.0, 31.0)
    # Anyone may try one new shop, so alone it stays short of an alert.
    stranger = min(2 * step - 4, 6.5 + 2.5 * earlier) + earlier * _clip(step, 0.2, 1.0)

    # A rush: many attempts in a short time, above all on a new card or at new places.
    pace = math.sqrt(reading.velocity)
    rush = (
        1.9 * pace
        + 0.5 * tail
        + 8 * reading.repeats
        + 0.7 * reading.novelty_after * _clip(pace - 1.5, 0.0, 1.0)
    )

    # A slower return, or one known only by its date, stays short of an alert unless cards seldom return.
    if reading.early_repeats:
        most = 7.5 + 8 * max(1 - reading.everyones_week, 0.0)
        rush = max(rush, -most * math.expm1(-(8 * reading.early_repeats + 0.5 * tail) / 3.5))

    points = max(spree, stranger, rush) + 1.5 * reading.merchant_risk
    reading.rule = 8 * math.asinh(points / POINTS_PER_DEGREE / 8)


@helper
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@helper
def rank(trees: np.ndarray, features: np.ndarray) -> float:
    """The fused score, corrected by the ranker's trees if there are any."""
    total = features[RULE]
    for number in range(len(trees)):
        tree, node = trees[number], np.uint64(1)
        for _ in range(TREE_DEPTH):
            node = node + node + np.uint64(features[tree.feature[node]] > tree.threshold[node])
        total += tree.leaf[node - np.uint64(1 << TREE_DEPTH)]
    return float(total)


@kernel
def rank_all(trees: np.ndarray, features: np.ndarray, scores: np.ndarray) -> None:
    for row in range(len(scores)):
        scores[row] = rank(trees, features[row])


@helper
def degree_of(degrees: np.ndarray, score: float) -> float:
    position = max((score - LOWEST_SCORE) / SCORE_STEP, 0.0)
    point = min(int(position), SCORE_POINTS - 2)
    return degrees[point] + (position - point) * (degrees[point + 1] - degrees[point])
