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

    def among_top(self, scores: np.ndarray, share: float) -> np.ndarray:
        """A score with a ceiling may put more than that share there: they count, unless they are most."""
        bar = self.threshold(int(share * len(self._all)) + 1)
        at_ceiling = bar == self._all[-1] > self._all[len(self._all) // 2]
        return scores >= bar if at_ceiling else scores > bar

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

    A card that was caught is blocked from then on. `card_days` has a row for each day and card, in order
    of day, with the cards numbered from 0, the card's highest score, and `fraud`.
    """
    card, fraud, value = (card_days[name].to_numpy() for name in ("card", "fraud", score))
    days = np.split(np.arange(len(card)), np.flatnonzero(np.diff(card_days["day"].to_numpy())) + 1)
    blocked = np.zeros((len(ks), card.max() + 1), bool)
    for rows in days:
        # No k looks further down than this.
        depth = min(max(ks) + int(blocked[:, card[rows]].sum(axis=1).max()), len(rows))
        near = rows[value[rows] >= np.partition(value[rows], -depth)[-depth]]
        ranked = near[np.argsort(-value[near], kind="stable")]
        for k, caught in zip(ks, blocked, strict=True):
            top = ranked[~caught[card[ranked]]][:k]
            caught[card[top[fraud[top]]]] = True
    return (blocked.sum(axis=1) / (np.array(ks) * len(days))).tolist()
