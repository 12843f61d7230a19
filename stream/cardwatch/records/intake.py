"""The way in for Kafka records and the Python API: mapping, validation and card tokens."""

import math
import struct
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import count
from typing import Any, Literal, get_args

import numpy as np

from cardwatch.records.batches import Batch, Decoded, has_place
from cardwatch.records.control import Action, Control
from cardwatch.records.events import EVENT, SEPARATOR, Events
from cardwatch.records.fields import FIELDS, REQUIRED
from cardwatch.records.payloads import Chunk, FieldMap, PayloadReader
from cardwatch.records.profile import Profile
from cardwatch.records.rejects import Refusal, Reject, missing
from cardwatch.records.rules import Rules
from cardwatch.records.settings import InputSettings
from cardwatch.records.times import EPOCH

__all__ = ["Decoded", "Intake", "Reject"]

EventStream = Literal["transactions", "labels"]
Payloads = Sequence[bytes | None]

# `EVENT`, without the keys and the text's place, which `Events.build` fills in.
_ROW = struct.Struct("=qdd64xff2xBBB?2x")


class Intake:
    """Without a `secret` in the settings, card tokens use a random key that is not kept."""

    def __init__(self, settings: InputSettings) -> None:
        self.rules = Rules(settings)
        self._maps = {what: FieldMap(fields, settings.map) for what, fields in FIELDS.items()}
        self._readers = {what: PayloadReader(fields) for what, fields in self._maps.items()}
        self._controls = PayloadReader(FieldMap(Control.__struct_fields__, {}))
        self._numbers = count(1)

    def decode(
        self, payloads: Payloads, source: str, offsets: Sequence[int], what: EventStream = "transactions"
    ) -> Decoded:
        """Read JSON records. A transaction with no id is named `source/offset`."""
        chunk = self._readers[what].read(payloads, offsets)
        batch = Batch(self.rules, chunk.columns, chunk.positions)
        events, positions, rejects = batch.read(
            what, lambda at: [f"{source}/{offset}" for offset in at.tolist()]
        )
        return Decoded(events, positions, in_order(chunk.rejects + rejects))

    def decode_profiles(
        self, payloads: Payloads, source: str, offsets: Sequence[int]
    ) -> tuple[list[Profile], np.ndarray, list[Reject]]:
        return _each_record(self._readers["profiles"].read(payloads, offsets), self._profile)

    def decode_controls(
        self, payloads: Payloads, source: str, offsets: Sequence[int]
    ) -> tuple[list[Control], np.ndarray, list[Reject]]:
        return _each_record(self._controls.read(payloads, offsets), self._control)

    def one(self, record: Mapping[str, Any], what: EventStream = "transactions") -> Events:
        """Read one record, or raise a `Refusal`."""
        values, read = self._maps[what].values(record), self.rules.read
        for field in REQUIRED[what]:
            values.setdefault(field, None)
        get = {field: read[field](value) for field, value in values.items()}.get
        time, date_only = get("timestamp")  # type: ignore[misc]
        name, code, amount, rate = get("transaction_id"), "", 0.0, 1.0
        if what == "labels":
            if not (name and get("is_fraud")):
                raise missing("is_fraud" if name else "transaction_id")
        else:
            code, rate, divisor = get("currency") or self.rules.currency(None)
            amount = get("amount", 0.0) / divisor
        latitude, longitude = get("latitude", math.nan), get("longitude", math.nan)
        if not has_place(latitude, longitude):
            latitude = longitude = math.nan
        choices = get("is_fraud") or get("kind", 0), get("status", 0), get("channel", 0)
        row = _ROW.pack(time, amount, amount * rate, latitude, longitude, *choices, date_only)
        text = (
            name or f"t{time:x}/{next(self._numbers)}",
            get("customer_id", ""),
            get("merchant_id", ""),
            get("category", ""),
            get("country", ""),
            code,
            get("original_id", ""),
            "",
        )
        return Events.build(np.frombuffer(bytearray(row), EVENT), SEPARATOR.join(text).encode())

    def one_profile(self, record: Mapping[str, Any]) -> Profile:
        return self._profile(self._maps["profiles"].values(record))

    def _profile(self, values: Mapping[str, Any]) -> Profile:
        read = self.rules.read
        cells = (read[field](values.get(field)) for field in FIELDS["profiles"])
        return Profile(*(None if cell == "" or cell != cell else cell for cell in cells))  # type: ignore[arg-type]

    def _control(self, values: Mapping[str, Any]) -> Control:
        if values.get("action") not in get_args(Action):
            raise Refusal("unknown_value", f"action must be one of {', '.join(get_args(Action))}")
        try:
            until, _ = self.rules.read["timestamp"](values.get("until"))
        except Refusal as refusal:
            raise Refusal(refusal.cause, str(refusal).replace("timestamp", "until")) from None
        subject = self.rules.read["subject"](values.get("subject"))
        return Control(values["action"], subject, EPOCH + timedelta(microseconds=until))


def in_order(rejects: list[Reject]) -> list[Reject]:
    return sorted(rejects, key=lambda reject: reject.position)


def _each_record(chunk: Chunk, build: Any) -> tuple[list[Any], np.ndarray, list[Reject]]:
    records, positions, rejects = [], [], list(chunk.rejects)
    for row, position in enumerate(chunk.positions.tolist()):
        try:
            records.append(build({field: column.values[row] for field, column in chunk.columns.items()}))
            positions.append(position)
        except Refusal as refusal:
            rejects.append(refusal.at(position))
    return records, np.array(positions, np.int64), in_order(rejects)
