"""Average precision through Kafka, with four shards and two workers, beside that of `cardwatch run`."""

import argparse
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import polars as pl
from sklearn.metrics import average_precision_score

from benchmarks.cluster import cluster_on, full_speed_broker, payloads
from cardwatch.agents.follower import read_topic

LABEL_DELAY = timedelta(days=7)
SLICE_ROWS = 500
SCORES = {"transaction_id": pl.String, "degree": pl.Float64}


def average_precision(rows, scores):
    """On the last 60% of the rows."""
    scores = scores.select(pl.col("transaction_id").cast(pl.String), "degree")
    judged = rows.tail(len(rows) * 6 // 10).join(scores, on="transaction_id", validate="1:1")
    assert len(scores) == len(rows)
    return average_precision_score(judged["is_fraud"], judged["degree"])


def from_file(path, folder, labelled):
    options = ["--scores", folder / "scores.parquet", *(["--label-delay", "7d"] if labelled else [])]
    subprocess.run(
        [sys.executable, "-m", "cardwatch", "run", path, *options], capture_output=True, check=True
    )
    return pl.read_parquet(folder / "scores.parquet")


def through_kafka(cluster, rows, labelled, rate):
    """Each fraud is reported a week later, as the stream reaches that time."""
    reports = rows.filter((pl.col("is_fraud") == 1) & labelled).select(
        "transaction_id", "customer_id", pl.col("timestamp") + LABEL_DELAY, is_fraud=True
    )
    cluster.start(2)
    with cluster.publisher(rate=rate) as transactions, cluster.publisher("labels") as labels:
        for part in rows.iter_slices(SLICE_ROWS):
            transactions.send(*payloads(part))
            due = reports["timestamp"].search_sorted(part["timestamp"][-1])
            labels.send(*payloads(reports.head(due)))
            reports = reports.slice(due)
    cluster.drain()
    fetches = read_topic(cluster.settings, cluster.settings.scores_topic, follow=False, notify=print)
    return pl.read_ndjson(b"\n".join(value for values in fetches for value in values), schema=SCORES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the labelled Parquet files")
    parser.add_argument("names", nargs="*", default=["sparkov"])
    parser.add_argument("--rate", type=int, default=12_000)
    parser.add_argument("--labels", action="store_true", help="report frauds seven days late")
    arguments = parser.parse_args()
    print(f"{'':24}{'file':>7}{'Kafka':>7}{'gap':>8}   at {arguments.rate:,} a second")
    with full_speed_broker() as broker:
        for name in arguments.names:
            path = arguments.folder / f"{name}.parquet"
            rows = pl.read_parquet(path).with_columns(pl.col("transaction_id").cast(pl.String))
            with cluster_on(broker, shards=4, scores_topic=f"{name}.scores") as cluster:
                in_file = average_precision(rows, from_file(path, cluster.folder, arguments.labels))
                live = average_precision(rows, through_kafka(cluster, rows, arguments.labels, arguments.rate))
            print(f"{name:24}{in_file:7.3f}{live:7.3f}{live - in_file:+8.3f}", flush=True)


if __name__ == "__main__":
    main()
