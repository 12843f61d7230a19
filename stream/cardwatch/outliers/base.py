"""What the batch methods have in common."""

from abc import ABC, abstractmethod
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from cardwatch.outliers.parameters import check_parameters

OUTLIER, NORMAL, UNLABELLED = 1, 0, -1
_LARGEST = 1e60  # fourth powers of distances must stay finite


class Detector(BaseEstimator, ABC):
    """A scikit-learn estimator whose scores are higher for stranger rows.

    Attributes
    ----------
    scores_
        The score of each fitted row.
    outliers_
        Whether each fitted row is an outlier.
    threshold_
        Rows that score above this are outliers. With `contamination`, it leaves that share of the
        fitted rows above it; otherwise it follows the method's own rule.
    """

    contamination: float | None

    def fit(self, X: Any, y: Any = None) -> Self:
        check_parameters(self)
        self.scores_ = self._fit(self._rows(X, fitting=True), y)
        if share := getattr(self, "contamination", None):
            self.threshold_ = float(np.quantile(self.scores_, 1 - share))
        else:
            self.threshold_ = float(self._threshold())
        self.outliers_ = self._flags()
        return self

    def fit_predict(self, X: Any, y: Any = None) -> np.ndarray:
        """-1 for the outliers among the rows and 1 for the rest, as in scikit-learn."""
        return np.where(self.fit(X, y).outliers_, -1, 1)

    def score_samples(self, X: Any) -> np.ndarray:
        """Score new rows against the fitted ones. For the fitted rows themselves, read `scores_`."""
        check_is_fitted(self)
        return self._score(self._rows(X, fitting=False))

    def predict(self, X: Any) -> np.ndarray:
        """-1 for new rows that are outliers and 1 for the rest."""
        return np.where(self.score_samples(X) > self.threshold_, -1, 1)

    def _rows(self, X: Any, fitting: bool) -> np.ndarray:
        rows = validate_data(
            self,
            X,
            reset=fitting,
            dtype=np.float64,
            order="C",
            force_writeable=True,
            ensure_min_samples=2 if fitting else 1,
        )
        if max(rows.max(), -rows.min()) > _LARGEST:
            raise ValueError(f"values beyond {_LARGEST:g} are too large to measure; take their logarithms")
        return rows

    @abstractmethod
    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        """Learn from the rows and return their scores."""

    @abstractmethod
    def _score(self, X: np.ndarray) -> np.ndarray: ...

    def _threshold(self) -> float:
        return fence(self.scores_)

    def _flags(self) -> np.ndarray:
        return self.scores_ > self.threshold_


def fence(scores: np.ndarray) -> float:
    """The median plus four times its distance to the ninth decile: far out, even for skewed scores."""
    count = len(scores)
    # In a small table, a handful of outliers is more than a tenth.
    middle, upper = (count - 1) // 2, count - 1 - max(count // 10, min(5, (count + 1) // 4))
    median, decile = np.sort(scores)[[middle, upper]]
    return float(median + 4 * (decile - median) + 1e-9 * abs(decile))


def sample_rows(X: np.ndarray, size: int, seed: int | None) -> np.ndarray:
    """At most `size` rows, in their order."""
    if len(X) <= size:
        return X
    return X[np.sort(np.random.default_rng(seed).choice(len(X), size, replace=False))]


def fitting_k(k: int, rows: int) -> int:
    """With fewer than k other rows, half of them: all of them would make every row alike."""
    return k if k < rows else max((rows - 1) // 2, 1)


def spread(X: np.ndarray) -> float:
    """The root mean square distance from the centre; 1 if all rows are the same."""
    return float(np.sqrt((X - X[0]).var(axis=0).sum())) or 1.0


def partial_labels(y: Any, rows: int, needed: int) -> np.ndarray:
    """Check labels: 1 for an outlier, 0 for a normal row, and -1 or NaN for a row without a label."""
    if y is None:
        raise ValueError("this method requires y to be passed, but the target y is None")
    labels = np.nan_to_num(np.asarray(y, dtype=np.float64).ravel(), nan=UNLABELLED)
    if len(labels) != rows:
        raise ValueError(f"y has {len(labels)} labels for {rows} rows")
    if not np.isin(labels, (OUTLIER, NORMAL, UNLABELLED)).all():
        raise ValueError("y takes 1 for an outlier, 0 for a normal row, and -1 or NaN for no label")
    if needed not in labels:
        raise ValueError(f"no row is labelled as {'an outlier' if needed == OUTLIER else 'normal'}")
    return labels
