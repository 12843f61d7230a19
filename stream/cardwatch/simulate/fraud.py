"""What thieves do: take over a card, test stolen numbers, and skim cards at a merchant."""

import numpy as np

from cardwatch.records.events import DAY, MINUTE, SECOND, Kind, Status
from cardwatch.simulate.catalogue import CATEGORIES, CATEGORY, ONLINE
from cardwatch.simulate.world import ROW, Scenario, World, purchases

_TAKEOVERS = 1 / 1800  # for each card and day
# Campaigns keep a calendar, so that any three weeks from the start hold each kind.
_TESTING_EVERY, _TESTING_DAY = 11, 6
_BREACH_EVERY, _BREACH_DAYS = 30, range(5, 12)
_GROCERIES = list(CATEGORY["name"]).index("groceries")


class Fraud:
    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self._world, self._rng = world, rng
        self._breached = -1
        self._skimmed = np.zeros(world.customers, bool)

    def day(self, day: int, age: int, honest: np.ndarray) -> np.ndarray:
        """The fraud that begins on this day. Much of it is dated later."""
        rng = self._rng
        cards = np.flatnonzero(self._world.first_day <= age)
        victims = cards[rng.random(len(cards)) < _TAKEOVERS]
        parts = [self._sprees(victims, self._within(day, 1, len(victims)), Scenario.TAKEOVER)]
        if age % _TESTING_EVERY == _TESTING_DAY:
            parts.append(self._card_testing(day, cards))
        if age % _BREACH_EVERY in _BREACH_DAYS:
            parts.append(self._breach(day, age % _BREACH_EVERY == _BREACH_DAYS[0], honest))
        return np.concatenate(parts, dtype=ROW)

    def _within(self, day: int, days: int, count: int) -> np.ndarray:
        return day * DAY + self._rng.integers(0, days * DAY // SECOND, count) * SECOND

    def _sprees(self, victims: np.ndarray, starts: np.ndarray, scenario: Scenario) -> np.ndarray:
        """A run of purchases on each card: online or with a copy in some city, greedy or discreet."""
        rng, merchants, count = self._rng, self._world.merchants, len(victims)
        place = np.where(rng.random(count) < 0.7, ONLINE, rng.integers(0, ONLINE, count))
        greed = np.where(rng.random(count) < 0.3, 0.8, rng.lognormal(0.9, 0.4, count))
        pause = rng.lognormal(np.log(np.where(place == ONLINE, 12, 30)), 1.0) * MINUTE
        lengths = 1 + rng.negative_binomial(3, 0.42, count)

        spree = np.repeat(np.arange(count), lengths)
        size, first = len(spree), (lengths.cumsum() - lengths)[spree]
        elapsed = (rng.exponential(pause[spree]) // SECOND + 20).astype(np.int64).cumsum() * SECOND
        category = rng.choice(len(CATEGORIES), size, p=CATEGORY["stolen"])
        merchant = merchants.at(place[spree], category, rng.integers(0, merchants.per_category, size))
        amount = merchants.price[merchant] * greed[spree] * rng.lognormal(0, 0.5, size)
        rows = purchases(starts[spree] + elapsed - elapsed[first], victims[spree], merchant, amount, scenario)
        # The longer a spree lasts, the likelier the card is at its limit or blocked.
        rows["status"][rng.random(size) < 0.04 + 0.05 * (np.arange(size) - first)] = Status.DECLINED
        return rows

    def _card_testing(self, day: int, cards: np.ndarray) -> np.ndarray:
        """A script tries many cards at one small online merchant. Some that work are spent later."""
        rng, merchants = self._rng, self._world.merchants
        count = min(max(len(cards) // 100, 15), len(cards) // 5, 2000)
        tried = rng.choice(cards, count, replace=False)
        merchant = merchants.at(ONLINE, int(rng.integers(len(CATEGORIES))), merchants.per_category - 1)
        time = self._within(day, 1, 1) + rng.integers(0, rng.integers(600, 3000), count) * SECOND
        rows = purchases(time, tried, merchant, rng.uniform(0.1, 2, count), Scenario.CARD_TESTING)
        checks = rng.random(count) < 0.35
        rows["amount"][checks], rows["kind"][checks] = 0, Kind.VERIFICATION
        rows["status"][rng.random(count) < 0.5] = Status.DECLINED
        spent = tried[(rows["status"] == Status.APPROVED) & (rng.random(count) < 0.3)]
        later = self._sprees(spent, self._within(day + 2, 3, len(spent)), Scenario.CARD_TESTING)
        return np.concatenate([rows, later])

    def _breach(self, day: int, begins: bool, honest: np.ndarray) -> np.ndarray:
        """Honest purchases at one shop give their cards away, and many are spent elsewhere days later."""
        world, rng = self._world, self._rng
        if begins:
            self._breached = int(world.merchants.at(rng.choice(world.home), _GROCERIES, 0))
            self._skimmed[:] = False
        shoppers = np.unique(honest["customer"][honest["merchant"] == self._breached])
        fresh = shoppers[~self._skimmed[shoppers]]
        self._skimmed[fresh] = True
        spent = fresh[rng.random(len(fresh)) < 0.4]
        return self._sprees(spent, self._within(day + 2, 7, len(spent)), Scenario.COMPROMISED_MERCHANT)
