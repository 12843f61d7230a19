"""Keeping a shard's tables bounded, and reading the little that leaves them."""

import numpy as np

from cardwatch.engine import cards
from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.table import Table, keep_only
from cardwatch.records.events import DAY

SWEEP_EVERY = 8192
EXPOSURE_SPAN = 60 * DAY


def evict_idle(table: Table, before: int) -> Table:
    active = table.used["last_time"] >= before
    return table if active.all() else keep_only(table, active)


def trim_ledger(ledger: Table, clock: int, settings: EngineSettings) -> Table:
    """When the ledger is full, keep what labels are likeliest to come for: the recent and the strange."""
    rows = ledger.used
    if len(rows) <= settings.ledger_rows:
        return ledger
    age = np.abs(clock - np.maximum(rows["time"], rows["label_time"])) / (settings.label_horizon_days * DAY)
    # Priority sampling: under heavy traffic, a share of every day's transactions survives.
    draw = ((rows["key"] >> np.uint64(40)).astype(np.float32) + 1) / (1 << 24)
    priority = 2.3 * np.minimum(rows["degree"], 4) - 15 * age - np.log(draw)
    dropped = len(rows) - settings.ledger_rows * 2 // 3
    return keep_only(ledger, (priority > np.partition(priority, dropped)[dropped]) & (age <= 1))


def exposure_of(card: np.void) -> list[int]:
    """The merchants where a reported card was used, up to its latest reported transaction."""
    age = card["report_time"] - card["time"]
    merchants = card["merchant"][(age >= 0) & (age <= EXPOSURE_SPAN) & (card["flags"] & cards.ATTEMPT != 0)]
    return sorted(set(merchants.tolist()) - {0})
