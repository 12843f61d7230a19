"""The loop over a batch: each event is scored against its card's window, and only then learned."""

import math
from typing import Any, NamedTuple

import numpy as np

from cardwatch.engine import cards, features
from cardwatch.engine.fingerprint import sources_checksum
from cardwatch.engine.model import GROUPS, TRAITS, Arrays
from cardwatch.engine.scoring import amounts, evidence, habits, lifecycle
from cardwatch.engine.scoring.outbox import FEATURE_COUNT, Outbox, ledger_key, observe, send_example
from cardwatch.engine.scoring.prefetch import look_ahead
from cardwatch.engine.scoring.travel import check_travel
from cardwatch.engine.table import Table, find, place
from cardwatch.outliers.kernels.compiler import helper, kernel
from cardwatch.outliers.kernels.window import Window, empty_window
from cardwatch.records.alert import GRADE_DEGREES
from cardwatch.records.events import DAY, Channel, Kind, Status

ALERT_DEGREE = GRADE_DEGREES[0]
COLD_BELOW = 5
# A burst lists at most this many members.
LONGEST_RUN = 64
INCIDENT_GAP = 2 * DAY
# Some things are wrong however often they happen, so their degree is at least this.
TRAVEL_DEGREE = 4.0
PROBING_DEGREE, PROBING_MERCHANTS = 2.5, 4
# A card's fraud reports this close together are one compromise.
REPORT_GAP = 30 * DAY
_ASIDE = np.uint64(1 << 63)


class Work(NamedTuple):
    """Scratch space. `marks` is one record, so that the compiler knows its arrays' lengths."""

    marks: np.ndarray
    window: Window
    blank: np.ndarray  # a card with no history


def scratch(slots: int, k: int) -> Work:
    marks = [
        # These mark slots of the window with 0 or 1.
        ("known", "f4", (slots,)),  # purchases that stand for the card's habits
        ("baseline", "f4", (slots,)),  # those of them in this currency
        ("spent", "f4", (slots,)),  # all purchases in this currency
        ("attempts", "f4", (slots,)),
        ("profile", "f4", (TRAITS,)),
        ("behaviour", "f4", (TRAITS,)),
    ]
    return Work(np.zeros(1, marks), empty_window(slots, 3, k), np.zeros(1, cards.card_dtype(slots)))


class Memory(NamedTuple):
    """All that the loop reads and changes."""

    cards: Table
    profiles: Table
    controls: Table
    ledger: Table
    outbox: Outbox
    times: np.ndarray  # of the latest transactions
    counted: np.ndarray  # one number: transactions ever
    work: Work
    expiry: int
    alert_degree: float
    learning: bool


def _batch_kernel(sources: int) -> Any:
    """Numba's cache misses changes in the functions that a kernel calls, but it does hash a closure."""

    @kernel
    def score_batch(
        events: np.ndarray,
        text: bytes,
        memory: Memory,
        model: Arrays,
        readings: np.ndarray,
        values: np.ndarray,
        outcomes: np.ndarray,
    ) -> bool:
        """Fill in each event's reading and outcome; `values` is the readings as a matrix.

        Returns whether any needs following up.
        """
        flags = 0 * sources
        for row in range(len(events)):
            look_ahead(events, row, memory)
            event, outcome = events[row], outcomes[row]
            if event.kind >= Kind.FRAUD_LABEL:
                _take_label(event, memory, outcome)
            else:
                _take_transaction(event, text, memory, model, readings[row], values[row], outcome)
            if outcome.flags & features.SCORED:
                memory.times[memory.counted[0] % len(memory.times)] = event.time
                memory.counted[0] += 1
            flags |= outcome.flags
        return flags & features.NOTABLE != 0

    return score_batch


score_batch = _batch_kernel(sources_checksum())


