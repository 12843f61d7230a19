"""Everyone's amounts and habits: a histogram for each currency, and for each category in it."""

from dataclasses import dataclass, field

import numpy as np

from cardwatch.engine import cards
from cardwatch.engine.features import FEATURES
from cardwatch.engine.model import HISTOGRAM, starting_norms
from cardwatch.engine.scoring.amounts import category_key
from cardwatch.engine.table import Table, keep_only, rows_for, table_of
from cardwatch.outliers.kernels.histogram import fill_edges
from cardwatch.records.events import DAY

HALF_LIFE = 120 * DAY
FEWEST_SAMPLES = 30
MOST_HISTOGRAMS = 512
# Fraud must not teach the population what is usual.
TAUGHT_BELOW_DEGREE = 3.0
_BIN = 0.02
_LEVELS = _BIN * (np.arange(1200) + 0.5)
_COUNTS = np.dtype([("key", "u8"), ("currency", "u8"), ("samples", "f8"), ("weights", "f8", _LEVELS.shape)])
_PACES = ("day_count", "week_count")
_HABITS = {
    "rare_merchant": cards.RARE_MERCHANT,
    "new_merchant": cards.NEW_MERCHANT,
    "new_category": cards.NEW_CATEGORY,
    "quick": cards.QUICK,
}


@dataclass
class Amounts:
    counts: Table = field(default_factory=lambda: table_of(np.zeros(0, _COUNTS)))
    # The weight of purchases by cards with a history, and of those with each habit's flag.
    habits: np.ndarray = field(default_factory=lambda: np.zeros(1 + len(_HABITS)))
    # The weight of all purchases, and the weighted sum of each of `_PACES`.
    paces: np.ndarray = field(default_factory=lambda: np.zeros(1 + len(_PACES)))
    clock: int = 0

    def update(self, samples: np.ndarray, clock: int) -> tuple[np.ndarray, np.ndarray]:
        """Learn from new samples. Returns the model's histograms and norms."""
        fade, self.clock = 0.5 ** min((clock - self.clock) / HALF_LIFE, 4), clock
        self.counts.used["weights"] *= fade
        self.habits *= fade
        self.paces *= fade
        samples = samples[~np.isnan(samples["level"]) & (samples["degree"] < TAUGHT_BELOW_DEGREE)]
        self._count(samples, np.zeros(len(samples), np.uint64))
        categorised = samples[samples["category"] != 0]
        self._count(categorised, categorised["category"])
        settled = samples[samples["baseline"] >= 10]
        weights = 1 / settled["chance"]
        self.habits += [
            weights.sum(),
            *(weights[settled["entry_flags"] & flag != 0].sum() for flag in _HABITS.values()),
        ]

        counts = np.minimum(samples["features"][:, [FEATURES.index(name) for name in _PACES]], 20)
        self.paces += (1 / samples["chance"]) @ np.column_stack([np.ones(len(samples)), counts])

        norms = starting_norms()
        for name, total in zip(_PACES, self.paces[1:], strict=True):
            norms[name] = (total + 100 * norms[name]) / (self.paces[0] + 100)
        for name, weight in zip(_HABITS, self.habits[1:], strict=True):
            norms[name] = (weight + 100 * norms[name]) / (self.habits[0] + 100)
        totals = self.counts.used["weights"].sum(axis=1)
        usable = np.flatnonzero(self.counts.used["samples"] >= FEWEST_SAMPLES)
        histograms = np.zeros(len(usable), HISTOGRAM)
        if len(usable):
            norms["currency"] = self.counts.rows["currency"][usable[totals[usable].argmax()]]
            histograms["key"], histograms["share"] = (
                self.counts.rows["key"][usable],
                totals[usable] / totals.max(),
            )
        for row, edges in zip(usable, histograms["edges"], strict=True):
            fill_edges(_LEVELS, self.counts.rows["weights"][row], edges)
        if len(totals) > MOST_HISTOGRAMS:
            self.counts = keep_only(
                self.counts, np.argsort(np.argsort(-totals, kind="stable")) < MOST_HISTOGRAMS
            )
        return histograms, norms

    def _count(self, samples: np.ndarray, categories: np.ndarray) -> None:
        self.counts, rows = rows_for(self.counts, category_key.py_func(samples["currency"], categories))
        bins = np.minimum(samples["level"] / _BIN, len(_LEVELS) - 1).astype(np.int64)
        self.counts.rows["currency"][rows] = samples["currency"]
        np.add.at(self.counts.rows["samples"], rows, 1)
        np.add.at(self.counts.rows["weights"], (rows, bins), 1 / samples["chance"])
