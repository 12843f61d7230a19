"""The picture behind `cardwatch outliers --plot`."""

import re
from pathlib import Path

import numpy as np
import polars as pl
from markupsafe import Markup

from cardwatch.files.reports.axes import Axis, short
from cardwatch.files.reports.charts import Series, scatter
from cardwatch.files.reports.page import write_page
from cardwatch.outliers.base import Detector, sample_rows
from cardwatch.outliers.preparer import Preparer
from cardwatch.records.display import UNPRINTABLE

_MOST_DOTS, _MOST_ROWS, _MOST_COLUMNS = 3000, 20, 10
_SIZE = (540, 400)


def write_plot(path: Path, method: str, model: Detector, features: pl.DataFrame, summary: list[str]) -> None:
    if hasattr(model, "features_"):
        features = features[:, model.features_.tolist()]
    ranked = np.argsort(-model.scores_, kind="stable")
    flagged = ranked[model.outliers_[ranked]][:_MOST_DOTS]
    others = sample_rows(np.flatnonzero(~model.outliers_), _MOST_DOTS, seed=0)

    def chart(x: np.ndarray, y: np.ndarray, across: str, up: str) -> Markup:
        tips = [f"row {row + 1}: score {short(model.scores_[row])}" for row in flagged]
        series = [
            Series("other rows", x[others], y[others], "faint", radius=2.2),
            Series("outliers", x[flagged], y[flagged], "high", tips, radius=3.5),
        ]
        return scatter(series, Axis(across), Axis(up), _SIZE)

    scores = chart(np.arange(1, len(ranked) + 1), model.scores_, "row", "score")
    plane = _plane(features, model.scores_)
    rows = chart(*plane) if plane else None
    if path.suffix.lower() == ".svg":
        drawing = re.sub(r"^.*?<svg[^>]*>|</svg></figure>$", "", str(rows or scores), flags=re.DOTALL)
        drawing = UNPRINTABLE.sub(" ", drawing)  # XML has no place for control codes
        write_page(path, "outliers.svg", method=method, size=_SIZE, drawing=Markup(drawing))
        return
    top = ranked[:_MOST_ROWS]
    cells = features[top, :_MOST_COLUMNS]
    write_page(
        path,
        "outliers.html",
        method=method,
        summary=summary,
        rows=rows,
        scores=scores,
        sampled=len(flagged) + len(others) < len(ranked),
        columns=cells.columns,
        top=zip(top + 1, model.scores_[top], model.outliers_[top], cells.rows(), strict=True),
    )


def _plane(features: pl.DataFrame, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, str, str] | None:
    """Two columns as they are, one against the score, or more along their principal axes."""
    numbers = features.select(column.cast(pl.Float64) for column in features if column.dtype.is_numeric())
    if not numbers.width:
        return None
    values = Preparer("none" if numbers.width <= 2 else "zscore").fit_transform(numbers.to_numpy())
    if numbers.width == 1:
        return values[:, 0], scores, numbers.columns[0], "score"
    if numbers.width == 2:
        return values[:, 0], values[:, 1], numbers.columns[0], numbers.columns[1]
    axes = np.linalg.eigh(np.cov(values.T))[1]
    return (
        values @ axes[:, -1],
        values @ axes[:, -2],
        "first principal component",
        "second principal component",
    )
