"""What honest customers do: habits, trips, subscriptions, declines and refunds."""

import numpy as np

from cardwatch.records.events import DAY, HOUR, SECOND, Kind, Status
from cardwatch.simulate.catalogue import CATEGORY, CITY, ONLINE, SUBSCRIPTIONS
from cardwatch.simulate.world import FAVOURITES, Scenario, World, purchases

_WEEK = (0.92, 0.92, 0.95, 1.0, 1.15, 1.2, 0.86)  # from Monday
_DECLINED, _ERRORS, _REFUNDED = 0.012, 0.002, 0.015


class Spending:
    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self._world, self._rng = world, rng
        self._destination = world.home.copy()
        self._leaves, self._returns = np.full((2, world.customers), -1)  # days

        self._subscriber = np.repeat(np.arange(world.customers), rng.poisson(1.4, world.customers))
        count = len(self._subscriber)
        self._service = world.merchants.at(ONLINE, SUBSCRIPTIONS, world.merchants.popular_ranks(rng, count))
        self._fee = np.ceil(world.merchants.price[self._service] * rng.choice([0.7, 1, 1.5], count)) - 0.01
        self._billing_day = rng.integers(1, 29, count)
        self._billing_time = rng.integers(0, DAY // SECOND, count) * SECOND

    def day(self, day: int, age: int) -> np.ndarray:
        """The rows that begin on this day since the epoch, the `age`th of the simulation."""
        active = self._world.first_day <= age
        self._plan_trips(day)
        shopping = self._shopping(day, active)
        return np.concatenate([shopping, self._failed_attempts(shopping), self._subscriptions(day, active)])

    def refunds(self, today: np.ndarray, day: int) -> np.ndarray:
        """Later refunds, whole or in part, of a day's finished rows."""
        rng = self._rng
        returnable = (today["scenario"] == Scenario.HABIT) & (today["status"] == Status.APPROVED)
        places = np.flatnonzero(returnable & (today["amount"] > 20) & (rng.random(len(today)) < _REFUNDED))
        rows = today[places]
        rows["time"] += rng.integers(1, 15, len(rows)) * DAY + rng.integers(0, 3600, len(rows)) * SECOND
        rows["amount"] = np.round(rows["amount"] * np.minimum(rng.uniform(0.2, 3, len(rows)), 1), 2)
        rows["kind"], rows["scenario"] = Kind.REFUND, Scenario.REFUND
        rows["original_day"], rows["original_place"] = day, places
        return rows

    def _plan_trips(self, day: int) -> None:
        world, rng = self._world, self._rng
        wanting = rng.random(world.customers) < world.trips_a_year / 365
        leaving = np.flatnonzero(wanting & (self._returns < day))
        appeal = CITY["residents"] + 3
        self._destination[leaving] = rng.choice(ONLINE, len(leaving), p=appeal / appeal.sum())
        self._leaves[leaving] = day
        self._returns[leaving] = day + 3 + rng.poisson(3, len(leaving))

    def _shopping(self, day: int, active: np.ndarray) -> np.ndarray:
        world, rng, merchants = self._world, self._rng, self._world.merchants
        # People shop in clumps: some days not at all, and others in several shops.
        mood = rng.gamma(3, 1 / 3, world.customers)
        counts = rng.poisson(world.pace * mood * active * _WEEK[(day + 3) % 7])
        who = np.repeat(np.arange(world.customers), counts)
        size = len(who)
        category = (rng.random((size, 1)) > world.tastes[who]).sum(axis=1)
        online = rng.random(size) < CATEGORY["online"][category] * world.online_leaning[who]
        city = np.where(day < self._returns[who], self._destination[who], world.home[who])
        away = (city != world.home[who]) & ~online

        favourite = world.favourites[who, category, np.minimum(rng.geometric(0.55, size), FAVOURITES) - 1]
        exploring = away | (rng.random(size) < world.curiosity[who])
        rank = np.where(exploring, merchants.popular_ranks(rng, size), favourite)
        merchant = merchants.at(np.where(online, ONLINE, city), category, rank)
        amount = merchants.price[merchant] * world.lavishness[who, category] * np.where(away, 1.25, 1)
        amount *= rng.lognormal(0, 0.85 * CATEGORY["spread"][category])

        hour = CATEGORY["hour"][category] + world.hour_shift[who] + rng.normal(0, np.where(online, 4.0, 2.6))
        seconds = ((hour - CITY["utc_offset"][city]) * (HOUR // SECOND)).astype(np.int64)
        scenario = np.where(away, Scenario.TRIP, Scenario.HABIT)
        rows = purchases(day * DAY + seconds * SECOND % DAY, who, merchant, amount, scenario)
        in_transit = (self._leaves[who] == day) | (self._returns[who] == day)
        return rows[online | ~in_transit]

    def _failed_attempts(self, shopping: np.ndarray) -> np.ndarray:
        """A few purchases fail at first. The rows given become the failures; the retries are returned."""
        luck = self._rng.random(len(shopping))
        failed = np.flatnonzero(luck < _DECLINED + _ERRORS)
        retries = shopping[failed[self._rng.random(len(failed)) < 0.7]]
        retries["time"] += self._rng.integers(15, 120, len(retries)) * SECOND
        shopping["status"][failed] = np.where(luck[failed] < _ERRORS, Status.ERROR, Status.DECLINED)
        return retries

    def _subscriptions(self, day: int, active: np.ndarray) -> np.ndarray:
        day_of_month = np.datetime64(day, "D").item().day
        due = np.flatnonzero((self._billing_day == day_of_month) & active[self._subscriber])
        raised = due[self._rng.random(len(due)) < 1 / 18]
        self._fee[raised] += np.ceil(0.06 * self._fee[raised])
        time = day * DAY + self._billing_time[due]
        who = self._subscriber[due]
        return purchases(time, who, self._service[due], self._fee[due], Scenario.SUBSCRIPTION)