@helper
def _card_for(event: Any, memory: Memory) -> int:
    """The card's row. A card that has been idle for too long starts afresh.

    Its record is set aside, not erased: if the next event shows the gap to be one wrong date, it returns.
    """
    table = memory.cards
    row = place(table.slots, table.size, event.customer)
    card, aside = table.rows[row], event.customer ^ _ASIDE
    if card.last_time and event.time - card.last_time > memory.expiry:
        kept = place(table.slots, table.size, aside)
        table.rows[kept] = card
        table.rows[kept].key = aside
        table.rows[row] = memory.work.blank[0]
    elif card.last_time - event.time > memory.expiry and card.count <= 2:
        kept = find(table.slots, aside)
        if kept >= 0:
            table.rows[row] = table.rows[kept]
    card.key = event.customer
    return row


@helper
def _take_transaction(
    event: Any, text: bytes, memory: Memory, model: Arrays, reading: Any, values: np.ndarray, outcome: Any
) -> None:
    outcome.card = _card_for(event, memory)
    card = memory.cards.rows[outcome.card]
    flags = lifecycle.flags_of(event)
    own, original = lifecycle.slot_of(card, event.id), lifecycle.slot_of(card, event.original)
    clearing = event.kind == Kind.CLEARING and flags & cards.SPENT != 0
    if clearing and original < 0 and not event.original:
        original = own  # some processors clear under the authorisation's own id
    settles = clearing and original >= 0 and card.flags[original] & cards.ATTEMPT != 0
    if settles and card.flags[original] & cards.CLEARED:
        settles, own = False, (original if card.value[original] == np.float32(event.value) else own)
    if own >= 0 and card.flags[own] & cards.UNAUTHORISED and not clearing:
        card.flags[own] &= ~cards.UNAUTHORISED  # its clearing came first, and was scored as the purchase
        outcome.flags = features.SCORED | features.LATE
        return
    entry = find(memory.ledger.slots, ledger_key(event))
    if not settles and (own >= 0 or (entry >= 0 and memory.ledger.rows[entry].time)):
        outcome.flags = features.DUPLICATE
        return

    outcome.flags = features.SCORED | (features.LATE if event.time < card.last_time else 0)
    if not card.count:
        card.first_time = event.time
    judged = flags & cards.ATTEMPT != 0
    if settles:
        judged = event.value > lifecycle.CLEARING_MARGIN * card.value[original]
        if judged:
            card.flags[original] = cards.USED  # it is scored afresh, and not against itself
        else:
            card.flags[original] |= cards.CLEARED
            lifecycle.set_value(card, original, event.value)
    elif event.kind == Kind.REVERSAL and event.status == Status.APPROVED and original >= 0:
        lifecycle.set_value(card, original, max(card.value[original] - abs(event.value), 0.0))
    elif not judged and lifecycle.is_unbacked_refund(card, event, original):
        judged = True
        outcome.flags |= features.REFUND

    group = GROUPS
    _look_up(event, memory, outcome)
    if judged:
        group, novelties = _judge(card, event, flags, memory, model, reading, values, outcome)
        flags |= novelties
    if not settles:
        _apply_floors(card, event, flags, memory, reading, outcome)
    _decide_alert(card, event, memory, outcome)

    slot = original if settles else lifecycle.slot_for(card, event.time)
    if slot >= 0 and (judged or not settles):
        if clearing:
            flags |= cards.CLEARED | (cards.UNAUTHORISED if event.original and original < 0 else 0)
        if not settles:
            card.id[slot] = event.original if flags & cards.UNAUTHORISED else event.id
            card.time[slot] = event.time
        _learn(card, slot, event, flags, reading, model.norms[0].suspect_score)
    card.last_time = max(card.last_time, event.time)
    if flags & cards.ATTEMPT and not settles:
        card.count += 1
        _follow_run(card, event, text, flags, outcome)
    if memory.learning:
        observe(
            event,
            flags,
            group,
            model.norms[0].sample_rate,
            memory.work.marks[0],
            reading,
            values,
            outcome,
            memory.outbox,
        )
    if memory.learning or entry >= 0:
        _keep_for_label(card, slot, event, memory, values, outcome)


