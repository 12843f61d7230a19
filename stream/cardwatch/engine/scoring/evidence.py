"""From the scorers to one fused score, and from a score to its degree."""

import math
from typing import Any

import numpy as np

from cardwatch.engine import cards
from cardwatch.engine.model import LOWEST_SCORE, SCORE_POINTS, SCORE_STEP, TREE_DEPTH
from cardwatch.outliers.kernels.compiler import helper, kernel
from cardwatch.records.events import DAY

STEP_SCALE = 8.0
_F0, _F1 = np.float32(0), np.float32(1)
_LN10 = math.log(10)


@helper
def recent_hours(card: Any, now: int, level: float, work: Any, reading: Any) -> tuple[float, float]:
    """Sum the evidence of earlier transactions, fading with their age: of spending, and of novelty."""
    spend = novel = odd = fortnight = news = levels = _F0
    for slot in range(len(card.id)):
        age = np.float32(now - card.time[slot]) / np.float32(DAY)
        fade = _F1 / (_F1 + age * age * age * np.float32(4)) if age >= 0 else _F0
        today = _F1 if (age >= 0) & (age < 1) else _F0
        step = np.float32(card.spend_step[slot])
        spend += fade * step
        novel += fade * np.float32(card.novelty_step[slot])
        odd += today if (step > 0) | (card.novelty_step[slot] > 0) else _F0
        fortnight += _F1 if (age >= 0) & (age < 14) & (step > STEP_SCALE) else _F0
        news += today if card.flags[slot] & cards.NEW_MERCHANT else _F0
        levels += today * work.spent[slot] * card.level[slot]
    reading.earlier_odd, reading.fortnight_odd, reading.day_novelties = odd, fortnight, news

    offset = reading.level - level
    latest = now - DAY
    for slot in range(len(card.id)):
        if card.time[slot] > now - DAY and work.spent[slot]:
            reading.day_peak = max(reading.day_peak, card.level[slot] + offset)
            reading.day_hour_rarity += math.cos(card.clock[slot] * (2 * math.pi / 256)) / reading.day_count
            if card.time[slot] >= latest:
                latest, reading.previous_level = card.time[slot], card.level[slot] + offset
    if reading.day_count:
        reading.day_level = levels / reading.day_count + offset
    return spend / STEP_SCALE, novel / STEP_SCALE


@helper
def fuse(reading: Any, earlier_spend: float, earlier_novelty: float, familiar: bool) -> None:
    z = max(reading.amount, 0.0)
    surprise = 0.7 + 0.8 * z + 5 * math.log1p(z * z / 10)
    if familiar:
        surprise = min(surprise, 1.5)
    reading.spend_step = min(surprise - 2.0, 3.0) if surprise > 2 else (surprise - 2) / 4
    reading.rarity = reading.merchant_novelty + reading.category_novelty + reading.country_novelty
    reading.novelty_step = min(reading.rarity - 2.0, 3.0) if reading.rarity > 2 else (reading.rarity - 2) / 4
    reading.evidence = max(earlier_spend, 0.0)
    reading.novelty_evidence = max(earlier_novelty, 0.0)
    spend = surprise + reading.evidence * min(surprise / 3, 1.0)
    novel = reading.rarity + reading.novelty_evidence * min(reading.rarity / 3, 1.0)
    nats = max(spend, novel - 1, reading.velocity) + reading.merchant_risk
    reading.rule = 8 * math.asinh(nats / _LN10 / 8)


@helper
def rank(trees: np.ndarray, features: np.ndarray) -> float:
    """The ranker's log-odds of fraud."""
    total = _F0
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
