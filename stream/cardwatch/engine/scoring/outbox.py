"""What a shard keeps for late labels, and what it puts by for the learner."""

import math
from typing import Any, NamedTuple

import numpy as np

from cardwatch.engine import cards, features
from cardwatch.engine.features import FEATURES
from cardwatch.engine.model import TRAITS
from cardwatch.engine.observations import (
    EXAMPLE,
    MOVE_BINS,
    MOVE_STEP,
    SAMPLE,
    VISITS,
    Notes,
    Observations,
    no_moves,
)
from cardwatch.engine.table import copy_of
from cardwatch.outliers.kernels.compiler import helper
from cardwatch.records.events import DAY

FEATURE_COUNT = len(FEATURES)
TINY_AMOUNT, TINY_SHARE = 2.0, 0.08
NAME_LIFE = 90 * DAY
DEPARTURE_SPREADS = 1.5
DEPARTURE_BELOW = 0.8  # in levels; small purchases are too common to count sooner


class Outbox(NamedTuple):
    samples: np.ndarray
    examples: np.ndarray
    visits: np.ndarray
    times: np.ndarray
    filled: np.ndarray  # of samples, of examples, and of visits and times
    moves: np.ndarray
    named: np.ndarray  # a cache of the merchants whose names the learner was sent lately

    def in_use(self) -> "Outbox":
        samples, examples, visits = self.filled
        return self._replace(
            samples=self.samples[:samples],
            examples=self.examples[:examples],
            visits=self.visits[:visits],
            times=self.times[:visits],
        )


def empty_outbox() -> Outbox:
    lists = (np.zeros(0, dtype) for dtype in (SAMPLE, EXAMPLE, VISITS, np.int64))
    return Outbox(*lists, np.zeros(3, np.int64), no_moves(), np.zeros(1 << 17, np.uint64))  # type: ignore[call-arg]


def outbox_with_room(outbox: Outbox, extra: int) -> Outbox:
    if (np.array([len(part) for part in outbox[:3]]) >= outbox.filled + extra).all():
        return outbox
    grown = []
    for part in outbox.in_use()[:4]:
        grown.append(np.zeros(2 * (len(part) + extra), part.dtype))
        grown[-1][: len(part)] = part
    return Outbox._make([*grown, *outbox[4:]])


def drain(outbox: Outbox, notes: Notes) -> Observations:
    full = outbox.in_use()
    count = len(full.times)
    time = int(np.partition(full.times, count // 2)[count // 2]) if count else 0
    visits = _summed(full.visits) if count > 2048 else copy_of(full.visits)
    observations = Observations(
        count, time, copy_of(full.samples), copy_of(full.examples), visits, full.moves.copy(), notes
    )
    outbox.filled[:] = outbox.moves[:] = 0
    return observations


def _summed(visits: np.ndarray) -> np.ndarray:
    """One row for each merchant and day, so that busy merchants cost the learner no more than others."""
    keys = visits["merchant"] + visits["day"].astype(np.uint64)
    order = keys.argsort()
    starts = np.flatnonzero(np.diff(keys[order], prepend=keys[order[:1]] + np.uint64(1)))
    summed = visits.take(order[starts])
    summed["count"] = np.diff(starts, append=len(keys))
    return summed


@helper
def ledger_key(event: Any) -> np.uint64:
    """Ids need only be unique for each card. Draws use the top 24 bits, which no card token changes."""
    return (event.id ^ (event.customer >> np.uint64(24))) | np.uint64(1)


@helper
def chance_of_sampling(rate: float, degree: float) -> float:
    return min(rate * 10 ** max(degree - 0.5, 0.0), 1.0) if degree > 0.5 else rate


@helper
def draw(key: np.uint64) -> float:
    """A number from 0 to 1 that stands in for a random one."""
    return float(key >> np.uint64(11)) / 2.0**53


@helper
def _needs_naming(event: Any, named: np.ndarray) -> bool:
    """Each merchant has two places in the cache, and its name is sent again before the learner forgets it."""
    stamp = event.merchant + np.uint64(event.time // NAME_LIFE)
    line = np.int64(event.merchant % np.uint64(len(named) // 2)) * 2
    if stamp == named[line] or stamp == named[line + 1]:
        return False
    named[line + 1], named[line] = named[line], stamp
    return True


@helper
def observe(
    event: Any,
    flags: int,
    group: int,
    rate: float,
    work: Any,
    reading: Any,
    values: np.ndarray,
    outcome: Any,
    outbox: Any,
) -> None:
    """Put by what the learner needs of one scored transaction."""
    visit = outbox.visits[outbox.filled[2]]
    visit.merchant, visit.day, visit.count = event.merchant, event.time // DAY, 1
    outbox.times[outbox.filled[2]] = event.time
    outbox.filled[2] += 1
    if event.merchant:
        if _needs_naming(event, outbox.named):
            outcome.flags |= features.UNNAMED_MERCHANT
        # A small sum at one of the card's usual merchants is a fare or a subscription.
        tiny = event.value <= max(TINY_AMOUNT, TINY_SHARE * reading.population_usual)
        if flags & cards.PROBE or (flags & cards.SPENT and flags & cards.RARE_MERCHANT and tiny):
            outcome.flags |= features.TINY
    level = math.log1p(event.value) if flags & cards.SPENT else np.nan
    if flags & cards.SPENT and reading.baseline >= 5:
        # Mornings are cafés and evenings restaurants, and that is no move.
        move = int((level - reading.usual_level - reading.category_offset) / MOVE_STEP + MOVE_BINS / 2)
        # Only after a pause, so that one card's burst is no move of everyone's.
        outbox.moves[group, min(max(move, 0), MOVE_BINS - 1)] += not flags & cards.QUICK
        below = reading.amount < -DEPARTURE_SPREADS and reading.usual_level - level > DEPARTURE_BELOW
        if outcome.region and (reading.amount > DEPARTURE_SPREADS or below):
            outcome.flags |= features.DEPARTURE

    chance = chance_of_sampling(rate, outcome.degree)
    if draw(event.id) >= chance:
        return
    sample = outbox.samples[outbox.filled[0]]
    outbox.filled[0] += 1
    sample.key, sample.time, sample.customer = ledger_key(event), event.time, event.customer
    sample.currency, sample.category, sample.region = event.currency, event.category, outcome.region
    sample.chance, sample.degree, sample.level, sample.entry_flags = chance, outcome.degree, level, flags
    sample.usual_level, sample.spread, sample.baseline = reading.usual_level, reading.spread, reading.baseline
    for trait in range(TRAITS):
        sample.profile[trait], sample.behaviour[trait] = work.profile[trait], work.behaviour[trait]
    for feature in range(FEATURE_COUNT):
        sample.features[feature] = values[feature]


@helper
def send_example(entry: Any, customer: np.uint64, outbox: Any) -> None:
    example = outbox.examples[outbox.filled[1]]
    outbox.filled[1] += 1
    example.key, example.time, example.label_time = entry.key, entry.time, entry.label_time
    example.customer, example.merchant = customer, entry.merchant
    example.degree, example.verdict = entry.degree, entry.verdict
    for feature in range(FEATURE_COUNT):
        example.features[feature] = entry.features[feature]
