"""Runs one method on one table, for `cardwatch outliers`."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from cardwatch.cli.kafka_options import notify
from cardwatch.cli.outliers_columns import choose_columns, read_labels
from cardwatch.cli.outliers_method import LEARNS_FROM, Method
from cardwatch.errors import CardwatchError
from cardwatch.files.tables import parse_numbers, read_table
from cardwatch.files.writers import write_csv
from cardwatch.outliers.base import NORMAL, OUTLIER
from cardwatch.outliers.db import count_outliers
from cardwatch.outliers.preparer import Preparer
from cardwatch.records.display import printable
from cardwatch.records.settings import InputSettings


def run_method(
    path: Path,
    settings: InputSettings,
    method: Method,
    preparer: Preparer,
    columns: list[str],
    label: str | None,
    plot: Path | None,
) -> None:
    table = read_table(path, settings, parse=False)
    table = table.with_columns(_as_json(column) for column in table if column.dtype.is_nested())
    if len(table) < 2:
        raise CardwatchError(f"{path} needs at least two rows under its header")
    label, labels = read_labels(table, label, LEARNS_FROM.get(method.name)) if label else (None, None)
    mixed = method.name == "categorical"
    features = choose_columns(parse_numbers(table, settings.decimal_mark), columns, label, any_type=mixed)
    try:
        rows = _rounded(features, preparer.digits) if mixed else _prepared(features, preparer)
        if method.grid:
            counts = [(f"{p:.12g}", f"{d:.12g}", count) for p, d, count in count_outliers(rows, *method.grid)]
            write_csv(pl.DataFrame(counts, ["p", "d", "outliers"], orient="row"), sys.stdout.buffer)
            return
        method.estimator.fit(rows, labels)
    except ValueError as error:
        raise CardwatchError(f"{method.name}: {error}") from None

    summary = list(_summary(method, features.columns, labels))
    if plot:
        from cardwatch.files.reports.outliers import write_plot

        write_plot(plot, method.name, method.estimator, features, summary)
    write_csv(_joined(table, _results(method, features.columns)), sys.stdout.buffer)
    for line in summary:
        notify(printable(line))


def _as_json(column: pl.Series) -> pl.Series:
    """CSV has no lists."""
    return pl.Series(column.name, [json.dumps(cell, default=str) for cell in column.to_list()])


def _rounded(features: pl.DataFrame, digits: int | None) -> pl.DataFrame:
    if digits is None:
        return features
    numbers = (column for column in features if column.dtype.is_numeric())
    return features.with_columns(
        pl.Series(column.name, column.cast(pl.Float64).to_numpy().round(digits)) for column in numbers
    )


def _prepared(features: pl.DataFrame, preparer: Preparer) -> np.ndarray:
    values = features.cast(pl.Float64).to_numpy()
    if gaps := int(np.isnan(values).sum()):
        notify(f"Missing values, each taken from the most similar row: {gaps:,}.")
    return preparer.fit_transform(values)


def _results(method: Method, columns: list[str]) -> pl.DataFrame:
    model = method.estimator
    results: dict[str, Any] = {"score": model.scores_, "outlier": model.outliers_}
    if hasattr(model, "levels_"):
        results["level"] = pl.Series(model.levels_).replace(0, None)
    if hasattr(model, "culprits_"):
        results["because"] = [
            " + ".join(columns[at] for at in culprits) if flagged else None
            for culprits, flagged in zip(model.culprits_, model.outliers_, strict=True)
        ]
    return pl.DataFrame(results, strict=False)


def _joined(table: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    for name in results.columns:
        free = name
        while free in table:
            free = f"input_{free}"
        if free != name:
            table = table.rename({name: free})
            notify(f"The table's own column {name} is written as {free}.")
    return table.hstack(results)


def _summary(method: Method, columns: list[str], labels: np.ndarray | None) -> Iterator[str]:
    model = method.estimator
    flags = model.outliers_
    rule = (
        f"p={model.p_}, d={model.d_:.6g}" if hasattr(model, "p_") else f"score above {model.threshold_:.4g}"
    )
    yield f"Outliers: {flags.sum():,} of {len(flags):,} rows ({rule})."
    if hasattr(model, "features_"):
        chosen = ", ".join(columns[at] for at in model.features_)
        yield f"Features that set the labelled outliers apart: {chosen}."
    else:
        yield f"Columns: {', '.join(columns)}."
    if hasattr(model, "distances_"):
        yield f"Distances computed: {model.distances_:,}."
    for kind, name in ((OUTLIER, "outlier"), (NORMAL, "normal")):
        if labels is not None and kind in labels:
            known = flags[labels == kind]
            yield f"Labelled {name}: {len(known):,}, of which flagged: {known.sum():,}."
