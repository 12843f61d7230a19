"""Collective outliers: neighbours who are unusual in the same way.

A scan finds areas where one trait, such as high expense for the income, is far too common. Each is then
grown into a group by fitting its residents as a mixture of the group and ordinary customers. A town that is
merely richer than most fits as one mild shift, and is dropped.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.special import chdtri, expit, logit

from cardwatch.audit.areas import SMALLEST_GROUP, Areas, Hotspot
from cardwatch.audit.finding import Finding, against, figure, graded, label, reason
from cardwatch.audit.population import Population
from cardwatch.audit.tails import tempered
from cardwatch.outliers.base import sample_rows
from cardwatch.records.alert import Reason

_TRAIT_LEVELS = (8.0, 4.5, 3.0, 1.8)  # standard deviations
_UNUSUAL = 2.5  # standard deviations from the ordinary customer to the group's centre
_CONCENTRATED = 10  # times commoner among the group's neighbours than elsewhere
_LARGEST_SHARE = 0.15
_FREEDOM = 12  # of the t distributions in the mixture; real figures have heavier tails than normal ones


@dataclass(frozen=True)
class _Likeness:
    """The group's members as a cloud among the whitened figures, no tighter than ordinary customers are."""

    centre: np.ndarray
    covariance: np.ndarray

    def log_odds(self, points: np.ndarray) -> np.ndarray:
        """Of belonging to this cloud and not to the ordinary one, were the two equally large."""
        variances, axes = np.linalg.eigh(self.covariance)
        variances, width = np.maximum(variances, 1), len(variances)
        from_group = ((points - self.centre) @ axes) ** 2 @ (1 / variances)
        from_ordinary = np.einsum("ij,ij->i", points, points)
        odds = (_FREEDOM + width) / 2 * np.log((_FREEDOM + from_ordinary) / (_FREEDOM + from_group))
        # An outlier of another kind is far from the group, or lies in another direction.
        alien = (from_group > chdtri(width, 1e-9)) | (points @ self.centre < 0.3 * self.centre @ self.centre)
        return np.where(alien, -np.inf, odds - np.log(variances).sum() / 2)


@dataclass(frozen=True)
class Group:
    rows: np.ndarray
    residents: int  # customers who live among the members, and the members
    likeness: _Likeness
    hotspot: Hotspot


def find_groups(population: Population, areas: Areas, least_degree: float) -> list[Group]:
    points, groups = population.whitened(list(range(len(population.names)))), []
    taken, examined = np.zeros((2, len(population)), bool)
    for spot in _hotspots(population, areas, least_degree):
        seeds = spot.rows[~examined[spot.rows]]
        if len(seeds) >= max(SMALLEST_GROUP, 0.7 * len(spot.rows)):
            group, residents = _grow(spot, seeds, points, population.filled, areas, taken)
            examined[seeds] = examined[group.rows] = True
            if _stands_apart(group, points, residents):
                taken[group.rows] = True
                groups.append(group)
    others = sample_rows(points[~taken], 20_000, seed=0)
    return [group for group in groups if _is_concentrated(group, points, others)]


def _hotspots(population: Population, areas: Areas, least_degree: float) -> Iterator[Hotspot]:
    """The starkest first, since a vaguer hotspot may be two groups, or one and its bystanders."""
    columns = list(range(len(population.names)))
    measures = [*population.filled.T, *population.given_the_others(population.filled, columns)[1].T]
    traits = [
        np.flatnonzero(sign * measure > level)
        for level in _TRAIT_LEVELS
        for measure in measures
        for sign in (1, -1)
    ]
    found = areas.hotspots(traits, least_degree)
    for start in range(0, len(traits), 2 * len(measures)):
        spots = chain.from_iterable(found[start : start + 2 * len(measures)])
        yield from sorted(spots, key=lambda spot: -spot.share * (1 - 2 / len(spot.rows)))


