"""From scores to degrees: about one ordinary transaction in 10^degree scores as high."""

from dataclasses import dataclass, field

import numpy as np

from cardwatch.engine.features import RULE
from cardwatch.engine.model import LOWEST_SCORE, SCORE_GRID, SCORE_POINTS, SCORE_STEP, starting_degrees
from cardwatch.engine.population.sample import SET_ASIDE, Sample, is_set_aside
from cardwatch.records.alert import GRADE_DEGREES
from cardwatch.records.events import DAY, HOUR, Kind

# The starting degrees count as this many transactions, so the first minutes are graded too.
PRIOR_WEIGHT = 200
SHORT_STREAM = 1500
# Above the score of the n-th strangest sample, degrees follow a straight line.
TAIL_SAMPLES = 12
# On very regular traffic a trifle can be the rarest thing ever seen. It stays a trifle.
MOST_DEGREES_PER_SCORE, TRIFLE = 3.0, 0.35
RECENT_TRANSACTIONS, RECENT_SPAN = 150_000, 60 * DAY
# A day is an attack if it has this many times the alerts of the week before, and this many more.
SURGES = ((2.0, 2, 20), (3.0, 5, 10))  # from degree, times, more
KEPT_DAYS = 1500


@dataclass
class Calibration:
    # For each day: its transactions, and how many reached each degree in `SURGES`.
    days: dict[int, list[float]] = field(default_factory=dict)

    def count(self, samples: np.ndarray) -> None:
        days, which = np.unique(samples["time"] // DAY, return_inverse=True)
        weights = 1 / samples["chance"]
        totals = [
            np.bincount(which, weights * (samples["degree"] >= degree))
            for degree in (-1, *(s[0] for s in SURGES))
        ]
        for day, counts in zip(days.tolist(), np.transpose(totals), strict=True):
            self.days[day] = (counts + self.days.get(day, 0)).tolist()
        for day in sorted(self.days)[:-KEPT_DAYS]:
            del self.days[day]

    def attack_days(self) -> np.ndarray:
        """Days that must not raise the bar. A change that lasts is no longer one after four days."""
        days = np.array(sorted(self.days), np.int64)
        if len(days) < 2:
            return days[:0]
        counts = np.array([self.days[day] for day in days.tolist()])
        shares = counts[:, 1:] / counts[:, :1]
        week = np.maximum(np.arange(len(days))[:, None] - np.arange(1, 8), 0)
        degrees, times, more = np.transpose(SURGES)
        usual = np.maximum(np.median(shares[week], axis=1), 10**-degrees) * counts[:, :1]
        return days[(counts[:, 1:] > times * usual + more).any(axis=1)]

    def calibrate(self, sample: Sample, clock: int, trained_until: int) -> tuple[np.ndarray, float]:
        """The degree at each point of the score grid, and the fused score that makes a suspect.

        `trained_until` is the time of the last row that the ranker saw, or 0 if there is no ranker.
        """
        rows = sample.rows.used
        if not len(rows):
            return starting_degrees(), GRADE_DEGREES[0]
        times, weights = rows["time"].copy(), 1 / rows["chance"].astype(float)
        weights[np.isin(times // DAY, self.attack_days())] = 0
        # Reported fraud stays in, so that the same transactions are suspect with labels or without.
        rule = rows["features"][:, RULE]
        degrees = _degrees_from(rule, _recent(weights, clock - times), ranked=False)
        suspect_score = float(np.interp(GRADE_DEGREES[0], degrees, SCORE_GRID))
        if not sample.reports and not trained_until:
            return degrees, suspect_score

        weights[rows["verdict"] == Kind.FRAUD_LABEL] = 0
        # The latest transactions still hide their frauds.
        mature = times <= clock - sample.maturity
        if sample.reports and weights[mature].sum() >= weights.sum() / 3:
            weights[~mature] = 0
        # Trees find the rows that they were trained on more ordinary than they will find new ones.
        weights *= np.where(times > trained_until, 1, is_set_aside(rows["key"]) / SET_ASIDE)
        return _degrees_from(rows["score"], _recent(weights, clock - times), trained_until > 0), suspect_score


def _recent(weights: np.ndarray, ages: np.ndarray) -> np.ndarray:
    """Keep enough for the far tail, but only the newest third: at first every card was new, and looked it."""
    hours = np.clip(ages // HOUR, 0, KEPT_DAYS * 24)
    within = np.bincount(hours, weights).cumsum()
    enough, third = np.searchsorted(within, [RECENT_TRANSACTIONS, within[-1] / 3])
    return weights * (hours <= min(max(enough, RECENT_SPAN // HOUR), third))


def _degrees_from(scores: np.ndarray, weights: np.ndarray, ranked: bool) -> np.ndarray:
    points = np.clip((scores - LOWEST_SCORE) / SCORE_STEP, 0, SCORE_POINTS - 1).astype(np.int64)
    at_least = np.bincount(points, weights, SCORE_POINTS)[::-1].cumsum()[::-1]
    samples_at_least = np.bincount(points[weights > 0], minlength=SCORE_POINTS)[::-1].cumsum()[::-1]
    start = starting_degrees()
    prior = 1e-9 if ranked else PRIOR_WEIGHT
    degrees = -np.log10((at_least + prior * 10**-start) / (at_least[0] + prior))
    last = max(int(np.count_nonzero(samples_at_least >= TAIL_SAMPLES)) - 1, 0)
    decade_before = np.searchsorted(degrees, degrees[last] - 1)
    if ranked or degrees[last] > 1.5:
        slope = np.clip(
            (degrees[last] - degrees[decade_before]) / max((last - decade_before) * SCORE_STEP, SCORE_STEP),
            0.2,
            1 if ranked else min(1 + at_least[0] / (2 * SHORT_STREAM), MOST_DEGREES_PER_SCORE),
        )
        degrees[last:] = degrees[last] + slope * (SCORE_GRID[last:] - SCORE_GRID[last])
    else:
        degrees[last:] = degrees[last] + start[last:] - start[last]
    if not ranked:
        # In a short stream, one card's few frauds would be a large share, and hide the next.
        degrees = np.maximum(degrees, start / (1 + at_least[0] / SHORT_STREAM))
        degrees = np.minimum(degrees, np.maximum(MOST_DEGREES_PER_SCORE * (SCORE_GRID - TRIFLE), start))
    # Never flat, so that degrees rank as scores do.
    return degrees + 1e-6 * np.arange(SCORE_POINTS)
