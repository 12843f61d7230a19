"""What is usual for a behaviour in each context: robust straight lines through neighbourhoods of peers."""

import numpy as np

from cardwatch.outliers.base import sample_rows
from cardwatch.outliers.neighbours import Neighbours

_ANCHORS = 200
_MAD = 1.4826  # standard deviations in one median absolute deviation
_BLOCK = 100_000  # rows at a time, to bound memory


class PeerLines:
    """Fits a line and a spread around each of some anchor customers. Others use the nearest anchor's.

    A line, unlike the peers' median, stays right at the edge of the data, where all peers lie to one side.
    """

    def __init__(self, context: np.ndarray, behaviour: np.ndarray) -> None:
        low, self._centre, high = np.quantile(context, [0.1, 0.5, 0.9], axis=0)
        self._unit = np.where(high > low, high - low, np.maximum(np.ptp(context, axis=0), 1e-9))
        context = (context - self._centre) / self._unit
        anchors = sample_rows(context, _ANCHORS, seed=1)
        self._anchors = Neighbours(anchors)
        peers = Neighbours(context).nearest(min(max(len(context) // 10, 60), 300), anchors)[1]
        terms = _with_constant(context[peers] - anchors[:, None])
        self._fit(terms, behaviour[peers])

    def _fit(self, terms: np.ndarray, behaviour: np.ndarray) -> None:
        """Least absolute deviations for a start that outliers can't bend, then Tukey's biweight."""
        width = terms.shape[2]
        tiny = 1e-3 * (np.median(np.abs(behaviour - np.median(behaviour))) or np.ptp(behaviour) or 1.0)
        ridge = np.diag(np.r_[0, np.full(width - 1, 1e-6)])
        residuals = behaviour - np.median(behaviour, axis=1, keepdims=True)
        for turn in range(9):
            spread = np.maximum(_MAD * np.median(np.abs(residuals), axis=1, keepdims=True), tiny)
            if turn < 6:
                weights = 1 / np.maximum(np.abs(residuals) / spread, 0.2)
            else:
                weights = np.maximum(1 - (residuals / (4.685 * spread)) ** 2, 0) ** 2
            weighted = (terms * weights[..., None]).transpose(0, 2, 1)
            self._inverses = np.linalg.inv(weighted @ terms + ridge)
            self._slopes = (self._inverses @ weighted @ behaviour[..., None])[..., 0]
            residuals = behaviour - (terms @ self._slopes[..., None])[..., 0]
        bulk = np.abs(residuals) <= 3.5 * spread
        spreads = np.sqrt((residuals**2 * bulk).sum(axis=1) / np.maximum(bulk.sum(axis=1) - width, 1))
        # Where most peers share one value, such as zero, the others still vary.
        spreads = np.maximum(
            spreads, np.quantile(np.abs(residuals), 0.9, axis=1) / 4 * (spread[:, 0] <= tiny)
        )
        self._spreads = np.maximum(spreads, max(np.median(spreads) / 5, 10 * tiny))

    def predict(self, context: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The usual behaviour and its spread, which widens where a line must reach beyond its peers."""
        usual, spreads = np.empty((2, len(context)))
        for start in range(0, len(context), _BLOCK):
            block = slice(start, start + _BLOCK)
            placed = (context[block] - self._centre) / self._unit
            anchor = self._anchors.nearest(1, placed)[1][:, 0]
            terms = _with_constant(placed - self._anchors.points[anchor])
            leverage = np.einsum("ni,nij,nj->n", terms, self._inverses[anchor], terms)
            usual[block] = np.einsum("ni,ni->n", terms, self._slopes[anchor])
            spreads[block] = self._spreads[anchor] * np.sqrt(1 + np.abs(leverage))
        return usual, spreads


def _with_constant(offsets: np.ndarray) -> np.ndarray:
    return np.concatenate([np.ones((*offsets.shape[:-1], 1)), offsets], axis=-1)
