"""The simulator: one day after another, without end, as tables in Cardwatch's input format."""

from collections.abc import Iterator
from datetime import date
from enum import IntEnum
from itertools import count, islice
from typing import NamedTuple

import numpy as np
import polars as pl

from cardwatch.records.events import DAY, SECOND, Kind, Status
from cardwatch.simulate.fraud import Fraud
from cardwatch.simulate.spending import Spending
from cardwatch.simulate.world import ROW, Scenario, World

START = date(2025, 1, 1)
_EPOCH = date(1970, 1, 1)
_TIMESTAMP = pl.Datetime("us", "UTC")


class Traffic(NamedTuple):
    """Transactions in time order, and the reports of their frauds, which are dated days later."""

    transactions: pl.DataFrame
    labels: pl.DataFrame


class Simulator:
    """The same arguments give the same traffic, and a longer run begins with the shorter one."""

    def __init__(self, customers: int, seed: int = 0, start: date = START) -> None:
        self._world = World(customers, np.random.default_rng([seed, 0]))
        self._seed, self._start = seed, (start - _EPOCH).days
        self.profiles = self._world.profiles

    def days(self) -> Iterator[Traffic]:
        rng = np.random.default_rng([self._seed, 1])
        spending, fraud = Spending(self._world, rng), Fraud(self._world, rng)
        waiting = np.empty(0, ROW)
        for age, day in enumerate(count(self._start)):
            honest = spending.day(day, age)
            rows = np.concatenate([waiting, honest, fraud.day(day, age, honest)])
            rows = rows.take(rows["time"].argsort(kind="stable"))
            today, later = np.split(rows, [rows["time"].searchsorted((day + 1) * DAY)])
            waiting = np.concatenate([later, spending.refunds(today, day)])
            transactions = self._table(today, day)
            yield Traffic(transactions, _reports(transactions, rng))

    def take(self, days: int) -> Traffic:
        """The first days, joined."""
        transactions, labels = zip(*islice(self.days(), days), strict=True)
        return Traffic(pl.concat(transactions), pl.concat(labels).sort("timestamp", maintain_order=True))

    def _table(self, rows: np.ndarray, day: int) -> pl.DataFrame:
        column = {name: np.ascontiguousarray(rows[name]) for name in ROW.names or ()}
        refunds = np.flatnonzero(column["kind"] == Kind.REFUND)
        originals = _ids(pl.Series(column["original_day"][refunds]), column["original_place"][refunds])
        return pl.DataFrame(
            {
                "timestamp": pl.Series(column["time"]).cast(_TIMESTAMP),
                "transaction_id": _ids(pl.Series([day], dtype=pl.Int32), np.arange(len(rows))),
                "customer_id": self.profiles["customer_id"].gather(column["customer"]),
                "amount": column["amount"],
                "currency": pl.repeat("USD", len(rows), eager=True),
                **self._world.merchants.table[column["merchant"]].to_dict(),
                "kind": _KINDS.gather(column["kind"]),
                "original_id": pl.repeat(None, len(rows), dtype=pl.String, eager=True).scatter(
                    refunds, originals
                ),
                "status": _STATUSES.gather(column["status"]),
                "is_fraud": (column["scenario"] >= Scenario.TAKEOVER).astype(np.int8),
                "scenario": _SCENARIOS.gather(column["scenario"]),
            }
        )


def json_records(table: pl.DataFrame) -> list[bytes]:
    """Each row as a producer would send it."""
    return table.write_ndjson().encode().splitlines()


def _names(codes: type[IntEnum]) -> pl.Series:
    return pl.Series([code.name.lower() for code in codes])


_KINDS, _STATUSES, _SCENARIOS = map(_names, (Kind, Status, Scenario))


def _ids(day: pl.Series, place: np.ndarray) -> pl.Series:
    return "t" + day.cast(pl.String) + "n" + pl.Series(place).cast(pl.String)


def _reports(transactions: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Each fraud is reported after one to ten days."""
    frauds = transactions.filter(transactions["is_fraud"] == 1)
    delay = (rng.triangular(1, 3, 10, len(frauds)) * (DAY // SECOND)).astype(np.int64) * SECOND
    known = frauds["timestamp"] + pl.Series(delay).cast(pl.Duration("us"))
    return frauds["transaction_id", "customer_id"].with_columns(timestamp=known, is_fraud=True)
