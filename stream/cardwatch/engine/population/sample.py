"""A bounded, weighted sample of transactions as they were scored, with the labels that came for them."""

from dataclasses import dataclass, field

import numpy as np

from cardwatch.engine.features import FEATURES
from cardwatch.engine.scoring.evidence import rank_all
from cardwatch.engine.table import Table, keep_only, rows_for, table_of
from cardwatch.records.alert import GRADE_DEGREES, GRADES
from cardwatch.records.events import Kind

MOST_ROWS = 80_000
MOST_FRAUDS = 20_000
THINNING = 0.75
SET_ASIDE = 0.25
# A transaction counts as genuine once this share of reports would have come.
MATURE_SHARE = 0.9
_DELAYS_KEPT = 1000

ROW = np.dtype(
    [
        ("key", "u8"),
        ("time", "i8"),
        ("customer", "u8"),
        ("chance", "f4"),  # of being here
        ("degree", "f4"),  # as published
        ("score", "f4"),  # by the present model
        ("verdict", "u4"),
        ("features", "f4", (len(FEATURES),)),
    ]
)


def scores_of(features: np.ndarray, trees: np.ndarray) -> np.ndarray:
    scores = np.empty(len(features), np.float32)
    rank_all(trees, np.ascontiguousarray(features), scores)
    return scores


def is_set_aside(keys: np.ndarray) -> np.ndarray:
    """Which genuine rows are kept from training, for calibration."""
    return _draw(keys, -2) < SET_ASIDE


@dataclass
class Sample:
    rows: Table = field(default_factory=lambda: table_of(np.zeros(0, ROW)))
    admitted: float = 1.0  # the share of shards' samples that is kept
    thinnings: int = 0
    latest: int = 0  # later transactions are here only if they have a label
    added: int = 0
    reports: int = 0
    delays: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    maturity: int = 0

    def add(self, samples: np.ndarray, trees: np.ndarray, clock: int, horizon: int) -> None:
        self.latest, self.added = clock, self.added + len(samples)
        samples = samples[_draw(samples["key"], 0) < self.admitted]
        rows = self._put(samples, trees)
        unreported = self.rows.rows["verdict"][rows] != Kind.FRAUD_LABEL
        self.rows.rows["chance"][rows[unreported]] = samples["chance"][unreported] * self.admitted
        if len(self.rows.used) > MOST_ROWS:
            self._thin(clock - horizon)

    def add_examples(self, examples: np.ndarray, trees: np.ndarray) -> None:
        rows = self._put(examples, trees)
        self.rows.rows["verdict"][rows], self.rows.rows["chance"][rows] = examples["verdict"], 1
        delays = (examples["label_time"] - examples["time"])[examples["verdict"] == Kind.FRAUD_LABEL]
        if len(delays):
            self.reports += len(delays)
            self.delays = np.concatenate([self.delays, delays])[-_DELAYS_KEPT:]
            place = int(MATURE_SHARE * len(self.delays))
            self.maturity = max(int(np.partition(self.delays, place)[place]), 1)

    def rescore(self, trees: np.ndarray) -> None:
        self.rows.used["score"] = scores_of(self.rows.used["features"], trees)

    def precision(self, clock: int) -> tuple[dict[str, int], dict[str, int]]:
        """By grade: the alerts whose labels are in, and how many of them were fraud."""
        rows = self.rows.used
        alerts = np.flatnonzero(rows["degree"] >= GRADE_DEGREES[0])
        time, verdict, weight = rows["time"][alerts], rows["verdict"][alerts], 1 / rows["chance"][alerts]
        grades = np.searchsorted(GRADE_DEGREES, rows["degree"][alerts], "right") - 1
        matured = time <= clock - self.maturity if self.reports else np.zeros(len(alerts), bool)
        counts = (
            np.bincount(grades, weight * kept, len(GRADES))
            for kept in (matured, matured & (verdict == Kind.FRAUD_LABEL))
        )
        all_matured, confirmed = (
            dict(zip(GRADES, map(round, count.tolist()), strict=True)) for count in counts
        )
        return all_matured, confirmed

    def _put(self, source: np.ndarray, trees: np.ndarray) -> np.ndarray:
        self.rows, rows = rows_for(self.rows, source["key"])
        for name in ("time", "customer", "degree", "features"):
            self.rows.rows[name][rows] = source[name]
        self.rows.rows["score"][rows] = scores_of(source["features"], trees)
        return rows

    def _thin(self, horizon: int) -> None:
        """Drop what is past the horizon. If that frees too little, keep a smaller share of every day."""
        rows = self.rows.used
        fraud = rows["verdict"] == Kind.FRAUD_LABEL
        keep = rows["time"] >= horizon
        while np.count_nonzero(keep & ~fraud) > (MOST_ROWS - MOST_FRAUDS) * 1.1:
            self.thinnings += 1
            self.admitted *= THINNING
            keep &= fraud | (_draw(rows["key"], self.thinnings) < THINNING)
            rows["chance"][~fraud] *= THINNING
        if np.count_nonzero(keep) < MOST_ROWS * THINNING**2:
            self.admitted = min(self.admitted / THINNING, 1.0)
        if np.count_nonzero(keep & fraud) > MOST_FRAUDS // 2:
            keep &= rows["time"] > np.sort(rows["time"][keep & fraud])[-MOST_FRAUDS // 2]
        self.rows = keep_only(self.rows, keep)


def _draw(keys: np.ndarray, round_: int) -> np.ndarray:
    """Numbers from 0 to 1 that stand in for random ones, and differ from round to round."""
    keys = keys >> np.uint64(40)
    multiplier = np.uint64(pow(0x9E3779B97F4A7C15, round_ + 1, 2**64))
    return ((keys * multiplier) >> np.uint64(11)) / 2.0**53
