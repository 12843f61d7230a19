"""Global outliers: customers unlike nearly all others, in one figure or in how their figures go together."""

import math
from collections.abc import Sequence

import numpy as np

from cardwatch.audit.finding import Finding, against, figure, graded, label, reason
from cardwatch.audit.population import Population
from cardwatch.audit.tails import rarity
from cardwatch.outliers.base import sample_rows
from cardwatch.outliers.neighbours import Neighbours
from cardwatch.records.alert import Reason

_NEARLY_ALL = 0.97
_REFERENCES, _NEIGHBOURS = 400, 16  # so a clump of under 4% of the customers can't vouch for itself


class Overall:
    """`degrees` holds each customer's degree, and `by_figure` that of each figure alone.

    The behaviour takes no part in the joint test: being at odds with the other figures is contextual.
    """

    def __init__(self, population: Population, behaviour: str, allowance: float) -> None:
        self._population = population
        self._joint_columns = [column for column, name in enumerate(population.names) if name != behaviour]
        tests = math.log10((len(population.names) + 1) / allowance)
        self.by_figure = np.column_stack([_alone(figures) for figures in population.standard.T]) - tests
        self._jointly = self._together() - tests
        self.degrees = np.maximum(self.by_figure.max(axis=1), self._jointly)

    def of(self, names: Sequence[str]) -> np.ndarray:
        """Each customer's highest degree in these figures."""
        return self.by_figure[:, np.isin(self._population.names, names)].max(axis=1, initial=0)

    def _together(self) -> np.ndarray:
        if len(self._joint_columns) < 2:
            return np.zeros(len(self._population))
        points = self._population.whitened(self._joint_columns)
        references = sample_rows(points, _REFERENCES, seed=0)
        k = max(_NEIGHBOURS * len(references) // _REFERENCES, 4)
        distances = Neighbours(references).k_distance(k, points)
        return np.where(distances > np.median(distances), rarity(distances, 0.5), 0)

    def findings(self, rows: np.ndarray, least_degree: float) -> list[Finding]:
        return [
            Finding(
                kind="global", customer_id=name, reasons=self._reasons(row, least_degree), **graded(degree)
            )
            for row, name, degree in zip(rows, self._population.ids(rows), self.degrees[rows], strict=True)
        ]

    def _reasons(self, row: int, least_degree: float) -> list[Reason]:
        population, degrees, reasons = self._population, self.by_figure[row], []
        for column in sorted(np.flatnonzero(degrees >= least_degree).tolist(), key=lambda at: -degrees[at]):
            name, value, median = (
                population.names[column],
                population.values[row, column],
                population.value_at(column, 0),
            )
            text = f"{label(name)} {figure(value)} is {against(value, median)} the median, {figure(median)}"
            reasons.append(reason(name, text, value, median))
        if self._jointly[row] >= least_degree:
            at_odds, deviations = odd_one_out(population, row, self._joint_columns)
            if not reasons or (deviations > 4 and at_odds.code not in [given.code for given in reasons]):
                reasons.append(at_odds)
        return reasons


def odd_one_out(population: Population, row: int, columns: list[int]) -> tuple[Reason, float]:
    """The figure that fits the customer's others worst, and by how many standard deviations."""
    (suggested,), (deviations,) = population.given_the_others(population.filled[[row]], columns)
    worst = int(np.where(np.isnan(population.values[row, columns]), -1, np.abs(deviations)).argmax())
    name, value = population.names[columns[worst]], population.values[row, columns[worst]]
    expected = population.value_at(columns[worst], suggested[worst])
    text = (
        f"{label(name)} {figure(value)} is {against(value, expected)} the {figure(expected)} "
        "that goes with this customer's other figures"
    )
    return reason(name, text, value, expected), abs(deviations[worst])


def _alone(standard: np.ndarray) -> np.ndarray:
    """Far out is not enough: a value that many share, such as a zero balance, is not unlike nearly all."""
    low, high = np.nanquantile(standard, [1 - _NEARLY_ALL, _NEARLY_ALL])
    return np.where((standard < low) | (standard > high), rarity(standard, 0.5), 0)
