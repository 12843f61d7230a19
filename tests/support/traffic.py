"""Small, seeded traffic for the engine's tests. Times are in days from `START`."""

import msgspec
import numpy as np

from cardwatch.engine.local import Engine
from cardwatch.engine.settings import EngineSettings
from cardwatch.records.events import Events
from cardwatch.records.intake import Intake
from cardwatch.records.settings import InputSettings

START = 1_735_689_600
MINUTE = 1 / 1440


def purchase(day, customer, amount, **fields):
    seconds = START + round(day * 86_400)
    defaults = {"transaction_id": f"{customer}@{seconds}", "timestamp": seconds, "customer_id": customer}
    return defaults | {"amount": round(amount, 2)} | fields


def verdict(transaction, days_later, is_fraud=True):
    known = transaction["timestamp"] + round(days_later * 86_400)
    ids = {name: transaction[name] for name in ("transaction_id", "customer_id")}
    return ids | {"timestamp": known, "is_fraud": is_fraud}


def crowd(cards, days, seed=0, usual=None, scale=lambda card, day: 1):
    """Cards that buy about twice a day by daylight, each at six of a hundred merchants."""
    random = np.random.default_rng(seed)
    rows = []
    for card in range(cards):
        level = usual(card) if usual else random.lognormal(3.6, 0.4)
        merchants = random.choice(100, 6, replace=False)
        count = random.poisson(2 * days)
        for day in random.integers(days, size=count) + random.uniform(0.3, 0.9, count):
            amount = level * random.lognormal(0, 0.35) * scale(card, day)
            rows.append(purchase(day, f"c{card}", amount, merchant_id=f"m{random.choice(merchants)}"))
    return list({row["transaction_id"]: row for row in rows}.values())


def events_of(rows, labels=()):
    """Transactions and labels in one stream, by time."""
    intake, parts = Intake(InputSettings()), []
    for records, what in ((rows, "transactions"), (labels, "labels")):
        decoded = intake.decode(
            [msgspec.json.encode(row) for row in records], "test", range(len(records)), what
        )
        assert not decoded.rejects
        parts.append(decoded.events)
    events = Events.concat(parts)
    return events[np.argsort(events.rows["time"], kind="stable")]


class Result:
    def __init__(self, rows, labels=(), profiles=(), controls=(), **settings):
        self.engine = Engine(EngineSettings(**settings))
        self.engine.add_profiles(list(profiles))
        for control in controls:
            self.engine.add_control(control)
        self.scored = self.engine.score(events_of(rows, labels))
        self.alerts = self.scored.alerts
        ids = (self.scored.events.text_of(row).transaction_id for row in range(len(self.scored.events)))
        self._rows = {name: row for row, name in enumerate(ids)}

    def positions(self, rows):
        return [self._rows[row["transaction_id"]] for row in rows]

    def degrees(self, rows):
        return self.scored.degree[self.positions(rows)]

    def alert(self, row):
        (found,) = (alert for alert in self.alerts if alert.transaction_id == row["transaction_id"])
        return found

    def group_alerts(self, code):
        return [alert for alert in self.alerts if alert.subject and alert.reasons[0].code == code]
