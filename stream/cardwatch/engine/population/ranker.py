"""The ranker: boosted trees over the scorers' outputs, adopted only when they beat the present ranking."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cardwatch import storage
from cardwatch.engine.population.sample import SET_ASIDE, Sample, is_set_aside, scores_of
from cardwatch.engine.population.trees import fit_trees
from cardwatch.records.events import Kind

FEWEST_REPORTS = 40
# Train again when the reports have grown by this share, or by this many.
GROWTH, MOST_NEW_REPORTS = 0.5, 4000
HELD_OUT = 0.3
FEWEST_HELD_OUT_CARDS = 6
# Labels that carry no signal give every ranking an average precision near 0, and one wins by luck.
LEAST_GAIN = 0.02


@dataclass
class Ranker:
    kind: str = "none"
    round: int = 0
    reports: int = 0  # at the last training
    trained_until: int = 0  # what the present trees saw is no test for them

    def job(self, sample: Sample, trees: np.ndarray, clock: int) -> Callable[[], bytes] | None:
        if sample.reports - self.reports < max(FEWEST_REPORTS, min(GROWTH * self.reports, MOST_NEW_REPORTS)):
            return None
        rows = sample.rows.used
        fraud = rows["verdict"] == Kind.FRAUD_LABEL
        # Before the first reported fraud, labels may just not have been supplied.
        since = rows["time"][fraud].min(initial=clock)
        usable = (rows["time"] >= since) & (rows["time"] <= min(clock - sample.maturity, sample.latest))
        return partial(_contest, rows.compress(usable), trees, self.trained_until, self.round, sample.reports)

    def conclude(self, result: bytes) -> np.ndarray | None:
        """The winning trees, if a job of this round has any."""
        outcome = storage.unpack("ranker", result)
        if outcome["round"] != self.round:
            return None
        self.round, self.reports = self.round + 1, outcome["reports"]
        if outcome["trees"] is not None:
            self.kind, self.trained_until = "labels", outcome["until"]
        return outcome["trees"]


def _contest(rows: np.ndarray, present: np.ndarray, trained_until: int, round_: int, reports: int) -> bytes:
    """Train on the earlier rows and compare on the later. The winner is then trained on all."""
    fraud, weights, features = rows["verdict"] == Kind.FRAUD_LABEL, 1 / rows["chance"], rows["features"]
    trees = None
    if fraud.any():
        later = rows["time"] > max(np.quantile(rows["time"][fraud], 1 - HELD_OUT), trained_until)
        enough = len(np.unique(rows["customer"][fraud & later])) >= FEWEST_HELD_OUT_CARDS
        if enough and (~fraud & later).any() and (~fraud & ~later).any() and (fraud & ~later).any():
            challenger = fit_trees(features[~later], fraud[~later], weights[~later])
            if _beats(challenger, present, rows.compress(later)):
                used = fraud | ~is_set_aside(rows["key"])
                trees = fit_trees(
                    features[used], fraud[used], (weights / np.where(fraud, 1, 1 - SET_ASIDE))[used]
                )
    until = int(rows["time"].max(initial=0))
    return storage.pack("ranker", {"round": round_, "reports": reports, "trees": trees, "until": until})


def _beats(challenger: np.ndarray, present: np.ndarray, rows: np.ndarray) -> bool:
    """The first ranker must win clearly, and in both halves of the rows. Its successors need only win."""
    fraud, weights = rows["verdict"] == Kind.FRAUD_LABEL, 1 / rows["chance"]
    new, old = scores_of(rows["features"], challenger), scores_of(rows["features"], present)

    def gain(part: np.ndarray | slice) -> float:
        return average_precision(fraud[part], new[part], weights[part]) - average_precision(
            fraud[part], old[part], weights[part]
        )

    if len(present):
        return gain(slice(None)) > 0
    second = rows["time"] > np.median(rows["time"][fraud])
    by_chance = weights[fraud].sum() / weights.sum()
    return gain(slice(None)) > LEAST_GAIN + by_chance and all(
        fraud[half].any() and gain(half) > 0 for half in (second, ~second)
    )


def average_precision(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    order = np.lexsort((truth, -scores))  # ties count against the ranking
    caught = weights[order] * truth[order]
    return float((caught * caught.cumsum() / weights[order].cumsum()).sum() / caught.sum())
