"""Where a run's results go: alerts to a stream, and the rest to files."""

import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import msgspec
import numpy as np
import polars as pl

from cardwatch.engine.features import SCORERS
from cardwatch.engine.sheet import Scored
from cardwatch.errors import CardwatchError
from cardwatch.files.atomic import check_writable
from cardwatch.files.reader import Reading
from cardwatch.files.writers import TABLE_SUFFIXES, text_columns, write_table
from cardwatch.records.alert import GRADE_DEGREES, GRADES, Alert

_GRADE_NAMES = pl.Series("grade", [None, *GRADES], pl.String)
_SCORE_SCHEMA = {"transaction_id": pl.String, "degree": pl.Float64, "grade": pl.String}
_REJECT_SCHEMA = {"source": pl.String, "line": pl.Int64, "cause": pl.String, "detail": pl.String}


@dataclass(frozen=True)
class Outputs:
    scores: Path | None = None
    rejects: Path | None = None
    report: Path | None = None
    save_model: Path | None = None

    def check(self, inputs: Sequence[Path]) -> None:
        """Refuse now what would fail, or destroy a file, after the work is done."""
        taken = {path.resolve() for path in inputs}
        for name, path in vars(self).items():
            if path:
                flag = f"--{name.replace('_', '-')}"
                check_writable(path, flag)
                if path.resolve() in taken and (path.is_file() or not path.exists()):
                    raise CardwatchError(f"{flag} would overwrite {path}, which this run also uses")
                taken.add(path.resolve())
        if self.scores and self.scores.suffix.lower() not in TABLE_SUFFIXES:
            raise CardwatchError(
                f"--scores takes its format from the suffix: use one of {', '.join(TABLE_SUFFIXES)}"
            )


class AlertLines:
    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._encoder = msgspec.json.Encoder()

    def write(self, alerts: Sequence[Alert]) -> None:
        unwritten = memoryview(self._encoder.encode_lines(alerts))
        while unwritten:  # an unbuffered stream may take a part
            unwritten = unwritten[self._stream.write(unwritten) :]
        self._stream.flush()

    def secure(self) -> None:
        """If the alerts go to a file, wait until they are on disk."""
        try:
            descriptor = self._stream.fileno()
        except OSError:  # a stream in memory
            return
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.fsync(descriptor)


class ScoreTable:
    def __init__(self) -> None:
        self._frames = [pl.DataFrame(schema=_SCORE_SCHEMA | dict.fromkeys(SCORERS, pl.Float32))]

    def add(self, scored: Scored) -> None:
        grades = _GRADE_NAMES.gather(np.searchsorted(GRADE_DEGREES, scored.degree, side="right"))
        scores = [
            pl.Series(name, values) for name, values in zip(SCORERS, scored.scores.T.copy(), strict=True)
        ]
        degree = pl.Series("degree", scored.degree)
        (ids,) = text_columns(scored.events, "transaction_id")
        ids = ids + ""  # a copy, which does not keep the batch's other text in memory
        self._frames.append(pl.DataFrame([ids, degree, grades, *scores]))

    def write(self, path: Path) -> None:
        write_table(pl.concat(self._frames), path)


def write_rejects(readings: Sequence[Reading], path: Path) -> None:
    rows = [
        (reading.name, reject.position, reject.cause, reject.detail)
        for reading in readings
        for reject in reading.rejects
    ]
    write_table(pl.DataFrame(rows, _REJECT_SCHEMA, orient="row"), path)
