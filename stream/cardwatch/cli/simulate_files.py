"""`cardwatch simulate` to files or stdout."""

import sys
from itertools import islice
from pathlib import Path

import polars as pl

from cardwatch.errors import CardwatchError
from cardwatch.files.atomic import check_writable
from cardwatch.files.writers import TABLE_SUFFIXES, write_table
from cardwatch.simulate.traffic import Simulator

MOST_CARD_DAYS = 10_000_000  # in one file, which is built in memory


def check_outputs(card_days: int, path: Path | None, profiles: Path | None, labels: Path | None) -> None:
    if path and card_days > MOST_CARD_DAYS:
        raise CardwatchError(
            f"--customers times --days may be up to {MOST_CARD_DAYS:,} for a file. "
            "For more, leave out PATH and redirect stdout, which has no limit"
        )
    named = {"PATH": path, "--profiles": profiles, "--labels": labels}
    outputs = {flag: output for flag, output in named.items() if output}
    if len({output.resolve() for output in outputs.values()}) < len(outputs):
        raise CardwatchError(f"give {' and '.join(outputs)} different files")
    for flag, output in outputs.items():
        check_writable(output, flag)
        if output.suffix and output.suffix.lower() not in TABLE_SUFFIXES:
            raise CardwatchError(f"{flag} must end in one of {', '.join(TABLE_SUFFIXES)}")


def write_traffic(simulator: Simulator, days: int, path: Path | None, labels: Path | None) -> None:
    tables, reports, count = [], [], 0
    for day in islice(simulator.days(), days):
        if path:
            tables.append(day.transactions)
        else:
            sys.stdout.write(day.transactions.write_ndjson())
        reports.append(day.labels)
        count += len(day.transactions)
    if path:
        write_table(pl.concat(tables), path)
    frauds = pl.concat(reports).sort("timestamp", maintain_order=True)
    if labels:
        write_table(frauds, labels)
    print(f"Wrote {count:,} transactions, of which {len(frauds):,} are fraud.", file=sys.stderr)
