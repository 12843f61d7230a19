"""A file's accepted rows as the JSON records that a worker reads."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from cardwatch.files.identity import CardTokens, Identities
from cardwatch.files.reader import Reader, Reading
from cardwatch.files.writers import text_columns
from cardwatch.records.events import Events, Kind, Text
from cardwatch.records.fields import CANONICAL, What
from cardwatch.records.rejects import Reject
from cardwatch.records.rules import CHOICES
from cardwatch.records.settings import InputSettings
from cardwatch.records.tokens import TOKEN

_BATCH_ROWS = 20_000


@dataclass
class Payloads:
    """`keys` holds each record's customer. The first batch carries all of the file's rejects."""

    keys: list[bytes]
    values: list[bytes]
    rejects: list[Reject]
    reading: Reading


def read_payloads(path: Path, settings: InputSettings, what: What = "transactions") -> Iterator[Payloads]:
    """Records in time order, with the ids that `run` derives. There is always at least one batch.

    Without a secret, card numbers go as they are, for the worker to replace; a key then shows four digits.
    """
    reader = Reader(settings.model_copy(update={"rates": {}}))  # converting is the worker's job
    if what == "profiles":
        profiles, reading = reader.profiles(path)
        frames = profiles.iter_slices(_BATCH_ROWS)
    else:
        file = reader.events(path, what)
        events, reading = Identities().name(file.events, reader.tokens), file.reading
        order = np.argsort(events.rows["time"], kind="stable")
        frames = (
            _frame(events[order[start : start + _BATCH_ROWS]], what, settings.timezone)
            for start in range(0, len(order), _BATCH_ROWS)
        )
    reading.require_rows()
    rejects = reading.rejects
    for frame in frames if reading.accepted else ():
        yield Payloads(*_encode(frame, reader.tokens), rejects, reading)
        rejects = []
    if not reading.accepted:
        yield Payloads([], [], rejects, reading)


def _frame(events: Events, what: What, zone: str) -> pl.DataFrame:
    rows = events.rows
    times = pl.Series("timestamp", rows["time"]).cast(pl.Datetime("us", "UTC"))
    timestamps = times.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ")
    if rows["date_only"].any():
        dates = times.dt.convert_time_zone(zone).dt.to_string("%Y-%m-%d")
        timestamps = dates.zip_with(pl.Series(rows["date_only"]), timestamps)
    if what == "labels":
        verdicts = pl.Series("is_fraud", rows["kind"] == Kind.FRAUD_LABEL)
        return pl.DataFrame([*text_columns(events, "transaction_id", "customer_id"), timestamps, verdicts])
    texts = [cells.replace("", None) for cells in text_columns(events, *Text._fields)]
    numbers = [pl.Series(name, rows[name]).fill_nan(None) for name in ("amount", "latitude", "longitude")]
    choices = [_words(name, rows[name]) for name in ("kind", "status", "channel")]
    return pl.DataFrame([timestamps, *texts, *numbers, *choices])


def _words(field: str, codes: np.ndarray) -> pl.Series:
    """The default is left out."""
    words = [spellings.split()[0] if code else None for code, spellings in CHOICES[field].items()]
    return pl.Series(field, words, pl.String).gather(codes)


def _encode(frame: pl.DataFrame, tokens: CardTokens) -> tuple[list[bytes], list[bytes]]:
    used = [cells for cells in frame if cells.null_count() < len(cells)]
    buffer = io.BytesIO()
    pl.DataFrame(used).with_columns(pl.lit(True).alias(CANONICAL)).write_ndjson(buffer)
    values, keys, numbers = buffer.getvalue(), frame["customer_id"].to_list(), tokens.numbers
    if numbers:
        values = TOKEN.sub(lambda token: numbers.get(token[0], token[0]), values.decode()).encode()
        keys = [TOKEN.sub(lambda token: f"card_{numbers.get(token[0], token[0])[-4:]}", key) for key in keys]
    return [key.encode() for key in keys], values.split(b"\n")[:-1]
