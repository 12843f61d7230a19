"""Reconstruction error of a small neural network."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field
from sklearn.neural_network import MLPRegressor

from cardwatch.outliers.base import Detector, sample_rows
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import NotNegative, Seed, Share

Width = Annotated[int, Field(ge=1, le=1024)]
_BATCH, _ROUNDS = 64, 10
_OUTWARD = 0.2  # of the typical error, added at the typical distance from the centre
_MOST_ROWS, _MEMORY, _RECALLED = 5000, 1000, 12


class Autoencoder(Detector):
    """Trains a network to redraw the rows through a narrow layer, and scores by how far it misses.

    Columns are standardised. Noise on the inputs teaches the network to pull a row towards the surface where
    most rows lie. A row midway between two folds of that surface would be pulled nowhere, so its drawing is
    replaced by the nearest drawings of training rows. Rows that are plainly apart are not trained on.
    The network also learns to redraw outliers that are common, so a little of the distance from the centre is
    added, in proportion to the typical error: next to nothing where the surface is sharp.

    Does badly on outliers that lie on that surface, at its sparse ends and tight folds, and on small tables.

    Parameters
    ----------
    hidden
        The width of the outermost layers. Those next to the narrow one have half of it.
    bottleneck
        The width of the narrow layer. By default, a third of the columns, and at least 4: a narrower one
        often goes dead in training.
    noise
        The mean size of the noise on the inputs, in standard deviations.
    steps
        How many batches to train on. By default 700 to 2,000: more for a thinner surface.
    random_state
        Seeds the network, the batches and the noise.
    contamination
        The share of rows to flag, if known.

    References
    ----------
    Hawkins, He, Williams and Baxter, "Outlier detection using replicator neural networks", DaWaK 2002.

    Examples
    --------
    >>> x = np.linspace(-1, 1, 200)
    >>> int(Autoencoder().fit(np.vstack([np.c_[x, x**2], [[0, 0.7]]])).scores_.argmax())
    200
    """

    def __init__(
        self,
        hidden: Width = 64,
        bottleneck: Width | None = None,
        noise: NotNegative = 0.22,
        steps: Annotated[int, Field(ge=_ROUNDS, le=10**6)] | None = None,
        random_state: Seed | None = 0,
        contamination: Share | None = None,
    ) -> None:
        self.hidden = hidden
        self.bottleneck = bottleneck
        self.noise = noise
        self.steps = steps
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: np.ndarray, y: Any) -> np.ndarray:
        rows = sample_rows(X, _MOST_ROWS, self.random_state)
        self.centre_, deviations = np.median(rows, axis=0), (rows - rows[0]).std(axis=0)
        self.scale_ = np.where(deviations > 0, deviations, 1.0)
        rows, spacing, dimension = _surface((rows - self.centre_) / self.scale_, self.random_state)
        # A thin surface is covered evenly, its sparse ends too. In many dimensions, sparse rows are suspects.
        weights = spacing ** min(dimension**-2, 1)
        self._train(
            rows.astype(np.float32),
            weights / weights.sum(),
            self.steps or int(np.clip(4000 / dimension, 700, 2000)),
        )
        self.memory_ = Neighbours(self._redraw(sample_rows(rows, _MEMORY, self.random_state)))
        errors, radii = self._errors_and_radii(X)
        self.outward_ = _OUTWARD * np.median(errors) / max(np.median(radii), 0.1)
        return errors + self.outward_ * radii

    def _train(self, rows: np.ndarray, chances: np.ndarray, steps: int) -> None:
        rng, inner = np.random.default_rng(self.random_state), max(self.hidden // 2, 1)
        narrow = self.bottleneck or max(rows.shape[1] // 3, 4)
        self.network_ = MLPRegressor(
            hidden_layer_sizes=(self.hidden, inner, narrow, inner, self.hidden),
            alpha=0,
            learning_rate_init=0.003,
            shuffle=False,
            random_state=self.random_state,
        )
        for turn in range(_ROUNDS):
            batch = _BATCH if turn < _ROUNDS - 2 else 4 * _BATCH  # larger batches settle the weights
            clean = rows[rng.choice(len(rows), steps // _ROUNDS * batch, p=chances)]
            noise = rng.normal(size=clean.shape) * rng.exponential(self.noise, (len(clean), 1))
            self.network_.set_params(batch_size=batch)
            self.network_.partial_fit(clean + noise.astype(np.float32), clean.squeeze())

    def _score(self, X: np.ndarray) -> np.ndarray:
        errors, radii = self._errors_and_radii(X)
        return errors + self.outward_ * radii

    def _errors_and_radii(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = (X - self.centre_) / self.scale_
        recalled = self.memory_.nearest(_RECALLED, self._redraw(rows))[1]
        errors = [np.linalg.norm(self.memory_.points[one] - rows, axis=1) for one in recalled.T]
        return np.mean(errors, axis=0), np.linalg.norm(rows, axis=1)

    def _redraw(self, rows: np.ndarray) -> np.ndarray:
        blocks = np.array_split(rows, len(rows) // 4096 + 1)
        return np.concatenate([self.network_.predict(block) for block in blocks]).reshape(rows.shape)


def _surface(rows: np.ndarray, seed: int | None) -> tuple[np.ndarray, np.ndarray, float]:
    """The rows without those that are plainly apart, their spacing, and the dimension of their surface."""
    references = sample_rows(rows, 200, seed)
    distances = Neighbours(references).nearest(len(references) // 10 + 2, rows)[0]
    usual = np.maximum(np.median(distances, axis=0), 1e-9)
    # In d dimensions, twice the neighbours lie 2^(1/d) times as far.
    dimension = 1 / max(np.log2(usual[-1] / usual[len(usual) // 2 - 1]), 0.01)
    sparse = max(usual[-1] * 10 ** min(1 / dimension, 1.3), np.quantile(distances[:, -1], 0.8))
    kept = distances[:, -1] <= sparse
    lone = Neighbours(rows[kept]).k_distance(3)
    kept[kept] = lone <= 4 * np.quantile(lone, 0.97)
    return rows[kept], np.maximum(distances[kept, len(usual) // 2], usual[len(usual) // 2]), dimension
