"""The simulator's fixed tables. The figures are invented to be plausible, not measured."""

from typing import NamedTuple

import numpy as np


class City(NamedTuple):
    name: str
    country: str
    latitude: float
    longitude: float
    utc_offset: int
    residents: int = 0  # relative; customers only visit a city with none


CITIES = (
    City("New York", "US", 40.71, -74.01, -5, 19),
    City("Los Angeles", "US", 34.05, -118.24, -8, 13),
    City("Chicago", "US", 41.88, -87.63, -6, 9),
    City("Dallas", "US", 32.78, -96.80, -6, 8),
    City("Atlanta", "US", 33.75, -84.39, -5, 6),
    City("Miami", "US", 25.76, -80.19, -5, 6),
    City("Boston", "US", 42.36, -71.06, -5, 5),
    City("Phoenix", "US", 33.45, -112.07, -7, 5),
    City("Seattle", "US", 47.61, -122.33, -8, 4),
    City("Denver", "US", 39.74, -104.99, -7, 3),
    City("Toronto", "CA", 43.65, -79.38, -5),
    City("Mexico City", "MX", 19.43, -99.13, -6),
    City("London", "GB", 51.51, -0.13, 0),
    City("Paris", "FR", 48.86, 2.35, 1),
    City("Rome", "IT", 41.90, 12.50, 1),
    City("Sao Paulo", "BR", -23.55, -46.63, -3),
    City("Tokyo", "JP", 35.68, 139.69, 9),
    City("Sydney", "AU", -33.87, 151.21, 10),
)
ONLINE = len(CITIES)  # the place of the merchants that have no shop


class Category(NamedTuple):
    name: str
    share: float  # of an average customer's purchases
    amount: float  # the median
    spread: float  # of the amount's logarithm
    hour: float  # the busiest, in local time
    online: float  # share of purchases
    stolen: float  # share of a thief's purchases


CATEGORIES = (
    Category("groceries", 0.23, 38, 0.70, 16, 0.06, 0.06),
    Category("fuel", 0.10, 41, 0.35, 13, 0.00, 0.06),
    Category("cafes", 0.16, 6.5, 0.40, 10, 0.00, 0.01),
    Category("restaurants", 0.14, 31, 0.60, 18, 0.20, 0.04),
    Category("transport", 0.09, 12, 0.70, 13, 0.40, 0.03),
    Category("health", 0.05, 24, 0.80, 14, 0.10, 0.01),
    Category("clothing", 0.06, 58, 0.75, 15, 0.45, 0.17),
    Category("home", 0.06, 47, 0.95, 14, 0.40, 0.08),
    Category("entertainment", 0.06, 26, 0.75, 19, 0.55, 0.07),
    Category("electronics", 0.025, 115, 1.00, 16, 0.60, 0.24),
    Category("travel", 0.015, 240, 0.75, 17, 0.85, 0.09),
    Category("gifts", 0.01, 55, 0.85, 15, 0.55, 0.14),
    Category("subscriptions", 0.0, 13, 0.55, 4, 1.00, 0.00),
)
SUBSCRIPTIONS = len(CATEGORIES) - 1


class Job(NamedTuple):
    name: str
    share: float
    income: float  # the median


JOBS = (
    Job("retail", 0.17, 34_000),
    Job("driver", 0.09, 45_000),
    Job("clerk", 0.17, 46_000),
    Job("trades", 0.14, 56_000),
    Job("teacher", 0.11, 61_000),
    Job("nurse", 0.10, 80_000),
    Job("engineer", 0.10, 108_000),
    Job("manager", 0.12, 116_000),
    Job("student", 0.0, 21_000),
    Job("retired", 0.0, 42_000),
)


def _columns(table: tuple[City, ...] | tuple[Category, ...] | tuple[Job, ...]) -> dict[str, np.ndarray]:
    return dict(zip(table[0]._fields, map(np.array, zip(*table, strict=True)), strict=True))


# The same tables by column, to index with arrays.
CITY, CATEGORY, JOB = _columns(CITIES), _columns(CATEGORIES), _columns(JOBS)
