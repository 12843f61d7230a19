"""How well a score finds known frauds. Tied scores are flagged together, as a threshold would."""

import numpy as np
import polars as pl


class Ranking:
    """Transactions ordered by one score, higher first. `loss` is what each one cost if it was fraud."""

    def __init__(self, score: np.ndarray, fraud: np.ndarray, loss: np.ndarray) -> None:
        self._all = np.sort(score)
        order = score[fraud].argsort()
        self._frauds = score[fraud][order]
        self._loss_from = np.append(loss[fraud][order][::-1].cumsum()[::-1], 0)

    def threshold(self, flagged: np.ndarray | int) -> np.ndarray:
        """The score of the transaction that stands this far from the top."""
        return self._all[-np.clip(flagged, 1, len(self._all))]

    def flagged(self, threshold: np.ndarray) -> np.ndarray:
        return len(self._all) - self._all.searchsorted(threshold)

    def caught(self, threshold: np.ndarray) -> np.ndarray:
        return len(self._frauds) - self._frauds.searchsorted(threshold)

    def precision(self, threshold: np.ndarray) -> np.ndarray:
        return self.caught(threshold) / np.maximum(self.flagged(threshold), 1)

    def recall(self, threshold: np.ndarray) -> np.ndarray:
        return self.caught(threshold) / max(len(self._frauds), 1)

    def money_share(self, threshold: np.ndarray) -> np.ndarray:
        return self._loss_from[self._frauds.searchsorted(threshold)] / (self._loss_from[0] or 1)

    def average_precision(self) -> float:
        return float(self.precision(self._frauds).sum() / max(len(self._frauds), 1))

    def curve(self, points: int) -> tuple[np.ndarray, np.ndarray]:
        """Recall and precision at up to this many of the frauds' scores."""
        picked = np.linspace(0, len(self._frauds) - 1, points).astype(int)
        thresholds = np.unique(self._frauds[picked])[::-1]
        return self.recall(thresholds), self.precision(thresholds)


def card_precision(card_days: pl.DataFrame, score: str, ks: list[int]) -> list[float]:
    """For each k, the mean daily share of the k top cards that had a fraud that day.

    A card that was caught is blocked from then on. `card_days` has a row for each day and card,
    with the cards numbered from 0, the card's highest score, and `fraud`.
    """
    ranked = card_days.sort("day", score, "card", descending=[False, True, False])
    breaks = np.flatnonzero(np.diff(ranked["day"].to_numpy())) + 1
    card = ranked["card"].to_numpy()
    days = list(zip(np.split(card, breaks), np.split(ranked["fraud"].to_numpy(), breaks), strict=True))
    shares = []
    for k in ks:
        blocked = np.zeros(card.max() + 1, bool)
        for cards, fraud in days:
            top = np.flatnonzero(~blocked[cards])[:k]
            blocked[cards[top[fraud[top]]]] = True
        shares.append(float(blocked.sum()) / (k * len(days)))
    return shares
