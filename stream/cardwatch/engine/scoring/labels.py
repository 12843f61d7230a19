"""Labels, and the ledger in which a transaction and its label wait for each other."""

from typing import Any

import numpy as np

from cardwatch.engine import features
from cardwatch.engine.scoring import lifecycle
from cardwatch.engine.scoring.memory import Memory
from cardwatch.engine.scoring.outbox import FEATURE_COUNT, ledger_key, send_example
from cardwatch.engine.table import find, place
from cardwatch.outliers.kernels.compiler import helper
from cardwatch.records.alert import GRADE_DEGREES
from cardwatch.records.events import DAY, Kind

ALERT_DEGREE = GRADE_DEGREES[0]
# A card's fraud reports this close together are one compromise.
REPORT_GAP = 30 * DAY


@helper
def keep_for_label(
    card: Any, slot: int, event: Any, memory: Memory, doubted: int, values: np.ndarray, outcome: Any
) -> None:
    key = ledger_key(event)
    entry = memory.ledger.rows[place(memory.ledger.slots, memory.ledger.size, key)]
    entry.key, entry.time, entry.merchant, entry.degree = key, event.time, event.merchant, outcome.degree
    for feature in range(FEATURE_COUNT):
        entry.features[feature] = values[feature]
    if entry.verdict:
        _join(card, slot, entry, memory, doubted, outcome)


@helper
def take_label(event: Any, memory: Memory, doubted: int, outcome: Any) -> None:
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
        _join(card, lifecycle.slot_of(card, event.id), entry, memory, doubted, outcome)


@helper
def _join(card: Any, slot: int, entry: Any, memory: Memory, doubted: int, outcome: Any) -> None:
    """Apply a label to its transaction, wherever that is still held."""
    fraud = entry.verdict == Kind.FRAUD_LABEL
    time = card.time[slot] if slot >= 0 else entry.time
    if slot >= 0 and not doubted:
        lifecycle.apply_verdict(card, slot, fraud, entry.degree >= ALERT_DEGREE)
    if fraud and time and not doubted:
        if time - card.report_time > REPORT_GAP:
            outcome.flags |= features.REPORTED if memory.learning else 0
        card.report_time = max(card.report_time, time)
    # Other genuine verdicts tell the learner no more than the absence of a report does.
    if memory.learning and entry.time and (fraud or entry.overturned or entry.degree >= ALERT_DEGREE):
        send_example(entry, card.key, memory.outbox)