def _grow(
    spot: Hotspot, seeds: np.ndarray, points: np.ndarray, figures: np.ndarray, areas: Areas, taken: np.ndarray
) -> tuple[Group, np.ndarray]:
    """The group that a hotspot leads to, by expectation and maximisation, and the rows of the residents."""
    members, count, centre = seeds, float(len(seeds)), np.median(points[seeds], axis=0)
    likeness = _Likeness(centre, np.diag((2 * np.median(np.abs(points[seeds] - centre), axis=0)) ** 2))
    for turn in range(15):
        if turn == 0 or (turn % 3 == 0 and not spot.by_region):
            residents = areas.region_of(seeds[0]) if spot.by_region else areas.around(members)
            residents = residents[~taken[residents]]
            local = points[residents]
        share = min(count, len(residents)) / (len(residents) + 1)
        weights = expit(likeness.log_odds(local) + logit(share)) * _in_range(figures, residents, members)
        members, count = residents[weights > 0.5], weights.sum()
        if len(members) < SMALLEST_GROUP:
            break
        centre = weights @ local / count
        likeness = _Likeness(centre, (weights * (local - centre).T) @ (local - centre) / count)
    return Group(np.sort(members), len(residents), likeness, spot), residents


def _in_range(figures: np.ndarray, rows: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Whether each figure is near most members', so that outliers of other kinds can't stretch the cloud."""
    middle = np.median(figures[members], axis=0)
    widths = 8 * np.median(np.abs(figures[members] - middle), axis=0) + 1.5
    return (np.abs(figures[rows] - middle) <= widths).all(axis=1)


def _stands_apart(group: Group, points: np.ndarray, residents: np.ndarray) -> bool:
    """A small minority must be the farther from its neighbours, or it is just their upper or lower end."""
    if not SMALLEST_GROUP <= len(group.rows) <= _LARGEST_SHARE * len(points):
        return False
    centre, minority = np.median(points[group.rows], axis=0), group.residents / len(group.rows) / 2
    gap = np.linalg.norm(centre - np.median(points[residents], axis=0))
    return bool(
        np.linalg.norm(centre) >= _UNUSUAL
        and (minority <= 1.5 or gap >= _UNUSUAL + 1.2 * math.log10(minority))
    )


def _is_concentrated(group: Group, points: np.ndarray, others: np.ndarray) -> bool:
    typical = np.quantile(group.likeness.log_odds(points[group.rows]), 0.3, method="higher")
    elsewhere = (group.likeness.log_odds(others) >= typical).mean()
    return bool(0.7 * len(group.rows) / group.residents >= _CONCENTRATED * elsewhere)


def describe(group: Group, population: Population, areas: Areas) -> Finding:
    profiles = population.profiles[group.rows]
    regions = profiles["region"].drop_nulls().mode().sort()
    if group.hotspot.by_region:
        subject, where = regions[0], "in this region"
    else:
        position = profiles.select("home_latitude", "home_longitude").quantile(0.5, "nearest").row(0)
        subject = "{}near {:.3f}, {:.3f}".format(f"{regions[0]}, " if len(regions) else "", *position)
        where = f"who live within {figure(round(areas.reach(group.rows)[1].max() + 0.05, 1))} km"
    together = reason(
        "together",
        f"{len(group.rows):,} of the {group.residents:,} customers {where} are unusual in the same way",
        len(group.rows),
        group.hotspot.usual_share * group.residents,
    )
    return Finding(
        kind="collective",
        subject=subject,
        members=population.ids(group.rows),
        reasons=[*_differences(group, population), together],
        **graded(float(tempered(group.hotspot.evidence))),
    )


def _differences(group: Group, population: Population) -> list[Reason]:
    """The figures in which the group is far from everyone, and the one most at odds with its others."""
    centre = np.median(population.filled[group.rows], axis=0)
    given = np.flatnonzero((~np.isnan(population.values[group.rows])).mean(axis=0) >= 0.3).tolist()
    (suggested,), (deviations,) = population.given_the_others(centre[None], given)
    far = sorted((column for column in given if abs(centre[column]) >= 1.3), key=lambda at: -abs(centre[at]))
    comparisons = [(column, 0.0, "of all customers") for column in far]
    worst = int(np.abs(deviations).argmax()) if given else None
    if worst is not None and given[worst] not in far and (not far or abs(deviations[worst]) > 3):
        comparisons.append((given[worst], suggested[worst], "that goes with their other figures"))
    reasons = []
    for column, standard, whose in comparisons:
        name, expected = population.names[column], population.value_at(column, standard)
        value = np.nanmedian(population.values[group.rows, column])
        text = (
            f"their median {label(name)}, {figure(value)}, is {against(value, expected)} "
            f"the {figure(expected)} {whose}"
        )
        reasons.append(reason(name, text, value, expected))
    return reasons
