"""From a transaction and its card to a degree, and whether that is an alert."""

import math
from typing import Any

import numpy as np

from cardwatch.engine import cards, features
from cardwatch.engine.model import TRAITS, Arrays
from cardwatch.engine.scoring import amounts, evidence, habits
from cardwatch.engine.scoring.labels import REPORT_GAP
from cardwatch.engine.scoring.memory import Memory
from cardwatch.engine.scoring.outbox import ledger_key
from cardwatch.engine.scoring.travel import check_travel
from cardwatch.engine.table import find
from cardwatch.outliers.kernels.compiler import helper
from cardwatch.records.events import DAY, Channel, Kind, Status

COLD_BELOW = 5
INCIDENT_GAP = 2 * DAY
# Some things are wrong however often they happen, so their degree is at least this.
TRAVEL_DEGREE = 4.0
PROBING_DEGREE, PROBING_MERCHANTS = 2.5, 4


@helper
def look_up(event: Any, memory: Memory, outcome: Any) -> None:
    """Fetch the customer's profile, and the controls on the customer and the merchant."""
    row = find(memory.profiles.slots, event.customer)
    for trait in range(TRAITS):
        memory.work.marks[0].profile[trait] = memory.profiles.rows[row].traits[trait] if row >= 0 else np.nan
    if row >= 0:
        outcome.region = memory.profiles.rows[row].region
    row = find(memory.controls.slots, event.customer)
    if row >= 0:
        outcome.flags |= features.SILENCED if event.time < memory.controls.rows[row].snooze else 0
        outcome.flags |= features.TRAVELLING if event.time < memory.controls.rows[row].travel else 0
    row = find(memory.controls.slots, event.merchant)
    if row >= 0:
        outcome.flags |= features.SILENCED if event.time < memory.controls.rows[row].allow else 0
        outcome.flags |= features.WATCHED if event.time < memory.controls.rows[row].watch else 0


@helper
def judge(
    card: Any,
    event: Any,
    flags: int,
    memory: Memory,
    model: Arrays,
    reading: Any,
    values: np.ndarray,
    outcome: Any,
) -> tuple[int, int]:
    """Run the scorers and fuse them. Returns the peer group, and flags for the window."""
    work, norms = memory.work.marks[0], model.norms[0]
    level = math.log1p(abs(event.value))
    # Exports that lack the time of day often write midnight.
    timed = not event.date_only and event.time % DAY != 0
    reading.daily_pace = habits.daily_pace(card, event.time)
    group = amounts.against_card(card, event, level, memory.expiry, model, work, reading)
    amounts.against_neighbours(
        card,
        level - reading.shift,
        event.time % DAY * 256 // DAY if timed else -1,
        work,
        memory.work.window,
        reading,
    )
    found = habits.novelty(card, event, norms, work, reading)
    if flags & cards.ATTEMPT:
        found |= habits.velocity(card, event, timed, norms, work, reading)
        evidence.recall(card, event.time, level, work, reading)
    else:
        habits.excuse_novelty(reading)
    reading.hour = event.time % DAY * 24 / DAY if timed else -1
    reading.history = math.log1p(reading.baseline)
    reading.declined = event.status == Status.DECLINED
    if card.report_time:
        reading.report_days = abs(event.time - card.report_time) / DAY
        reading.reported = 1 / (1 + reading.report_days * DAY / REPORT_GAP)
    row = find(model.merchants.slots, event.merchant)
    if row >= 0:
        merchant = model.merchants.rows[row]
        reading.merchant_risk, reading.merchant_run = merchant.risk, merchant.run
        reading.merchant_reports, reading.merchant_expected = merchant.reports, merchant.expected
        reading.merchant_run_days = (event.time - merchant.run_start) / DAY if merchant.run else 0
        reading.merchant_genuine_days = (event.time - merchant.last_genuine) / DAY

    familiar = reading.amount > 1 and amounts.is_familiar(card, event, level, work)
    if reading.amount > 1 and event.merchant and flags & cards.SPENT:
        familiar |= amounts.is_recurring_bill(
            card, event, level, reading.amount > 2.5 and reading.evidence < 2
        )
    outcome.degree = _grade(reading, values, model, familiar)
    if outcome.flags & features.TRAVELLING:
        # Novelty still builds up, so that what the notice withholds can be counted.
        outcome.unexcused, novelty_after = outcome.degree, reading.novelty_after
        habits.excuse_novelty(reading)
        reading.hour_rarity = reading.novelty_evidence = 0
        outcome.degree = _grade(reading, values, model, familiar)
        reading.novelty_after = novelty_after
    outcome.flags |= features.COLD if reading.baseline < COLD_BELOW else 0
    foreign = event.currency and norms.currency and event.currency != norms.currency
    if event.currency and (foreign or reading.baseline < reading.known / 2):
        outcome.flags |= features.UNCONVERTED
    return group, found


@helper
def _grade(reading: Any, values: np.ndarray, model: Arrays, familiar: bool) -> float:
    evidence.fuse(reading, familiar)
    return evidence.degree_of(model.degrees, evidence.rank(model.trees, values))


@helper
def apply_floors(card: Any, event: Any, flags: int, memory: Memory, reading: Any, outcome: Any) -> None:
    if event.date_only or not flags & (cards.ATTEMPT | cards.PROBE):
        return
    if flags & cards.PROBE and event.time % DAY:
        reading.baseline = reading.baseline if flags & cards.ATTEMPT else min(card.count, len(card.id))
        reading.probes = habits.probed_merchants(card, event)
        if reading.probes >= PROBING_MERCHANTS:
            outcome.degree = max(
                outcome.degree, PROBING_DEGREE + 2 * math.log(reading.probes / PROBING_MERCHANTS)
            )
    # A clearing is dated when it settles, not when the card was there.
    present = event.channel == Channel.CARD_PRESENT and event.kind != Kind.CLEARING
    if present and not math.isnan(event.latitude + event.longitude):
        check_travel(card, event, reading)
        if reading.travel_km:
            outcome.degree = max(outcome.degree, TRAVEL_DEGREE + outcome.degree / 10)


@helper
def decide_alert(card: Any, event: Any, memory: Memory, outcome: Any) -> None:
    wanted = outcome.degree >= memory.alert_degree or outcome.flags & features.WATCHED != 0
    if wanted:
        if not card.incident or abs(event.time - card.incident_time) > INCIDENT_GAP:
            card.incident = ledger_key(event)
        card.incident_time, outcome.incident = event.time, card.incident
    if event.history:
        return
    if wanted and not outcome.flags & features.SILENCED:
        outcome.flags |= features.ALERT
    elif wanted or outcome.unexcused >= memory.alert_degree:
        outcome.flags |= features.SUPPRESSED
