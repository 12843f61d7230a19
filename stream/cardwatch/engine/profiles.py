"""What the engine takes from a customer's profile."""

import math
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from cardwatch.engine.cards import PROFILE_FIELDS
from cardwatch.records.events import key_of
from cardwatch.records.profile import Profile

# Fixed scales keep the groups comparable as customers come and go.
YEARS_APART = 20.0
LOG_MONEY_APART = 0.7
JOBS_APART = 6.0


def traits_of(profiles: Sequence[Profile]) -> np.ndarray:
    """Coordinates for clustering, NaN where unknown: 20 years of age are as far as twice the money."""
    values = np.array(list(map(attrgetter(*PROFILE_FIELDS), profiles)), float).reshape(
        -1, len(PROFILE_FIELDS)
    )
    money = np.log1p(np.maximum(values[:, 1:], 0)) / LOG_MONEY_APART
    # Without money figures the job must stand in. Each gets a place of its own on one more axis.
    names = [profile.job or profile.region or "" for profile in profiles]
    places = {name: key_of(name) % 1000 / 1000 * JOBS_APART if name else np.nan for name in set(names)}
    jobs = np.where(np.isnan(money).all(axis=1), [places[name] for name in names], np.nan)
    return np.column_stack([values[:, 0] / YEARS_APART, money, jobs])


def region_of(profile: Profile) -> str:
    """The stated region, or else the one-degree square that the home lies in."""
    if profile.region or profile.home_latitude is None or profile.home_longitude is None:
        return profile.region or ""
    return f"around {math.floor(profile.home_latitude) + 0.5}, {math.floor(profile.home_longitude) + 0.5}"
