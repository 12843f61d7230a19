"""What the engine takes from a customer's profile."""

import math
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from cardwatch.engine.cards import PROFILE_FIELDS
from cardwatch.records.profile import Profile

# Fixed scales keep the groups comparable as customers come and go.
YEARS_APART = 20.0
LOG_MONEY_APART = 0.7


def traits_of(profiles: Sequence[Profile]) -> np.ndarray:
    """Coordinates for clustering, NaN where unknown: 20 years of age are as far as twice the money."""
    values = np.array(list(map(attrgetter(*PROFILE_FIELDS), profiles)), float).reshape(
        -1, len(PROFILE_FIELDS)
    )
    money = np.log1p(np.maximum(values[:, 1:], 0)) / LOG_MONEY_APART
    return np.column_stack([values[:, 0] / YEARS_APART, money])


def region_of(profile: Profile) -> str:
    """The stated region, or else the one-degree square that the home lies in."""
    if profile.region or profile.home_latitude is None or profile.home_longitude is None:
        return profile.region or ""
    return f"around {math.floor(profile.home_latitude) + 0.5}, {math.floor(profile.home_longitude) + 0.5}"
