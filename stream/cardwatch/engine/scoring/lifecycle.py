"""What an event means for its card: a purchase, a repeat, a clearing, a refund or a verdict."""

import math
from typing import Any

import numpy as np

from cardwatch.engine import cards
from cardwatch.outliers.kernels.compiler import helper
from cardwatch.records.events import DAY, HOUR, MINUTE, Kind, Status

# A clearing this close to its authorisation, as with a tip, tells nothing new.
CLEARING_MARGIN = 1.3
# A run of suspects becomes the card's habit once it is this long and this old, or this long and this old.
LASTING = (10, 4 * DAY), (20, 2 * HOUR)
# Suspects closer together than this count for less, so that a burst is never a lasting change.
APART = 5 * MINUTE
_NEVER = 2**62


@helper
def slot_of(card: Any, key: np.uint64) -> int:
    """The slot that holds the transaction with this id, or -1."""
    found = -1
    for slot in range(len(card.id)):
        found = max(found, slot if card.id[slot] == key else -1)
    return found if key else -1


@helper
def flags_of(event: Any) -> int:
    """How the window will hold this event."""
    flags = cards.USED | (cards.DATE_ONLY if event.date_only else 0)
    if event.status == Status.ERROR or event.value < 0 or event.kind in (Kind.REFUND, Kind.REVERSAL):
        return flags
    if event.value == 0 or event.kind == Kind.VERIFICATION:
        return flags | cards.PROBE
    if event.status == Status.DECLINED:
        return flags | cards.ATTEMPT | cards.PROBE
    return flags | cards.ATTEMPT | cards.SPENT


@helper
def set_value(card: Any, slot: int, value: float) -> None:
    card.value[slot] = value
    card.level[slot] = math.log1p(value)
    if value == 0:
        card.flags[slot] &= ~cards.SPENT


@helper
def returns_money(event: Any) -> bool:
    returning = event.kind in (Kind.REFUND, Kind.REVERSAL) or event.value < 0
    return returning and event.status == Status.APPROVED and event.value != 0


@helper
def is_unbacked_refund(card: Any, event: Any, original: int) -> bool:
    """Whether money comes back that the window's purchases can't account for."""
    if original >= 0:
        return abs(event.value) > CLEARING_MARGIN * card.value[original]
    if event.original and card.count > len(card.id):
        return False  # the purchase that it names may have left the window
    backing = np.float32(0)
    for slot in range(len(card.id)):
        if card.flags[slot] & cards.SPENT and (card.merchant[slot] == event.merchant or not event.merchant):
            backing = max(backing, card.value[slot])
    return abs(event.value) > CLEARING_MARGIN * backing


@helper
def slot_for(card: Any, time: int) -> int:
    """The slot of the oldest event, or -1 if the window is full of later ones.

    Once suspects hold most of the window they replace each other, so that a burst can't flush it.
    """
    suspects = 0
    for slot in range(len(card.id)):
        suspects += card.flags[slot] & cards.SUSPECT != 0
    among = cards.SUSPECT if 4 * suspects > 3 * len(card.id) else 0
    oldest = _NEVER
    for slot in range(len(card.id)):
        oldest = min(oldest, card.time[slot] if card.flags[slot] & among == among else _NEVER)
    if time < oldest:
        return -1
    slot = int(np.int64(card.next_slot))
    while card.time[slot] != oldest or card.flags[slot] & among != among:
        slot = (slot + 1) % len(card.id)
    card.next_slot = (slot + 1) % len(card.id)
    return slot


@helper
def accept_lasting_change(card: Any, time: int, suspect: bool) -> None:
    """Follow the run of suspects, and let it into the baseline once it has lasted."""
    if not suspect:
        card.strain *= 0.75
        return
    if card.strain < 1:
        card.strain_time = time
    card.strain += min(abs(time - card.last_time) / APART, 1.0)
    for length, age in LASTING:
        if card.strain >= length and time - card.strain_time >= age:
            card.strain = 0
            for slot in range(len(card.id)):
                if card.time[slot] >= card.strain_time:
                    card.flags[slot] &= ~cards.SUSPECT
                    card.spend_evidence[slot] = card.novelty_evidence[slot] = 0


@helper
def suspect_run(card: Any, start: int, end: int) -> None:
    """The first purchases of a burst looked ordinary when they came."""
    for slot in range(len(card.id)):
        if (
            start <= card.time[slot] <= end
            and card.flags[slot] & (cards.SPENT | cards.TRUSTED) == cards.SPENT
        ):
            card.flags[slot] |= cards.SUSPECT


@helper
def apply_verdict(card: Any, slot: int, fraud: bool, alerted: bool) -> None:
    if fraud:
        for bill in range(cards.BILLS):
            if card.bill_merchant[bill] == card.merchant[slot]:
                card.bill_merchant[bill] = 0
        card.flags[slot] = card.flags[slot] & ~cards.TRUSTED | cards.FRAUD
        return
    if alerted or card.flags[slot] & (cards.SUSPECT | cards.FRAUD):
        card.flags[slot] = card.flags[slot] & ~(cards.SUSPECT | cards.FRAUD) | cards.TRUSTED
    card.spend_evidence[slot] = card.novelty_evidence[slot] = 0
