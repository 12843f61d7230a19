"""Average precision of `cardwatch run` and its peers: `python -m benchmarks.detection FOLDER`.

The folder holds Parquet files with transaction_id, timestamp, customer_id, amount and, if labelled,
is_fraud, in time order. For a file without labels, the share of rows that reach each grade is shown.
"""

import argparse
import subprocess
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
from river import anomaly, preprocessing
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score
from sklearn.neighbors import NearestNeighbors

from benchmarks.files import peer_features
from cardwatch.records.alert import GRADE_DEGREES, GRADES

WEEK = timedelta(days=7)
FIRST_HANDBOOK_WEEK = datetime(2018, 8, 8, tzinfo=UTC)
FITTED_ROWS = 20_000


def last_part(rows: pl.DataFrame) -> list[np.ndarray]:
    return [np.arange(rows.height - rows.height * 6 // 10, rows.height)]


def handbook_weeks(rows: pl.DataFrame) -> list[np.ndarray]:
    """The Handbook's four test weeks. A card is left out from the day that its fraud would be known."""
    rows = rows.with_row_index().with_columns(day=pl.col("timestamp").dt.truncate("1d"))
    weeks = []
    for start in (FIRST_HANDBOOK_WEEK + number * WEEK for number in range(4)):
        frauds = rows.filter(pl.col("is_fraud") == 1, pl.col("day") >= start - 2 * WEEK)
        known = frauds.group_by("customer_id").agg(known=pl.col("day").min() + WEEK)
        week = rows.filter(pl.col("day").is_between(start, start + WEEK, "left")).join(
            known, on="customer_id", how="left"
        )
        weeks.append(week.filter((pl.col("day") <= pl.col("known")).fill_null(True))["index"].to_numpy())
    return weeks


def cardwatch(path: Path, rows: pl.DataFrame, *options: str) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        scores = Path(folder) / "scores.parquet"
        command = [sys.executable, "-m", "cardwatch", "run", path, "--scores", scores, *options]
        subprocess.run(command, check=True, capture_output=True)
        ids = rows.select(pl.col("transaction_id").cast(pl.String))
        return ids.join(pl.read_parquet(scores), on="transaction_id", how="left", maintain_order="left")[
            "degree"
        ].to_numpy()


def merchant_features(rows: pl.DataFrame) -> np.ndarray:
    """The merchant's count and share of fraud over 1, 7 and 30 days, ending a week ago."""

    def total(value: pl.Expr, days: int) -> pl.Expr:
        return value.cast(pl.Int32).rolling_sum_by("timestamp", f"{days}d").over("merchant_id")

    columns = {}
    for days in (1, 7, 30):
        count, frauds = (
            total(value, 7 + days) - total(value, 7)
            for value in (pl.col("is_fraud") >= 0, pl.col("is_fraud"))
        )
        columns |= {f"count_{days}": count, f"share_{days}": frauds / (count + 1e-9)}
    return rows.select(**columns).to_numpy()


def peers(rows: pl.DataFrame, judged: np.ndarray) -> dict[str, np.ndarray]:
    """Each peer's scores for the judged rows, with default settings. They are fitted on earlier rows."""
    table, first = peer_features(rows), int(judged.min())
    features = table.to_numpy()
    standard = (features - features[:first].mean(axis=0)) / (features[:first].std(axis=0) + 1e-9)
    fitted = standard[np.random.default_rng(0).choice(first, min(first, FITTED_ROWS), replace=False)]
    trees, streamed = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1), np.zeros(rows.height)
    start = max(first - FITTED_ROWS, 0)
    for row, record in enumerate(table[start : int(judged.max()) + 1].iter_rows(named=True), start):
        streamed[row] = trees.score_one(record)
        trees.learn_one(record)
    supervised = np.column_stack([features, merchant_features(rows)])
    known = np.flatnonzero(rows["timestamp"] < rows["timestamp"][first] - WEEK)[-300_000:]
    booster = lightgbm.LGBMClassifier(reg_lambda=1, min_child_weight=1, verbosity=-1).fit(
        supervised[known], rows["is_fraud"].to_numpy()[known]
    )
    return {
        "the amount alone": features[judged, 0],
        "river HalfSpaceTrees": streamed[judged],
        "5th neighbour": NearestNeighbors().fit(fitted).kneighbors(standard[judged])[0][:, -1],
        "IsolationForest": -IsolationForest(random_state=0).fit(fitted).score_samples(standard[judged]),
        "LightGBM, labels 7 days late": booster.booster_.predict(supervised[judged]),
    }


def report(path: Path, with_peers: bool) -> None:
    rows = pl.read_parquet(path)
    folds = handbook_weeks(rows) if path.stem == "handbook" else last_part(rows)
    judged = np.concatenate(folds)
    scores = {"Cardwatch": cardwatch(path, rows)[judged]}
    print(path.stem)
    if "is_fraud" not in rows.columns:
        for grade, degree in zip(GRADES, GRADE_DEGREES, strict=True):
            print(f"  reach {grade:26}{(scores['Cardwatch'] >= degree).mean():.3%}", flush=True)
        return
    scores["Cardwatch, labels 7 days late"] = cardwatch(path, rows, "--label-delay", "7d")[judged]
    truths = [rows["is_fraud"].to_numpy()[fold] for fold in folds]
    for name, score in (scores | (peers(rows, judged) if with_peers else {})).items():
        parts = np.split(score, np.cumsum([len(fold) for fold in folds])[:-1])
        print(f"  {name:32}{np.mean(list(map(average_precision_score, truths, parts))):.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    for path in sorted(options.folder.glob("*.parquet")):
        report(path, not options.no_peers)


if __name__ == "__main__":
    main()
