"""The merchants, each customer's habits, and the rows that the other modules make of them."""

from enum import IntEnum

import numpy as np
import polars as pl

from cardwatch.records.events import Kind, Status
from cardwatch.simulate.catalogue import CATEGORIES, CATEGORY, CITY, ONLINE
from cardwatch.simulate.customers import make_customers, numbered

FAVOURITES = 4


class Scenario(IntEnum):
    HABIT = 0
    SUBSCRIPTION = 1
    TRIP = 2
    REFUND = 3
    # Fraud from here on.
    TAKEOVER = 4
    CARD_TESTING = 5
    COMPROMISED_MERCHANT = 6


ROW = np.dtype(
    [
        ("time", "i8"),
        ("customer", "i4"),
        ("merchant", "i4"),
        ("amount", "f8"),
        ("scenario", "u1"),
        ("kind", "u1"),
        ("status", "u1"),
        # For a refund: its purchase's day, and its place in that day.
        ("original_day", "i4"),
        ("original_place", "i4"),
    ]
)


def purchases(
    time: np.ndarray,
    customer: np.ndarray,
    merchant: np.ndarray | int,
    amount: np.ndarray,
    scenario: np.ndarray | Scenario,
) -> np.ndarray:
    """Approved purchases as rows of `ROW`."""
    rows = np.zeros(len(time), ROW)
    rows["time"], rows["customer"], rows["merchant"], rows["scenario"] = time, customer, merchant, scenario
    rows["amount"] = np.maximum(np.round(amount, 2), 0.01)
    rows["kind"], rows["status"] = Kind.PURCHASE, Status.APPROVED
    return rows


class Merchants:
    """Each place has `per_category` merchants of each category, the most popular first."""

    def __init__(self, customers: int, rng: np.random.Generator) -> None:
        self.per_category = int(np.clip(customers // 150, 6, 2000))
        self._shape = (ONLINE + 1, len(CATEGORIES), self.per_category)
        count = int(np.prod(self._shape))
        place, category, _ = np.unravel_index(np.arange(count), self._shape)
        online = place == ONLINE
        # An online merchant is registered in some city, mostly at home, and has no position.
        seats = CITY["residents"] + 1
        city = np.where(online, rng.choice(ONLINE, count, p=seats / seats.sum()), place)
        latitude = np.round(CITY["latitude"][city] + rng.normal(0, 0.04, count), 4)
        longitude = np.round(CITY["longitude"][city] + rng.normal(0, 0.05, count), 4)
        self.price = CATEGORY["amount"][category] * rng.lognormal(0, 0.3, count)
        self.table = pl.DataFrame(
            {
                "merchant_id": numbered("m", count).gather(rng.permutation(count)),
                "category": pl.Series(CATEGORY["name"]).gather(category),
                "country": pl.Series(CITY["country"]).gather(city),
                "latitude": pl.Series(np.where(online, np.nan, latitude), nan_to_null=True),
                "longitude": pl.Series(np.where(online, np.nan, longitude), nan_to_null=True),
                "channel": pl.Series(["card_present", "online"]).gather(online.astype(int)),
            }
        )

    def at(self, place: np.ndarray | int, category: np.ndarray | int, rank: np.ndarray | int) -> np.ndarray:
        return (np.asarray(place) * self._shape[1] + category) * self.per_category + rank

    def popular_ranks(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> np.ndarray:
        """Ranks drawn by Zipf's law."""
        return ((self.per_category + 1) ** rng.random(shape)).astype(np.int16) - 1


class World:
    """Arrays with one entry for each customer."""

    def __init__(self, customers: int, rng: np.random.Generator) -> None:
        self.customers = customers
        self.profiles = make_customers(customers, rng)
        self.merchants = Merchants(customers, rng)
        self.home = self.profiles["region"].replace_strict(list(CITY["name"]), range(ONLINE)).to_numpy()
        means = self.profiles["annual_expense"].to_numpy() / 40_000
        by_category = (customers, len(CATEGORIES))

        self.pace = np.minimum(1.5 * means**0.3 * rng.lognormal(0, 0.65, customers), 9)  # purchases a day
        self.first_day = np.where(rng.random(customers) < 0.1, rng.integers(0, 365, customers), 0)
        tastes = rng.gamma(18 * CATEGORY["share"], size=by_category).cumsum(axis=1)
        self.tastes = (tastes / tastes[:, -1:]).astype(np.float32)  # cumulative shares
        self.lavishness = (means[:, None] ** 0.4 * rng.lognormal(0, 0.25, by_category)).astype(np.float32)
        self.favourites = self.merchants.popular_ranks(rng, (*by_category, FAVOURITES))
        self.curiosity = rng.beta(1.5, 8, customers)  # share of purchases away from the favourites
        self.online_leaning = rng.lognormal(0, 0.4, customers)
        self.hour_shift = rng.normal(0, 1.3, customers)
        self.trips_a_year = rng.gamma(1.2, 1.7, customers) * means**0.5
