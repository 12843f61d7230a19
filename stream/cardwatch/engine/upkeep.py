"""Keeping a shard's tables bounded."""

import numpy as np

from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.table import Table, keep_only
from cardwatch.records.events import DAY

SWEEP_EVERY = 8192


def evict_idle(table: Table, before: int) -> Table:
    active = table.used["last_time"] >= before
    return table if active.all() else keep_only(table, active)


def trim_ledger(ledger: Table, settings: EngineSettings) -> Table:
    """When the ledger is full, keep what labels are likeliest to come for: the recent and the strange."""
    rows = ledger.used
    if len(rows) <= settings.ledger_rows:
        return ledger
    times = np.where(rows["time"] > 0, rows["time"], rows["label_time"])
    clock = np.median(times[-SWEEP_EVERY:])
    age = np.maximum(clock - times, 0).astype(np.float32) / (settings.label_horizon_days * DAY)
    # Priority sampling: under heavy traffic, a share of every day's transactions survives.
    draw = ((rows["key"] >> np.uint64(40)).astype(np.float32) + 1) / (1 << 24)
    priority = 2.3 * np.minimum(rows["degree"], 4) - 15 * age - np.log(draw)
    dropped = len(rows) - settings.ledger_rows * 3 // 5
    return keep_only(ledger, (priority > np.partition(priority, dropped)[dropped]) & (age <= 1))
