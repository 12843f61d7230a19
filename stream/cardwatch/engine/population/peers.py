"""Peer groups: online clusters of customers by profile, and by behaviour for those without one."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cardwatch.engine.model import GROUPS, GROUPS_OF_A_KIND, PEER_GROUP, TRAITS
from cardwatch.engine.scoring.amounts import LEAST_SPREAD

START_AFTER = 400
FEWEST_SAMPLES = 20
# What one refresh teaches the clustering, and how far each sample pulls its centre.
SAMPLES_TAUGHT, PULL = 64, 0.03
# Samples after which the groups' statistics have faded to a third.
MEMORY = 5000


@dataclass
class Peers:
    centres: np.ndarray = field(default_factory=lambda: np.full((GROUPS, TRAITS), np.nan))
    # For each group: samples, and sums of weight, level, squared level and squared spread.
    sums: np.ndarray = field(default_factory=lambda: np.zeros((GROUPS, 5)))
    seen: int = 0

    def update(self, samples: np.ndarray, currency: int) -> np.ndarray:
        """Learn from new samples. Returns the model's peer groups."""
        self.seen += len(samples)
        comparable = (samples["currency"] == currency) | (samples["currency"] == 0)
        samples = samples[comparable & (samples["baseline"] >= 3) & (samples["degree"] < 2)]
        if self.seen >= START_AFTER:
            for first, traits in ((0, samples["profile"]), (GROUPS_OF_A_KIND, samples["behaviour"])):
                known = ~np.isnan(traits).all(axis=1)
                if known.any():
                    self._learn(slice(first, first + GROUPS_OF_A_KIND), traits[known], samples[known])

        groups = np.zeros(GROUPS, PEER_GROUP)
        level, squared_level, squared_spread = self.sums[:, 2:].T / np.maximum(self.sums[:, 1], 1e-9)
        groups["centre"], groups["level"] = self.centres, level
        groups["cards"] = self.sums[:, 0] * (self.sums[:, 0] >= FEWEST_SAMPLES)
        groups["spread"] = np.maximum(np.sqrt(squared_spread), LEAST_SPREAD)
        groups["between"] = np.maximum(squared_level - level**2, LEAST_SPREAD**2)
        return groups

    def _learn(self, groups: slice, traits: np.ndarray, samples: np.ndarray) -> None:
        from river.cluster import KMeans  # takes a second to import, and a small file never gets here

        centres, sums = self.centres[groups], self.sums[groups]
        sums *= np.exp(-len(samples) / MEMORY)
        stated = ~np.isnan(traits)
        means = np.nansum(traits, axis=0) / np.maximum(stated.sum(axis=0), 1)
        centres[:] = np.where(np.isnan(centres) & stated.any(axis=0), means, centres)
        # A group that has no members starts again at the customer whom the others fit worst.
        for group in np.flatnonzero(sums[:, 0] < 1).tolist():
            worst = _distances(traits, centres).min(axis=1).argmax()
            centres[group] = np.where(stated[worst], traits[worst], centres[group])

        # river's KMeans has no state but its centres, so they are all that is stored.
        clustering = KMeans(n_clusters=len(centres), halflife=PULL)
        for group, centre in enumerate(centres):
            clustering.centers[group].update(_stated(centre))
        for row in traits[:: 1 + len(traits) // SAMPLES_TAUGHT]:
            clustering.learn_one(
                _stated(np.where(np.isnan(row), centres[_distances(row[None], centres).argmin()], row))
            )
        for group, centre in clustering.centers.items():
            centres[group, np.array(list(centre), int)] = list(centre.values())

        weight, level = 1 / samples["chance"], samples["usual_level"]
        terms = [
            np.ones(len(samples)),
            weight,
            weight * level,
            weight * level**2,
            weight * samples["spread"] ** 2,
        ]
        np.add.at(sums, _distances(traits, centres).argmin(axis=1), np.transpose(terms))


def _distances(traits: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return np.nansum((traits[:, None] - centres) ** 2, axis=2)


def _stated(traits: np.ndarray) -> dict[Any, float]:
    return {trait: value for trait, value in enumerate(traits.tolist()) if value == value}
