"""Each merchant's daily traffic, and its risk from the fraud reported there."""

from dataclasses import dataclass, field

import numpy as np

from cardwatch.engine.features import FEATURES
from cardwatch.engine.model import MERCHANT_RISK
from cardwatch.engine.observations import VISITS
from cardwatch.engine.table import Table, copy_of, find_all, joined, keep_only, rows_for, table_of
from cardwatch.outliers.kernels.compiler import kernel
from cardwatch.outliers.kernels.velocity import count_surprise
from cardwatch.records.events import DAY, Kind

DAYS = 96
# The last days of the ring lie ahead of the clock, for shards that are ahead of it.
DAYS_AHEAD = 2
RISK_DAYS = 30
# An amount this many spreads above the card's usual explains a fraud without blaming the merchant.
EXPLAINING_SPREADS = 2.5

_TRAFFIC = np.dtype([("key", "u8"), ("total", "f8"), ("visits", "f4", (DAYS,))])
_REPORT = np.dtype(
    [("key", "u8"), ("time", "i8"), ("customer", "u8"), ("merchant", "u8"), ("explained", "i8")]
)


@dataclass
class Merchants:
    traffic: Table = field(default_factory=lambda: table_of(np.zeros(0, _TRAFFIC)))
    everyone: np.ndarray = field(default_factory=lambda: np.zeros(DAYS))  # like `visits`, by day modulo DAYS
    last_day: int = 0
    daily_traffic: float = 0.0
    unsettled: list[np.ndarray] = field(default_factory=list)
    reports: Table = field(default_factory=lambda: table_of(np.zeros(0, _REPORT)))
    newly_reported: list[int] = field(default_factory=list)
    risk: Table = field(default_factory=lambda: table_of(np.zeros(0, MERCHANT_RISK)))
    risk_day: int = 0

    def add_visits(self, visits: np.ndarray) -> None:
        self.unsettled.append(visits)

    def add_reports(self, examples: np.ndarray) -> None:
        """Take in fraud reports, and verdicts that overturn one."""
        fraud = examples["verdict"] == Kind.FRAUD_LABEL
        if not fraud.all():
            examples = examples[
                fraud
                | (find_all(self.reports, examples["key"]) >= 0)
                | np.isin(examples["key"], examples["key"][fraud])
            ]
        self.reports, rows = rows_for(self.reports, examples["key"])
        reports = self.reports.rows
        reports["time"][rows], reports["customer"][rows] = examples["time"], examples["customer"]
        reports["merchant"][rows] = examples["merchant"] * (examples["verdict"] == Kind.FRAUD_LABEL)
        reports["explained"][rows] = examples["features"][:, FEATURES.index("amount")] > EXPLAINING_SPREADS
        self.newly_reported += examples["merchant"].tolist()

    def settle(self, clock: int) -> None:
        """Move the ring of days on, and count the visits that have come."""
        last_day = clock // DAY + DAYS_AHEAD
        for day in range(max(self.last_day, last_day - DAYS) + 1, last_day + 1):
            self.traffic.used["total"] -= self.traffic.used["visits"][:, day % DAYS]
            self.traffic.used["visits"][:, day % DAYS] = self.everyone[day % DAYS] = 0
        if last_day // DAYS > self.last_day // DAYS:
            self.traffic = keep_only(self.traffic, self.traffic.used["visits"].sum(axis=1) > 0)
        self.last_day = last_day
        visits, self.unsettled = joined(self.unsettled, VISITS), []
        visits = visits.compress((visits["day"] <= last_day) & (visits["day"] > last_day - DAYS))
        self.everyone += np.bincount(visits["day"] % DAYS, visits["count"], DAYS)
        self.daily_traffic = float(self.everyone.sum() / max(np.count_nonzero(self.everyone), 1))
        visits = visits.compress(visits["merchant"] != 0)
        self.traffic, rows = rows_for(self.traffic, visits["merchant"])
        _add_visits(self.traffic.rows, rows, visits)

    def shares_of(self, merchants: np.ndarray) -> np.ndarray:
        """Each merchant's part of all recent transactions."""
        rows = find_all(self.traffic, merchants)
        shares = np.zeros(len(rows))
        shares[rows >= 0] = self.traffic.rows["total"][rows[rows >= 0]] / max(self.everyone.sum(), 1)
        return shares

    def risks(self, clock: int, maturity: int) -> np.ndarray:
        """The model's table of reported merchants. Each is looked at daily, and on a new report."""
        mature_day = (clock - maturity) // DAY
        if len(self.reports.used) and mature_day != self.risk_day:
            self.risk_day = mature_day
            self.reports = keep_only(
                self.reports,
                self.reports.used["time"] // DAY
                > max(mature_day - 2 * RISK_DAYS, clock // DAY + DAYS_AHEAD - DAYS),
            )
            self.risk = table_of(np.zeros(0, MERCHANT_RISK))
            self.newly_reported = self.reports.used["merchant"].tolist()
        if merchants := sorted(set(self.newly_reported) - {0}):
            self.settle(clock)
            self._assess(np.array(merchants, np.uint64))
        self.newly_reported = []
        return copy_of(self.risk.used)

    def _assess(self, merchants: np.ndarray) -> None:
        reports = self.reports.used
        days = np.arange(self.last_day - DAYS + 1, self.last_day + 1)
        first_day = self.risk_day - RISK_DAYS
        counted = (days >= first_day) & (days <= self.risk_day)
        rate = np.count_nonzero(reports["time"] >= first_day * DAY) / max(
            self.everyone[days[counted] % DAYS].sum(), 1
        )

        place = np.minimum(np.searchsorted(merchants, reports["merchant"]), len(merchants) - 1)
        ours = (
            (merchants[place] == reports["merchant"])
            & (reports["time"] // DAY >= days[0])
            & (reports["time"] // DAY <= days[-1])
        )
        reports, place = reports.compress(ours), place[ours]
        day = reports["time"] // DAY
        self.traffic, rows = rows_for(self.traffic, merchants)
        visits = self.traffic.rows["visits"][rows][:, days % DAYS]
        unreported = visits.copy()
        np.subtract.at(unreported, (place, day - days[0]), 1)
        last_genuine = np.where((unreported > 0) & (days < self.risk_day), days, days[0] - 1).max(axis=1)
        in_run = (day > last_genuine[place]) & (reports["explained"] == 0)
        run_start = np.full(len(merchants), days[-1] * DAY)
        np.minimum.at(run_start, place[in_run], reports["time"][in_run])

        # Ten frauds on one card say little about the merchant, so count cards.
        lately = day >= first_day
        _, firsts = np.unique(
            reports["customer"][lately] + reports["merchant"][lately] * np.uint64(3), return_index=True
        )
        cards = np.bincount(place[lately][firsts], minlength=len(merchants))
        expected = np.maximum(visits[:, counted].sum(axis=1), cards) * rate + 1e-3
        surprise = np.array(
            [count_surprise(*pair) for pair in zip(cards.astype(float), expected, strict=True)]
        )
        # Among many merchants, some collect reports by chance.
        beyond_chance = np.logaddexp(0, surprise - np.log(len(self.traffic.used)) - 2)
        lift = np.log(np.maximum(cards / expected, 1))

        self.risk, rows = rows_for(self.risk, merchants)
        risk = self.risk.rows
        risk["run"][rows] = np.bincount(place[in_run], minlength=len(merchants))
        risk["run_start"][rows], risk["last_genuine"][rows] = run_start, last_genuine * DAY
        risk["reports"][rows], risk["expected"][rows] = cards, expected
        risk["risk"][rows] = np.minimum(beyond_chance + lift / 50, lift)


@kernel
def _add_visits(traffic: np.ndarray, rows: np.ndarray, visits: np.ndarray) -> None:
    for number in range(len(rows)):
        merchant, visit = traffic[rows[number]], visits[number]
        merchant.visits[visit.day % DAYS] += visit.count
        merchant.total += visit.count
