"""Which of a table's columns a method sees, and what its labels say."""

import re

import numpy as np
import polars as pl

from cardwatch.cli.kafka_options import notify
from cardwatch.cli.outliers_method import unknown
from cardwatch.errors import CardwatchError
from cardwatch.outliers.base import NORMAL, OUTLIER, UNLABELLED
from cardwatch.records.display import printable

_IDENTIFIER = re.compile(r"(?i:(^|[_ .-])id$|^(index|row|unnamed: \d+)$)|[a-z](Id|ID)$")
_YES, _NO = ("1", "1.0", "true", "yes", "y", "t", "x"), ("0", "0.0", "false", "no", "n", "f")
_WORDS = (
    dict.fromkeys(("outlier", "anomaly", "anomalous", "abnormal", "fraud", "bad"), OUTLIER)
    | dict.fromkeys(("normal", "inlier", "genuine", "legit", "legitimate", "good", "ok"), NORMAL)
    | dict.fromkeys(("", "-1", "-1.0", "?", "na", "n/a", "nan", "null", "none", "unknown"), UNLABELLED)
    | dict.fromkeys(("unlabelled", "unlabeled"), UNLABELLED)
)
_SAYS_NORMAL = re.compile(r"(?<![a-z])(normal|genuine|inlier)", re.IGNORECASE)


def choose_columns(table: pl.DataFrame, asked: list[str], label: str | None, any_type: bool) -> pl.DataFrame:
    names = [
        name for text in asked for name in ([text] if text in table else map(str.strip, text.split(",")))
    ]
    for name in names:
        if name not in table:
            raise unknown("column", name, table.columns)
        if name == label:
            raise CardwatchError(f"column {name!r} holds the labels, so it can't be in --columns too")
        if not (any_type or table[name].dtype.is_numeric() or table[name].dtype == pl.Boolean):
            raise CardwatchError(
                f"column {name!r} is not all numbers{_first_text(table[name])}; "
                "--method categorical takes text"
            )
    chosen = table.select(table[name] for name in dict.fromkeys(names or _measures(table, label, any_type)))
    for column in chosen:
        if column.dtype.is_float() and (wild := column.fill_nan(None).abs() > 1e50).any():
            raise CardwatchError(
                f"column {column.name!r} is infinite or too large in row {wild.arg_true()[0] + 1}; "
                "empty the cell, or give it a number"
            )
    return chosen


def _measures(table: pl.DataFrame, label: str | None, any_type: bool) -> list[str]:
    header = _as_floats(pl.Series(table.columns))
    if not header.has_nulls() and header.to_list() != list(range(table.width)):
        raise CardwatchError(
            "the first line is all numbers: add a header line, or if it is one, choose with --columns"
        )
    used, left_out = [], []
    for column in table:
        if column.name == label:
            continue
        is_category = any_type and column.dtype == pl.String
        usable = column.count() > 0 and (is_category or not _IDENTIFIER.search(column.name))
        if usable and (any_type or column.dtype.is_numeric()):
            used.append(column.name)
            continue
        # Leaving out a column of numbers for one slip would quietly change every score.
        if usable and column.dtype == pl.String and _as_floats(column).count() >= 0.9 * column.count():
            raise CardwatchError(
                f"column {column.name!r} is nearly all numbers{_first_text(column)}; "
                "mend it, or choose others with --columns"
            )
        left_out.append(column.name)
    if not used:
        raise CardwatchError(
            "no column holds measurements: choose with --columns, or use --method categorical"
        )
    if left_out:
        notify(f"Left out as ids, text or empty: {printable(', '.join(left_out))}.")
    return used


def _as_floats(column: pl.Series) -> pl.Series:
    return column.cast(pl.String).str.strip_chars().cast(pl.Float64, strict=False)


def _first_text(column: pl.Series) -> str:
    rows = (_as_floats(column).is_null() & (column.cast(pl.String).str.strip_chars() != "")).arg_true()
    return f" (row {rows[0] + 1} has {str(column[rows[0]])[:40]!r})" if len(rows) else ""


def read_labels(table: pl.DataFrame, label: str, wanted: int | None) -> tuple[str, np.ndarray]:
    """The column that `--label` names, and its labels. `wanted` is the class that the method learns from."""
    name, equals, mark = (label, "", "") if label in table else label.partition("=")
    if name not in table:
        raise unknown("column", name, table.columns)
    cells = table[name].cast(pl.String).fill_null("").str.strip_chars().str.to_lowercase()
    marked = OUTLIER if wanted is None else wanted
    if equals:
        return name, np.where((cells == mark.strip().lower()).to_numpy(), marked, UNLABELLED)
    yes = NORMAL if _SAYS_NORMAL.search(name) else OUTLIER
    if not cells.is_in([*_NO, *(word for word, meaning in _WORDS.items() if meaning != UNLABELLED)]).any():
        yes = marked  # ticks and blanks alone can only mark what the method asks for
    meanings = _WORDS | dict.fromkeys(_YES, yes) | dict.fromkeys(_NO, UNLABELLED if yes == NORMAL else NORMAL)
    labels = cells.replace_strict(meanings, default=None, return_dtype=pl.Int8)
    if labels.has_nulls():
        row = labels.is_null().arg_true()[0]
        raise CardwatchError(
            f"label {cells[row][:40]!r} in row {row + 1} is not 1, 0, outlier, normal or empty. "
            f"To say which value marks the labelled rows, write --label '{name}=VALUE'"
        )
    return name, labels.to_numpy()
