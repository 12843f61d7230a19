"""Writing results: tables, with text that stays text in a spreadsheet."""

from pathlib import Path
from typing import IO

import polars as pl

from cardwatch.files.atomic import replacing
from cardwatch.records.events import SEPARATOR, Events, Text

TABLE_SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".json")

_CSV_ROWS = 100_000
_FORMULA = r"^\s*[=+@\-＝＋＠－]|^[\t\r]"  # noqa: RUF001
_NUMBER = r"^\s*[+\-][$€£]?[\d.,]*([eE][+\-]?\d+)?\s*$"
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Write in the format of the suffix, or as JSON Lines if it names none."""
    suffix = path.suffix.lower()
    with replacing(path) as file:
        if suffix == ".parquet":
            frame.write_parquet(file, compression="snappy", statistics=False)
        elif suffix in (".csv", ".tsv"):
            write_csv(frame, file, "," if suffix == ".csv" else "\t")
        elif suffix == ".json":
            file.write(frame.write_json().encode())
        else:
            frame.write_ndjson(file)


def write_csv(frame: pl.DataFrame, stream: IO[bytes], separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers do not."""
    header = pl.DataFrame([_as_text(pl.Series(frame.columns, dtype=pl.String)).to_list()], orient="row")
    safe = pl.DataFrame([_as_text(cells) if cells.dtype == pl.String else cells for cells in frame])
    # By way of Python's stream, whose errors, unlike polars', tell a closed pipe from a full disk.
    for part in (header, *safe.iter_slices(_CSV_ROWS)):
        stream.write(part.write_csv(separator=separator, include_header=False).encode())


def _as_text(cells: pl.Series) -> pl.Series:
    if not cells.str.contains(f"{_FORMULA}|{_CONTROL}").any():
        return cells
    cells = cells.str.replace_all(_CONTROL, " ")
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    return ("'" + cells).zip_with(runs, cells).alias(cells.name)


def text_columns(events: Events, *fields: str) -> list[pl.Series]:
    """These fields of the events' `Text`."""
    text = pl.Series([events.compact().text], dtype=pl.Binary).cast(pl.String)
    cells = text.str.split(SEPARATOR).explode().head(len(events) * len(Text._fields))
    return [cells.gather_every(len(Text._fields), Text._fields.index(name)).alias(name) for name in fields]
