"""Writing results: whole files or none, and text that stays text in a spreadsheet."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import polars as pl

from cardwatch.errors import CardwatchError
from cardwatch.records.events import SEPARATOR, Events, Text

TABLE_SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson", ".json")

_FORMULA = r"^\s*[=+@\-＝＋＠－]|^[\t\r]"  # noqa: RUF001
_NUMBER = r"^\s*[+\-][$€£]?[\d.,]*([eE][+\-]?\d+)?\s*$"
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file, readable by its owner alone, that takes the place of `path` once it is complete and on disk."""
    if path.exists() and not path.is_file():  # a pipe or a device
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()
    descriptor, name = tempfile.mkstemp(prefix=f".{path.name}.", suffix=".part", dir=path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def check_writable(path: Path, flag: str) -> None:
    """Fail before the work, not after it."""
    if path.is_dir():
        raise CardwatchError(f"{flag} needs a file's name, and {path} is a folder")
    if not path.parent.is_dir():
        raise CardwatchError(f"{flag}: the folder {path.parent} does not exist")
    if not os.access(path if path.exists() and not path.is_file() else path.parent, os.W_OK):
        raise CardwatchError(f"{flag}: no permission to write in {path.parent}")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Write in the format of the suffix, or as JSON Lines if it names none."""
    suffix = path.suffix.lower()
    with replacing(path) as file:
        if suffix == ".parquet":
            frame.write_parquet(file, compression="snappy", statistics=False)
        elif suffix in (".csv", ".tsv"):
            write_csv(frame, file, "," if suffix == ".csv" else "\t")
        elif suffix == ".json":
            frame.write_json(file)
        else:
            frame.write_ndjson(file)


def write_csv(frame: pl.DataFrame, stream: IO[bytes], separator: str = ",") -> None:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front. Numbers stay as they are."""
    header = _as_text(pl.Series(frame.columns, dtype=pl.String))
    pl.DataFrame([header.to_list()], orient="row").write_csv(
        stream, separator=separator, include_header=False
    )
    safe = pl.DataFrame([_as_text(cells) if cells.dtype == pl.String else cells for cells in frame])
    safe.write_csv(stream, separator=separator, include_header=False)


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
