"""Transactions, labels and profiles from a file in any format. Every command reads through here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl

from cardwatch.errors import CardwatchError
from cardwatch.files.buffer import EventBuffer
from cardwatch.files.formats import Table, open_table
from cardwatch.files.headers import wanted_names
from cardwatch.files.identity import UNNAMED, CardTokens
from cardwatch.files.sources import Source, open_source
from cardwatch.files.spelling import Survey
from cardwatch.records.batches import Batch
from cardwatch.records.columns import Column
from cardwatch.records.events import Events
from cardwatch.records.fields import FIELDS, REQUIRED, What
from cardwatch.records.intake import in_order
from cardwatch.records.payloads import Chunk, FieldMap
from cardwatch.records.rejects import Refusal, Reject
from cardwatch.records.rules import BOUNDS, NO_LABEL, Rules
from cardwatch.records.settings import InputSettings

PROFILE_SCHEMA = {name: pl.Float64 if name in BOUNDS else pl.String for name in FIELDS["profiles"]}

_Gatherer = TypeVar("_Gatherer", "_EventGatherer", "_ProfileGatherer")
_TOTALS = [
    spell(word) + end
    for word in ("Total", "Totals", "Subtotal", "Sub-total", "Sub total", "Grand total")
    for spell in (str, str.lower, str.upper, str.title)
    for end in ("", ":")
]


@dataclass
class Reading:
    """What became of a file's rows. `unit` says what a reject's position counts."""

    name: str
    unit: str
    accepted: int = 0
    rejects: list[Reject] = field(default_factory=list)
    unreadable_labels: int = 0

    def describe(self, reject: Reject) -> str:
        return f"{self.name}, {self.unit} {reject.position}: {reject.detail}"

    def require_rows(self) -> None:
        """One bad record never fails a command. A file of nothing else does."""
        if len(self.rejects) > 1 and not self.accepted:
            first = self.describe(self.rejects[0])
            raise CardwatchError(f"all {len(self.rejects):,} rows were rejected. {first}")


@dataclass
class EventFile:
    """Events in the file's order. `verdicts` holds the label kinds from its `is_fraud` column, if any."""

    events: Events
    verdicts: np.ndarray | None
    reading: Reading


class Reader:
    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self.tokens = CardTokens(settings.secret)

    def events(self, path: Path, what: What = "transactions") -> EventFile:
        """Transactions without an id are left `UNNAMED`, for `Identities` to name."""
        gatherer, reading = self._read(path, what, partial(_EventGatherer, what))
        events, verdicts = gatherer.buffer.finish()
        return EventFile(events, verdicts, reading)

    def profiles(self, path: Path) -> tuple[pl.DataFrame, Reading]:
        """One row for each customer: the last in the file."""
        gatherer, reading = self._read(path, "profiles", _ProfileGatherer)
        frame = pl.concat([pl.DataFrame(schema=PROFILE_SCHEMA), *gatherer.frames], how="diagonal")
        return frame.unique("customer_id", keep="last", maintain_order=True), reading

    def _read(self, path: Path, what: What, start: Callable[[], _Gatherer]) -> tuple[_Gatherer, Reading]:
        """At the first ambiguous value, survey its whole column and start again."""
        with open_source(path) as source:
            table, columns = self._open(source, what)
            settings, surveyed = self._settings, False
            while True:
                gatherer, reading = start(), Reading(source.name, table.unit)
                rules = Rules(settings, None, self.tokens.replace)
                for chunk in table.chunks(columns) if columns else ():
                    batch = Batch(rules, chunk.columns, chunk.positions)
                    _refuse_totals(batch, chunk)
                    rejects = gatherer.add(batch, chunk, rules, reading)
                    reading.rejects += in_order(chunk.rejects + rejects)
                    reading.accepted += int(batch.accepted.sum())
                    if not surveyed and any(reject.cause == "ambiguous" for reject in rejects):
                        settings, surveyed = self._survey(table, columns), True
                        break
                else:
                    _refuse_if_ambiguous(reading)
                    return gatherer, reading

    def _open(self, source: Source, what: What) -> tuple[Table, dict[str, list[str]]]:
        names, expected = FIELDS[what], []
        if what == "transactions":
            # One map serves all files, so only transactions must have all that it names.
            expected = [name for name in names if self._settings.map.get(name)]
            names = (*names, "is_fraud")
        fields = FieldMap(names, self._settings.map)
        table = open_table(source, wanted_names(fields))
        try:
            return table, table.find_columns(fields, REQUIRED[what], expected)
        except CardwatchError as error:
            raise source.error(str(error)) from None

    def _survey(self, table: Table, columns: dict[str, list[str]]) -> InputSettings:
        survey = Survey(table.semicolons)
        survey.add_chunks(table.chunks(columns))
        settled = {
            name: getattr(self._settings, name) or getattr(survey, name)
            for name in ("date_order", "decimal_mark")
        }
        return self._settings.model_copy(update=settled)


