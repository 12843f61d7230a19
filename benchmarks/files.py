"""Times `cardwatch run` as a whole process: from each format beside river's HalfSpaceTrees, and its start-up.

With --large it shows instead how time and memory grow from one million rows to ten million.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from cardwatch.files.reader import Reader
from cardwatch.records.intake import Intake
from cardwatch.records.settings import InputSettings

PEER_ROWS = 60_000
FORMATS = {"Parquet": "parquet", "CSV": "csv", "JSON Lines": "jsonl"}
WRITERS = {"parquet": "sink_parquet", "csv": "sink_csv", "jsonl": "sink_ndjson"}

# A child's peak memory starts from its parent's, so a small process in between starts and measures it.
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, "-m", "cardwatch", *sys.argv[1:]], stdout=subprocess.DEVNULL, check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    gigabytes: float


def cardwatch(*arguments: str | Path, **variables: str) -> Cost:
    command = [sys.executable, "-c", MEASURE, *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, cpu_seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, cpu_seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def save(rows: pl.LazyFrame, path: Path) -> Path:
    getattr(rows, WRITERS[path.suffix[1:]])(path)
    return path


def peer_features(rows: pl.DataFrame) -> pl.DataFrame:
    """The amount, the hour, and the customer's count and mean amount over 1, 7 and 30 days."""
    features = [pl.col("amount"), pl.col("timestamp").dt.hour().alias("hour")]
    for days in (1, 7, 30):
        amount, by = pl.col("amount"), {"by": "timestamp", "window_size": f"{days}d"}
        features.append(amount.rolling_mean_by(**by).over("customer_id").alias(f"mean_{days}"))
        features.append(amount.mul(0).add(1).rolling_sum_by(**by).over("customer_id").alias(f"count_{days}"))
    return rows.select(features).with_columns(ratio=pl.col("amount") / (pl.col("mean_30") + 1))


def peer_rate(rows: pl.DataFrame) -> float:
    """river's rate on features that are already in memory: it pays for no reading or writing."""
    from river import anomaly, preprocessing

    records = peer_features(rows.head(PEER_ROWS)).to_dicts()
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1)

    def score() -> None:
        for record in records:
            model.score_one(record)
            model.learn_one(record)

    return len(records) / cpu_seconds(score)


def formats(rows: pl.DataFrame, folder: Path) -> None:
    peer = peer_rate(rows)
    print(f"{rows.height:,} rows; river's MinMaxScaler | HalfSpaceTrees scores {peer:,.0f} a second\n")
    print("run from      seconds   CPU s    rows/s  x river  x Parquet  reading, us/row")
    rates = []
    for name, suffix in FORMATS.items():
        path = save(rows.lazy(), folder / f"rows.{suffix}")
        cost = cardwatch("run", path)
        rates.append(rows.height / cost.seconds)
        reading = cpu_seconds(lambda path=path: Reader(InputSettings()).events(path)) / rows.height
        print(
            f"{name:12}{cost.seconds:9.1f}{cost.cpu_seconds:8.1f}{rates[-1]:10,.0f}"
            f"{rates[-1] / peer:9.1f}{rates[-1] / rates[0]:11.2f}{reading * 1e6:17.2f}"
        )


def intake(rows: pl.DataFrame) -> None:
    rows, door = rows.head(100_000), Intake(InputSettings())
    payloads, records = rows.write_ndjson().encode().splitlines(), rows.to_dicts()
    fetches = [payloads[start : start + 2000] for start in range(0, len(payloads), 2000)]
    fetched = cpu_seconds(
        lambda: [len(door.decode(fetch, "topic/0", range(len(fetch)))) for fetch in fetches]
    )
    single = cpu_seconds(lambda: [len(door.one(record)) for record in records])
    print(f"\nintake, us a record: {fetched / rows.height * 1e6:.2f} in fetches of 2,000", end="; ")
    print(f"{single / rows.height * 1e6:.1f} one at a time")


def start_up(small: Path, folder: Path) -> None:
    print(f"\n{'start-up':28}{'seconds':>9}{'CPU s':>8}")
    for name, cost in {
        "--help": min(cardwatch("--help") for _ in range(5)),
        "100 rows, kernels cached": min(cardwatch("run", small) for _ in range(3)),
        "100 rows, first run": cardwatch("run", small, NUMBA_CACHE_DIR=str(folder / "kernels")),
    }.items():
        print(f"{name:28}{cost.seconds:9.2f}{cost.cpu_seconds:8.2f}")


def growth(rows: pl.DataFrame, folder: Path, suffix: str) -> None:
    """The first million rows, and then ten copies of them, one after another in time and shuffled."""
    rows = rows.head(1_000_000)
    span = rows["timestamp"].max() - rows["timestamp"].min()
    rows = rows[np.random.default_rng(1).permutation(rows.height)]
    copies = [
        rows.lazy().with_columns(pl.col("timestamp") + span * copy, pl.col("transaction_id") + f"-{copy}")
        for copy in range(10)
    ]
    print(f"{'rows':>12}{'seconds':>9}{'CPU s':>8}{'peak GB':>9}")
    for count in (1, 10):
        path = save(pl.concat(copies[:count]), folder / f"large.{suffix}")
        cost = cardwatch("run", path, "--scores", folder / "scores.parquet")
        print(f"{rows.height * count:12,}{cost.seconds:9.1f}{cost.cpu_seconds:8.1f}{cost.gigabytes:9.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds handbook.parquet")
    parser.add_argument(
        "--large", nargs="?", const="csv", choices=WRITERS, help="ten million rows, in this format"
    )
    arguments = parser.parse_args()
    rows = pl.read_parquet(arguments.data / "handbook.parquet")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = save(rows.head(100).lazy(), folder / "small.csv")
        # Compile the kernels, or load them, before anything is timed.
        cardwatch("run", save(rows.head(50_000).lazy(), folder / "warm.csv"))
        Reader(InputSettings()).events(small)
        if arguments.large:
            growth(rows, folder, arguments.large)
        else:
            formats(rows, folder)
            intake(rows)
            start_up(small, folder)


if __name__ == "__main__":
    main()
