"""Where customers live, and the areas in which a trait is far commoner than chance allows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import rel_entr

SMALLEST_GROUP = 5
_EARTH_KM = 6371.0
_CELLS_KM = 0.125 * 2.0 ** np.arange(13)
_EXCESS = 3  # times commoner than elsewhere


@dataclass(frozen=True)
class Hotspot:
    """Those with a trait in one area. `evidence` is minus log10 of a bound on the chance of so many."""

    rows: np.ndarray
    share: float
    usual_share: float
    evidence: float
    by_region: bool


class Areas:
    """Divides the customers by region, and by grids of many sizes, each also shifted by half a cell."""

    def __init__(self, profiles: pl.DataFrame) -> None:
        latitude, longitude = np.radians(profiles.select("home_latitude", "home_longitude").to_numpy()).T
        # Points in space, so that no meridian or pole splits a neighbourhood.
        directions = (
            np.cos(latitude) * np.cos(longitude),
            np.cos(latitude) * np.sin(longitude),
            np.sin(latitude),
        )
        self.homes = _EARTH_KM * np.column_stack(directions)
        self.placed = np.flatnonzero(~np.isnan(self.homes).any(axis=1))
        self.regions = profiles["region"].rank("dense").cast(pl.Int64).fill_null(0).to_numpy()
        self.known = bool(len(self.placed) or self.regions.any())
        self._axis = int(np.ptp(self.homes[self.placed], axis=0).argmax()) if len(self.placed) else 0
        self._along = self.placed[self.homes[self.placed, self._axis].argsort()]
        self._sorted_homes = self.homes[self._along]
        self._keys = self._sorted_homes[:, self._axis].copy()

    def region_of(self, row: int) -> np.ndarray:
        return np.flatnonzero(self.regions == self.regions[row])

    def reach(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The middle of these homes, and each one's distance from it in km."""
        middle = np.median(self.homes[rows], axis=0)
        return middle, np.linalg.norm(self.homes[rows] - middle, axis=1)

    def around(self, rows: np.ndarray) -> np.ndarray:
        """Everyone who lives among these customers, or a little beyond them."""
        centre, distances = self.reach(rows)
        km = max(4 * np.median(distances), 2 * np.quantile(distances, 0.8), 0.05)
        start, end = np.searchsorted(self._keys, centre[self._axis] + np.array([-km, km]))
        gaps = self._sorted_homes[start:end] - centre
        return self._along[start:end][np.einsum("ij,ij->i", gaps, gaps) <= km**2]

    def hotspots(self, traits: list[np.ndarray], least_evidence: float) -> list[list[Hotspot]]:
        """For each trait, given as the rows that have it. The evidence allows for all the areas tried."""
        found: list[list[Hotspot]] = [[] for _ in traits]
        for area_of, by_region in self._divisions():
            sizes = np.bincount(area_of)
            # Area 0 is nowhere, and so is an area too small to hold a group.
            kept = np.r_[False, sizes[1:] >= SMALLEST_GROUP]
            if not kept.any():
                continue
            area_of, sizes = (kept.cumsum() * kept)[area_of], np.r_[0, sizes[kept]]
            tried = math.log10(len(traits) * kept.sum() * (1 if by_region else 2 * len(_CELLS_KM)))
            for rows, spots in zip(traits, found, strict=True):
                areas = area_of[rows]
                for area, share, usual, evidence in _excesses(
                    areas, sizes, len(area_of), least_evidence + tried
                ):
                    spots.append(Hotspot(rows[areas == area], share, usual, evidence - tried, by_region))
        return found

    def _divisions(self) -> Iterator[tuple[np.ndarray, bool]]:
        yield self.regions, True
        if not len(self.placed):
            return
        finest = ((self._sorted_homes.T + _EARTH_KM) / (_CELLS_KM[0] / 2)).astype(np.int64, order="C")
        for level in range(len(_CELLS_KM)):
            for shift in (0, 1 << level):
                x, y, z = (finest + shift) >> (level + 1)
                area_of = np.zeros(len(self.homes), np.int64)
                area_of[self._along] = np.unique((x << 40) | (y << 20) | z, return_inverse=True)[1] + 1
                yield area_of, False


def _excesses(
    areas: np.ndarray, sizes: np.ndarray, customers: int, least_evidence: float
) -> Iterator[tuple[int, float, float, float]]:
    counts = np.bincount(areas, minlength=len(sizes))
    full = np.flatnonzero(counts[1:] >= SMALLEST_GROUP) + 1
    if not len(full):
        return
    # Other hotspots would swell the rate elsewhere, so it leaves out likely ones, and it is no higher
    # than in the quieter of the large areas.
    usual = counts[full] * customers < 1.4 * len(areas) * sizes[full]
    with_trait, everyone = len(areas) - counts[full[~usual]].sum(), customers - sizes[full[~usual]].sum()
    elsewhere = (with_trait - usual * counts[full] + 2) / (everyone - usual * sizes[full] + 4)
    large = sizes * len(areas) >= 10 * customers
    if large.any():
        at_most = (counts[large] + 2 * np.sqrt(counts[large]) + 3) / sizes[large]
        elsewhere = np.minimum(elsewhere, np.quantile(at_most, 0.25))
    shares = counts[full] / sizes[full]
    evidence = (
        sizes[full] * (rel_entr(shares, elsewhere) + rel_entr(1 - shares, 1 - elsewhere)) / math.log(10)
    )
    hot = (evidence >= least_evidence) & (shares >= _EXCESS * elsewhere)
    yield from zip(full[hot], shares[hot], elsewhere[hot], evidence[hot], strict=True)