@helper
def _look_up(event: Any, memory: Memory, outcome: Any) -> None:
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
def _judge(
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
def _apply_floors(card: Any, event: Any, flags: int, memory: Memory, reading: Any, outcome: Any) -> None:
    if event.date_only or not flags & (cards.ATTEMPT | cards.PROBE):
        return
    if flags & cards.PROBE and event.time % DAY:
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
def _decide_alert(card: Any, event: Any, memory: Memory, outcome: Any) -> None:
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


@helper
def _learn(card: Any, slot: int, event: Any, flags: int, reading: Any, suspect_score: float) -> None:
    # A card's first purchases are all that is known of it, however odd they are among its peers.
    # The ranker has no say here, or it would change the very features that it was trained on.
    suspect = (reading.rule >= suspect_score and reading.baseline >= 3) or reading.travel_km > 0
    card.flags[slot] = flags | (cards.SUSPECT if suspect else 0)
    card.merchant[slot] = event.merchant
    card.category[slot] = amounts.short_key(event.category)
    card.country[slot] = amounts.short_key(event.country)
    card.currency[slot] = amounts.short_key(event.currency)
    card.clock[slot] = event.time % DAY * 256 // DAY
    card.spend_evidence[slot] = reading.spend_after * evidence.STORED_SCALE + 0.5
    card.novelty_evidence[slot] = reading.novelty_after * evidence.STORED_SCALE + 0.5
    lifecycle.set_value(card, slot, abs(event.value))
    if flags & cards.SPENT:
        lifecycle.accept_lasting_change(card, event.time, suspect)
        if not suspect:
            habits.remember(card, event)


@helper
def _follow_run(card: Any, event: Any, text: bytes, flags: int, outcome: Any) -> None:
    """Count the attempts of a quick run, and hand over the id of its first."""
    card.run = min(card.run + 1, 30_000) if flags & cards.QUICK else 1
    outcome.run = card.run
    outcome.flags |= features.IN_RUN if 2 <= card.run <= LONGEST_RUN else 0
    if card.run == 2:
        for position in range(features.ID_BYTES):
            outcome.first_id[position] = card.last_id[position]
    elif card.run == 1:
        for position in range(features.ID_BYTES):
            card.last_id[position] = text[event.text_start + position] if position <= event.text_size else 0


@helper
def _keep_for_label(
    card: Any, slot: int, event: Any, memory: Memory, values: np.ndarray, outcome: Any
) -> None:
    key = ledger_key(event)
    entry = memory.ledger.rows[place(memory.ledger.slots, memory.ledger.size, key)]
    entry.key, entry.time, entry.merchant, entry.degree = key, event.time, event.merchant, outcome.degree
    for feature in range(FEATURE_COUNT):
        entry.features[feature] = values[feature]
    if entry.verdict:
        _join(card, slot, entry, memory, outcome)


@helper
def _take_label(event: Any, memory: Memory, outcome: Any) -> None:
    outcome.flags = features.LABEL
    row = find(memory.cards.slots, event.customer)
    key = ledger_key(event)
    entry = memory.ledger.rows[place(memory.ledger.slots, memory.ledger.size, key)]
    if entry.verdict == event.kind or event.time < entry.label_time:
        return
    entry.key, entry.label_time, entry.overturned = key, event.time, entry.verdict != 0
    entry.verdict = event.kind
    if row >= 0:
        card, outcome.card = memory.cards.rows[row], row
        _join(card, lifecycle.slot_of(card, event.id), entry, memory, outcome)


@helper
def _join(card: Any, slot: int, entry: Any, memory: Memory, outcome: Any) -> None:
    """Apply a label to its transaction, wherever that is still held."""
    fraud = entry.verdict == Kind.FRAUD_LABEL
    time = card.time[slot] if slot >= 0 else entry.time
    if slot >= 0:
        lifecycle.apply_verdict(card, slot, fraud, entry.degree >= ALERT_DEGREE)
    if fraud and time:
        if time - card.report_time > REPORT_GAP:
            outcome.flags |= features.REPORTED if memory.learning else 0
        card.report_time = max(card.report_time, time)
    # Other genuine verdicts tell the learner no more than the absence of a report does.
    if memory.learning and entry.time and (fraud or entry.overturned or entry.degree >= ALERT_DEGREE):
        send_example(entry, card.key, memory.outbox)
