"""The loop over a batch: each event is scored against its card's window, and only then learned."""

from typing import Any

import numpy as np

from cardwatch.engine import cards, features
from cardwatch.engine.fingerprint import sources_checksum
from cardwatch.engine.model import GROUPS, Arrays
from cardwatch.engine.scoring import amounts, evidence, habits, lifecycle
from cardwatch.engine.scoring.judging import apply_floors, decide_alert, judge, look_up
from cardwatch.engine.scoring.labels import keep_for_label, take_label
from cardwatch.engine.scoring.memory import Memory
from cardwatch.engine.scoring.outbox import ledger_key, observe
from cardwatch.engine.scoring.prefetch import look_ahead
from cardwatch.engine.table import find, place
from cardwatch.outliers.kernels.compiler import helper, kernel
from cardwatch.records.events import DAY, Kind

# A burst lists at most this many members.
LONGEST_RUN = 64
_ASIDE = np.uint64(1 << 63)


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
                take_label(event, memory, model.norms[0].doubts_labels, outcome)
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
    elif lifecycle.returns_money(event):
        judged = event.kind != Kind.REVERSAL and lifecycle.is_unbacked_refund(card, event, original)
        outcome.flags |= features.REFUND if judged else 0
        if original >= 0:
            lifecycle.set_value(card, original, max(card.value[original] - abs(event.value), 0.0))

    group = GROUPS
    look_up(event, memory, outcome)
    if judged:
        group, novelties = judge(card, event, flags, memory, model, reading, values, outcome)
        flags |= novelties
    if not settles:
        apply_floors(card, event, flags, memory, reading, outcome)
    decide_alert(card, event, memory, outcome)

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
        keep_for_label(card, slot, event, memory, model.norms[0].doubts_labels, values, outcome)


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
        habits.remember(card, event)
        if suspect and flags & cards.QUICK:
            lifecycle.suspect_run(card, event.time - habits.QUICK_GAP, event.time)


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
