"""Reconstruction error of a small neural network."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field
from sklearn.neural_network import MLPRegressor

from cardwatch.outliers.base import Detector, sample_rows, spread
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.outliers.parameters import NotNegative, Seed, Share

Width = Annotated[int, Field(ge=1, le=1024)]
_BATCH, _ROUNDS, _PASSES = 64, 10, 3
_MOST_ROWS = 5000


class Autoencoder(Detector):
    """Trains a network to redraw the rows through a narrow layer, and scores by how far it misses.

    Columns are standardised. Noise on the inputs teaches the network to pull a row towards the surface where
    most rows lie, and a row passes through it three times, so that one balanced between two folds of the
    surface falls to one of them. Rows that are plainly apart are left out of the training.

    Does badly on outliers that lie on that surface, at its sparse ends and tight folds, and on small tables.

    Parameters
    ----------
    hidden
        The width of the outermost layers. Those next to the narrow one have half of it.
    bottleneck
        The width of the narrow layer. By default, a third of the columns, and at least 2.
    noise
        The mean size of the noise on the inputs, in standard deviations.
    steps
        How many batches to train on. By default 700 to 3,000: more for a thinner surface.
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
        rows, dimension = _surface((rows - self.centre_) / self.scale_, self.random_state)
        self._train(rows.astype(np.float32), self.steps or int(np.clip(4000 / dimension, 700, 3000)))
        # The less the network explains, the more its drawing is shrunk towards the mean.
        unexplained = np.median(np.linalg.norm(self._redraw(rows) - rows, axis=1)) / spread(rows)
        self.mean_, self.shrinkage_ = rows.mean(axis=0), min(unexplained / 2, 1.0)
        return self._score(X)

    def _train(self, rows: np.ndarray, steps: int) -> None:
        rng, inner = np.random.default_rng(self.random_state), max(self.hidden // 2, 1)
        narrow = self.bottleneck or max(rows.shape[1] // 3, 2)
        self.network_ = MLPRegressor(
            hidden_layer_sizes=(self.hidden, inner, narrow, inner, self.hidden),
            alpha=0,
            learning_rate_init=0.003,
            shuffle=False,
            random_state=self.random_state,
        )
        for turn in range(_ROUNDS):
            batch = _BATCH if turn < _ROUNDS - 2 else 4 * _BATCH  # larger batches settle the weights
            clean = rows[rng.integers(len(rows), size=steps // _ROUNDS * batch)]
            noise = rng.normal(size=clean.shape) * rng.exponential(self.noise, (len(clean), 1))
            self.network_.set_params(batch_size=batch)
            self.network_.partial_fit(clean + noise.astype(np.float32), clean.squeeze())

    def _score(self, X: np.ndarray) -> np.ndarray:
        rows = (X - self.centre_) / self.scale_
        drawn = self._redraw(rows)
        return np.linalg.norm(drawn + self.shrinkage_ * (self.mean_ - drawn) - rows, axis=1)

    def _redraw(self, rows: np.ndarray) -> np.ndarray:
        drawn = rows.copy()
        for block in np.array_split(drawn, len(rows) // 4096 + 1):
            for _ in range(_PASSES):
                block[:] = self.network_.predict(block).reshape(block.shape)
        return drawn


def _surface(rows: np.ndarray, seed: int | None) -> tuple[np.ndarray, float]:
    """The rows without those that are plainly apart, and the dimension of the surface that they lie on."""
    references = sample_rows(rows, 200, seed)
    distances = Neighbours(references).nearest(len(references) // 10 + 2, rows)[0]
    usual = np.maximum(np.median(distances, axis=0), 1e-9)
    # In d dimensions, twice the neighbours lie 2^(1/d) times as far.
    dimension = 1 / max(np.log2(usual[-1] / usual[len(usual) // 2 - 1]), 0.01)
    sparse = max(usual[-1] * 10 ** min(1 / dimension, 1.3), np.quantile(distances[:, -1], 0.8))
    rows = rows[distances[:, -1] <= sparse]
    lone = Neighbours(rows).k_distance(3)
    return rows[lone <= 4 * np.quantile(lone, 0.97)], dimension
