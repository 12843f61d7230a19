"""From scores to degrees: about one ordinary transaction in 10^degree scores as high."""

from dataclasses import dataclass, field

import numpy as np

from cardwatch.engine.model import LOWEST_SCORE, SCORE_GRID, SCORE_POINTS, SCORE_STEP, starting_degrees
from cardwatch.engine.population.sample import Sample
from cardwatch.records.events import DAY, Kind

# The starting degrees count as this many transactions, so the first minutes are graded too.
PRIOR_WEIGHT = 200
# Above the score of the n-th strangest sample, degrees follow a straight line.
TAIL_SAMPLES = 12
# On very regular traffic a trifle can be the rarest thing ever seen. It stays a trifle.
MOST_DEGREES_PER_SCORE, TRIFLE = 3.0, 0.25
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

    def degrees(self, sample: Sample, clock: int, ranked: bool) -> np.ndarray:
        """The degree at each point of the score grid."""
        rows = sample.rows.used
        times, weights = rows["time"].copy(), 1 / rows["chance"].astype(float)
        weights[(rows["verdict"] == Kind.FRAUD_LABEL) | np.isin(times // DAY, self.attack_days())] = 0
        # Where frauds get reported, the latest transactions still hide theirs.
        mature = times <= clock - sample.maturity
        if sample.maturity and weights[mature].sum() >= weights.sum() / 2:
            weights[~mature] = 0
        age = np.clip((clock - times) // DAY, 0, KEPT_DAYS)
        enough = np.searchsorted(np.bincount(age, weights).cumsum(), RECENT_TRANSACTIONS)
        weights[age > max(enough, RECENT_SPAN // DAY)] = 0

        points = np.clip((rows["score"] - LOWEST_SCORE) / SCORE_STEP, 0, SCORE_POINTS - 1).astype(np.int64)
        at_least = np.bincount(points, weights, SCORE_POINTS)[::-1].cumsum()[::-1]
        samples_at_least = np.bincount(points[weights > 0], minlength=SCORE_POINTS)[::-1].cumsum()[::-1]
        return _degrees_from(at_least, samples_at_least, ranked)


def _degrees_from(at_least: np.ndarray, samples_at_least: np.ndarray, ranked: bool) -> np.ndarray:
    start = starting_degrees()
    prior = 1e-9 if ranked else PRIOR_WEIGHT
    degrees = -np.log10((at_least + prior * 10**-start) / (at_least[0] + prior))
    last = max(np.count_nonzero(samples_at_least >= TAIL_SAMPLES) - 1, 0)
    decade_before = np.searchsorted(degrees, degrees[last] - 1)
    if ranked or degrees[last] > 1.5:
        slope = np.clip(
            (degrees[last] - degrees[decade_before]) / max((last - decade_before) * SCORE_STEP, SCORE_STEP),
            0.2,
            1,
        )
        degrees[last:] = degrees[last] + slope * (SCORE_GRID[last:] - SCORE_GRID[last])
    else:
        degrees[last:] = degrees[last] + start[last:] - start[last]
    if not ranked:
        degrees = np.minimum(degrees, np.maximum(MOST_DEGREES_PER_SCORE * (SCORE_GRID - TRIFLE), start))
    # Never flat, so that degrees rank as scores do.
    return degrees + 1e-6 * np.arange(SCORE_POINTS)
