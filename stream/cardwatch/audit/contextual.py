"""Contextual outliers: behaviour that is far from that of customers in a similar context."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from cardwatch.audit.finding import Finding, against, figure, graded, label, reason
from cardwatch.audit.peers import PeerLines
from cardwatch.audit.population import FEWEST, FIGURES, Population, gap_patterns
from cardwatch.audit.tails import Scale, rarity, scales_for
from cardwatch.outliers.base import sample_rows

_SAMPLE, _TRIAL = 12_000, 2500
_LOGARITHMIC, _MIXED, _LINEAR = 0.02, 0.5, 50.0  # knees of scales


class Contextual:
    """`usual` holds the behaviour of each customer's peers, and `degrees` how strange their own is.

    Only `comparable` customers are judged, and only `ordinary` ones serve as peers. One who lacks part of
    the context is judged on the rest.
    """

    def __init__(
        self,
        population: Population,
        behaviour: str,
        context: Sequence[str],
        ordinary: np.ndarray,
        comparable: np.ndarray,
        allowance: float,
    ) -> None:
        self._population, self.behaviour, self.context = population, behaviour, context
        self.observed = population.values[:, population.names.index(behaviour)]
        known = comparable & ~np.isnan(self.observed)
        self._given = np.column_stack([self._as_numbers(name) for name in context])
        self.usual, deviations = np.full((2, len(population)), np.nan)
        for rows, present in gap_patterns(self._given):
            given, rows = self._given[:, present], rows[known[rows]]
            peers = np.flatnonzero(ordinary & known & ~np.isnan(given).any(axis=1))
            if present.any() and len(rows) and len(peers) >= FEWEST:
                money = [name in FIGURES for name in np.array(context)[present]]
                self.usual[rows], deviations[rows] = _deviations(given, money, self.observed, peers, rows)
        self.judged = int((~np.isnan(deviations)).sum())
        self.degrees = np.zeros(len(population))
        if self.judged >= FEWEST:
            self.degrees = rarity(deviations, 1.5) + math.log10(allowance)

    def _as_numbers(self, name: str) -> np.ndarray:
        """A job or region stands for its customers' median behaviour, if they are enough to have one."""
        profiles, behaviour = self._population.profiles, pl.col(self.behaviour)
        if profiles[name].dtype.is_numeric():
            return profiles[name].to_numpy()
        typical = pl.when(behaviour.count().over(name) >= 10).then(behaviour.median().over(name))
        return profiles.select(pl.when(pl.col(name).is_not_null()).then(typical)).to_series().to_numpy()

    def findings(self, rows: np.ndarray) -> list[Finding]:
        return [self._finding(row, name) for row, name in zip(rows, self._population.ids(rows), strict=True)]

    def _finding(self, row: int, customer: str) -> Finding:
        observed, usual = self.observed[row], self.usual[row]
        less = observed < usual
        alike = " and ".join(
            label(name) for name, value in zip(self.context, self._given[row], strict=True) if value == value
        )
        text = (
            f"{label(self.behaviour)} {figure(observed)} is {against(observed, usual)} the {figure(usual)} "
            f"usual for customers of similar {alike}; far "
            + ("less suggests an offer" if less else "more suggests monitoring")
        )
        return Finding(
            kind="contextual",
            customer_id=customer,
            direction="less" if less else "more",
            suggestion="offer" if less else "monitor",
            reasons=[reason(self.behaviour, text, observed, usual)],
            **graded(self.degrees[row]),
        )


def _deviations(
    given: np.ndarray, money: list[bool], observed: np.ndarray, peers: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The usual behaviour for the rows, and how many spreads from it theirs is.

    Whether behaviour goes by sums or by ratios differs from bank to bank, so the scales that fit best win.
    """
    peers = sample_rows(peers, _SAMPLE, seed=0)
    trial = sample_rows(peers, _TRIAL, seed=0)

    def placed(knee: float, which: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [
                scales_for(values[peers], (knee,))[0](values[which]) if scaled else values[which]
                for values, scaled in zip(given.T, money, strict=True)
            ]
        )

    def likelihood(choice: tuple[float, Scale]) -> float:
        context, behaviour = placed(choice[0], trial), choice[1](observed[trial])
        usual, spreads = PeerLines(context, behaviour).predict(context)
        surprise = np.minimum(((behaviour - usual) / spreads) ** 2 / 2, 6) + np.log(spreads)
        return float((choice[1].log_slope(observed[trial]) - surprise).mean())

    scales = scales_for(observed[peers], (_LOGARITHMIC, _MIXED, _LINEAR))
    knee, scale = max(((knee, scale) for knee in (_LOGARITHMIC, _LINEAR) for scale in scales), key=likelihood)
    usual, spreads = PeerLines(placed(knee, peers), scale(observed[peers])).predict(placed(knee, rows))
    usual = np.maximum(usual, scale(observed[peers].min(initial=0)))  # no debts where nobody has any
    return scale.undo(usual), (scale(observed[rows]) - usual) / spreads
