"""Simulated traffic as it would arrive: labels when they become known, and nothing from the future."""

import time
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple, Self

import polars as pl

from cardwatch import storage
from cardwatch.errors import CardwatchError
from cardwatch.records.events import SECOND
from cardwatch.simulate.traffic import Simulator, Traffic

_KIND = "place in simulated traffic"


def arrivals(
    simulator: Simulator,
    most: int,
    skip: int = 0,
    clock: Callable[[], float] = time.time,
    sleep: Callable[[float], None] = time.sleep,
) -> Iterator[Traffic]:
    """Up to `most` transactions at a time after the first `skip`, with the labels dated up to their last."""
    unknown = None
    for rows, reports in simulator.days():
        unknown = reports if unknown is None else pl.concat([unknown, reports])
        seconds = rows["timestamp"].dt.epoch().to_numpy() / SECOND
        start = 0
        while start < len(rows):
            if not skip and (wait := seconds[start] - clock()) > 0:
                sleep(wait)
                continue
            end = start + skip if skip else min(start + most, seconds.searchsorted(clock(), "right"))
            batch = rows[start:end]
            known = unknown["timestamp"] <= batch["timestamp"][-1]
            labels, unknown = unknown.filter(known).sort("timestamp"), unknown.filter(~known)
            start += len(batch)
            if skip:
                skip -= len(batch)
            else:
                yield Traffic(batch, labels)


class Place(NamedTuple):
    """Which traffic is being sent, and how many of its transactions have gone."""

    customers: int
    seed: int
    start: date
    sent: int = 0

    def resumed_from(self, path: Path) -> Self:
        if not path.exists():
            return self
        saved = storage.unpack(_KIND, path.read_bytes())
        if (saved["customers"], saved["seed"]) != (self.customers, self.seed):
            raise CardwatchError(
                f"{path} is for --customers {saved['customers']} --seed {saved['seed']}: "
                "use those, or delete it to start afresh"
            )
        return self._replace(start=date.fromisoformat(saved["start"]), sent=saved["sent"])

    def save(self, path: Path) -> None:
        partial = path.with_name(f"{path.name}.partial")
        partial.write_bytes(storage.pack(_KIND, self._asdict()))
        partial.replace(path)