class _EventGatherer:
    def __init__(self, what: What) -> None:
        self._what = what
        self.buffer = EventBuffer()

    def add(self, batch: Batch, chunk: Chunk, rules: Rules, reading: Reading) -> list[Reject]:
        events, _, rejects = batch.read(self._what, lambda lines: [UNNAMED] * len(lines))
        verdicts = None
        if self._what == "transactions" and len(events) and "is_fraud" in chunk.columns:
            verdicts, unreadable = _verdicts(chunk.columns["is_fraud"], rules, batch.accepted)
            reading.unreadable_labels += unreadable
        self.buffer.add(events, verdicts)
        return rejects


class _ProfileGatherer:
    def __init__(self) -> None:
        self.frames: list[pl.DataFrame] = []

    def add(self, batch: Batch, chunk: Chunk, rules: Rules, reading: Reading) -> list[Reject]:
        arrays, _, rejects = batch.read_profiles()
        if "customer_id" in arrays:
            columns = [
                pl.Series(name, array, nan_to_null=True)
                if name in BOUNDS
                else pl.Series(name, array.tolist(), pl.String).replace("", None)
                for name, array in arrays.items()
            ]
            self.frames.append(pl.DataFrame(columns))
        return rejects


def _verdicts(column: Column, rules: Rules, accepted: np.ndarray) -> tuple[np.ndarray, int]:
    """An unreadable label is left out. It does not cost its transaction."""
    values, places = column.distinct()
    kinds, unreadable = np.full(len(values), NO_LABEL, np.uint8), np.zeros(len(values), bool)
    for place, value in enumerate(values):
        try:
            kinds[place] = rules.read["is_fraud"](value)
        except Refusal:
            unreadable[place] = True
    places = places[accepted]
    return kinds[places], int(unreadable[places].sum())


def _refuse_totals(batch: Batch, chunk: Chunk) -> None:
    """Most subtotal rows fail for want of a date or customer. This finds those that have both."""
    cells = getattr(chunk.columns.get("customer_id"), "values", None)
    if isinstance(cells, pl.Series) and cells.dtype == pl.String:
        totals = cells.is_in(_TOTALS).arg_true().to_numpy()
        batch.refuse(totals, Refusal("subtotal", "the row is a total, not a customer's"))


def _refuse_if_ambiguous(reading: Reading) -> None:
    """A stray ambiguous value is one bad row. A column of them needs a setting."""
    doubts = [reject for reject in reading.rejects if reject.cause == "ambiguous"]
    if len(doubts) > max(1, reading.accepted // 100):
        raise CardwatchError(reading.describe(doubts[0]))


def read_profiles(path: Path, settings: InputSettings) -> tuple[pl.DataFrame, Reading]:
    """A file's profiles, in `Profile`'s columns."""
    frame, reading = Reader(settings).profiles(path)
    reading.require_rows()
    return frame, reading
