"""The ranker: boosted trees over the scorers' outputs, adopted only when they beat the present ranking."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from cardwatch import storage
from cardwatch.engine.population.hindsight import NEAR, episodes
from cardwatch.engine.population.sample import SET_ASIDE, Sample, is_set_aside, scores_of
from cardwatch.engine.population.trees import fit_trees
from cardwatch.records.events import DAY, Kind

# Train again when the reports have grown by this share, within these bounds. Without labels, the samples.
GROWTH = 0.5
NEW_REPORTS, NEW_SAMPLES = (40, 4000), (12_000, 200_000)
HELD_OUT = 0.3
FEWEST_HELD_OUT_CARDS = 6
# Labels that carry no signal give every ranking an average precision near 0, and one wins by luck.
LEAST_GAIN = 0.02


@dataclass
class Ranker:
    kind: str = "none"  # what the present trees learned from: "hindsight" or "labels"
    round: int = 0
    # The sample's counts at the last training of each kind.
    reports: int = 0
    samples: int = 0
    trained_until: int = 0  # the time of the last row that the present trees saw

    def job(
        self, sample: Sample, trees: np.ndarray, attack_days: Callable[[], np.ndarray], clock: int
    ) -> Callable[[], bytes] | None:
        rows, before = sample.rows.used, replace(self)
        if _has_grown(sample.reports, self.reports, NEW_REPORTS):
            # Before the first reported fraud, labels may just not have been supplied.
            since = rows["time"][rows["verdict"] == Kind.FRAUD_LABEL].min(initial=clock)
            mature = rows.compress(
                (rows["time"] >= since) & (rows["time"] <= min(clock - sample.maturity, sample.latest))
            )
            after = replace(self, round=self.round + 1, reports=sample.reports)
            return lambda: _contest(
                "labels", mature, mature["verdict"] == Kind.FRAUD_LABEL, trees, before, after
            )
        if self.kind != "labels" and _has_grown(sample.added, self.samples, NEW_SAMPLES):
            past = rows.compress(
                (rows["time"] <= sample.latest - NEAR) & ~np.isin(rows["time"] // DAY, attack_days())
            )
            # At first every card was new, and looked it.
            past = past.compress(past["time"] > np.quantile(past["time"], 0.25)) if len(past) else past
            after = replace(self, round=self.round + 1, samples=sample.added)
            return lambda: _contest(
                "hindsight",
                past,
                episodes(past) & (past["verdict"] != Kind.GENUINE_LABEL),
                trees,
                before,
                after,
            )
        return None

    def conclude(self, result: bytes) -> np.ndarray | None:
        """The winning trees, if a job of this round has any."""
        outcome = storage.unpack("ranker", result)
        if outcome["ranker"]["round"] != self.round + 1:
            return None
        vars(self).update(outcome["ranker"])
        return outcome["trees"]


def _has_grown(count: int, before: int, bounds: tuple[int, int]) -> bool:
    return count - before >= min(max(GROWTH * before, bounds[0]), bounds[1])


def _contest(
    kind: str, rows: np.ndarray, fraud: np.ndarray, present: np.ndarray, before: Ranker, after: Ranker
) -> bytes:
    """Train on the earlier rows and compare on the later. The winner is then trained on all."""
    weights, features, gently = 1 / rows["chance"], rows["features"], kind == "hindsight"
    succession = kind == before.kind
    trees = None
    if fraud.any():
        # What the present trees were taught is no test for them.
        later = rows["time"] > max(
            np.quantile(rows["time"][fraud], 1 - HELD_OUT), before.trained_until * succession
        )
        enough = len(np.unique(rows["customer"][fraud & later])) >= FEWEST_HELD_OUT_CARDS
        if enough and all(part.any() for part in (~fraud & later, ~fraud & ~later, fraud & ~later)):
            challenger = fit_trees(features[~later], fraud[~later], weights[~later], gently)
            if _beats(
                challenger,
                present,
                rows.compress(later),
                fraud[later],
                clearly=kind == "labels" and not succession,
            ):
                used = fraud | ~is_set_aside(rows["key"])
                weights /= np.where(fraud, 1, 1 - SET_ASIDE)
                trees = fit_trees(features[used], fraud[used], weights[used], gently)
                after = replace(after, kind=kind, trained_until=int(rows["time"].max()))
    return storage.pack("ranker", {"ranker": vars(after), "trees": trees})


def _beats(
    challenger: np.ndarray, present: np.ndarray, rows: np.ndarray, fraud: np.ndarray, clearly: bool
) -> bool:
    """To win clearly is to win by more than chance gives, and in both halves of the rows."""
    weights = 1 / rows["chance"]
    rankings = scores_of(rows["features"], challenger), scores_of(rows["features"], present)

    def gain(part: np.ndarray | slice) -> float:
        new, old = (average_precision(fraud[part], scores[part], weights[part]) for scores in rankings)
        return new - old

    if not clearly:
        return gain(slice(None)) > 0
    second = rows["time"] > np.median(rows["time"][fraud])
    by_chance = weights[fraud].sum() / weights.sum() + 2 / fraud.sum()
    return gain(slice(None)) > LEAST_GAIN + by_chance and all(
        fraud[half].any() and gain(half) > 0 for half in (second, ~second)
    )


def average_precision(truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> float:
    order = np.lexsort((truth, -scores))  # ties count against the ranking
    caught = weights[order] * truth[order]
    return float((caught * caught.cumsum() / weights[order].cumsum()).sum() / caught.sum())
