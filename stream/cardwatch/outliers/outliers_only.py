"""Learning from a few rows that are known to be outliers."""

from itertools import combinations
from typing import Any

import numpy as np

from cardwatch.outliers.base import OUTLIER, Detector, fence, partial_labels, sample_rows
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import Count, NotNegative, Seed, Share

_REFERENCES, _PROBES = 500, 100  # rows that stand for the rest, and rows measured against them
_NEIGHBOUR_SHARE = 0.08  # more than the outliers that may hide, unlabelled, among the rest
_MOST_PAIRED = 100  # columns
_BEAM = 5


class OutliersOnly(Detector):
    """Finds the fewest columns that set labelled outliers apart while the rest cluster, and scores in them.

    In `y`, 1 marks a known outlier. A set of standardised columns is judged by its margin: how much farther
    the known outliers are from their neighbours than the rest are from theirs. Every column and pair is
    tried, the best sets grow a column at a time, and a larger set wins only by a clear gain. `features_`
    holds the chosen columns' numbers and `selected_names_` their names.

    Does badly on outliers of another kind than the labelled ones, and on those that show only in three or
    more columns together. With one or two labels, a column can be chosen by chance.

    Parameters
    ----------
    max_features
        The most columns to choose.
    gain
        The share by which each further column must widen the margin.
    random_state
        Seeds the samples.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    Micenková, Ng, Dang and Assent, "Explaining outliers by subspace separability", ICDM 2013.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(300, 6))
    >>> rows[:5, [1, 4]] += 6
    >>> OutliersOnly().fit(rows, [1] * 5 + [-1] * 295).features_.tolist()
    [1, 4]
    """

    def __init__(
        self,
        max_features: Count = 8,
        gain: NotNegative = 0.05,
        random_state: Seed | None = 0,
        contamination: Share | None = None,
    ) -> None:
        self.max_features = max_features
        self.gain = gain
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        self.known_ = partial_labels(y, len(X), needed=OUTLIER) == OUTLIER
        if (~self.known_).sum() < 2:
            raise ValueError("at least two rows must not be labelled as outliers")
        rest = sample_rows(X[~self.known_], _REFERENCES, self.random_state)
        self.centre_, self.scale_ = np.median(rest, axis=0), _scales(rest, X)
        rest = (rest - self.centre_) / self.scale_
        known = (sample_rows(X[self.known_], _PROBES, self.random_state) - self.centre_) / self.scale_
        self.k_ = max(int(len(rest) * _NEIGHBOUR_SHARE), 1)
        self.features_ = np.array(self._search(known, rest))
        names = getattr(self, "feature_names_in_", [f"x{column}" for column in range(X.shape[1])])
        self.selected_names_ = [str(names[column]) for column in self.features_]
        self.neighbours_ = Neighbours(rest[:, self.features_])
        return self._score(X)

    def _search(self, known: np.ndarray, rest: np.ndarray) -> tuple[int, ...]:
        probes = np.vstack([known, sample_rows(rest, _PROBES, self.random_state)])
        squares = [
            np.minimum(np.subtract.outer(these, those) ** 2, 1e30).astype(np.float32)
            for these, those in zip(probes.T, rest.T, strict=True)
        ]

        def margin(columns: tuple[int, ...]) -> float:
            total = np.sum([squares[column] for column in columns], axis=0)
            distances = np.sqrt(np.partition(total, self.k_, axis=1)[:, self.k_])
            beyond = distances[: len(known)] - np.quantile(distances[len(known) :], 0.75)
            # One wild row must not choose the columns for all.
            return float((20 * np.arcsinh(beyond / 20)).mean())

        columns = range(rest.shape[1])
        candidates: set[tuple[int, ...]] = {(column,) for column in columns}
        chosen, widest = (0,), -np.inf
        for size in range(1, min(self.max_features, len(columns)) + 1):
            ranked = sorted(((margin(subset), subset) for subset in candidates), reverse=True)
            if size == 1 or ranked[0][0] > widest + self.gain * max(abs(widest), 2.0):
                widest, chosen = ranked[0]  # type: ignore[assignment]
            elif size > 2:
                break
            if size == 1:
                candidates = set(combinations(sorted(best[0] for _, best in ranked[:_MOST_PAIRED]), 2))
            else:
                grown = (tuple(sorted({*best, more})) for _, best in ranked[:_BEAM] for more in columns)
                candidates = {subset for subset in grown if len(subset) > size}
        return chosen

    def _score(self, X: np.ndarray) -> np.ndarray:
        return self.neighbours_.k_distance(self.k_ + 1, ((X - self.centre_) / self.scale_)[:, self.features_])

    def _threshold(self) -> float:
        """Half-way from the rest to the known outliers, unless far out comes sooner."""
        rest = self.scores_[~self.known_]
        usual = np.quantile(rest, 0.9)
        return max(min((usual + np.median(self.scores_[self.known_])) / 2, fence(rest)), usual)


def _scales(rest: np.ndarray, X: np.ndarray) -> np.ndarray:
    """Standard deviations that a few unlabelled outliers don't inflate."""
    low, high = np.quantile(rest, [0.05, 0.95], axis=0)
    scales = np.where(high > low, (high - low) / 3.29, X.std(axis=0))
    return np.where(scales > 0, scales, 1.0)
