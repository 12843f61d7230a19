"""JSON records to columns, by the field map. A payload that can't be read costs only itself."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cardwatch.records.columns import Column
from cardwatch.records.fields import CANONICAL, MAX_DEPTH, MAX_RECORD_BYTES
from cardwatch.records.rejects import Refusal, Reject

_REGISTRY_HEADER = 5  # a zero byte, then the schema's id
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"?', re.DOTALL)
_BRACKET = re.compile(rb"[][{}]")
_NOT_FINITE = re.compile(rb":\s*-?(NaN|Infinity)")
_FAILURES = (msgspec.DecodeError, RecursionError, TypeError, ValueError)


class Chunk(NamedTuple):
    """Records that were readable, by field. A field that none of them has is left out."""

    columns: dict[str, Column]
    positions: np.ndarray
    rejects: list[Reject]


class FieldMap:
    """Where each field is in a record: at its mapped path or, failing that, under its own name."""

    def __init__(self, fields: Iterable[str], paths: Mapping[str, str]) -> None:
        self.fields = [field for field in fields if paths.get(field) != ""]
        self.paths = {
            field: paths[field]
            for field in self.fields
            if field in paths and (paths[field] != field or "." in field)
        }
        # A `kind` column that is mapped to `category` holds categories, which would be refused as kinds.
        given = {path.lower() for field, path in self.paths.items() if path.lower() != field}
        self.own = [field for field in self.fields if field not in given & {"kind", "status", "channel"}]

    def values(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that one record has."""
        found = {field: record[field] for field in self.own if field in record}
        for field, path in self.paths.items():
            root, *steps = path.split(".")
            value = record[path] if path in record else dig(record.get(root), steps)
            if value is not None:
                found[field] = value
        return found


class PayloadReader:
    def __init__(self, fields: FieldMap) -> None:
        self._fields = fields
        paths = fields.paths.values()
        self._keys = list(
            dict.fromkeys([CANONICAL, *fields.fields, *paths, *(path.split(".")[0] for path in paths)])
        )
        names = {f"field{number}": key for number, key in enumerate(self._keys)}
        record = msgspec.defstruct("Record", [(name, Any, None) for name in names], rename=names, gc=False)
        self._decode = msgspec.json.Decoder(record).decode

    def read(self, payloads: Sequence[bytes | None], offsets: Sequence[int] | np.ndarray) -> Chunk:
        positions = np.asarray(offsets, np.int64)
        records, refusals = self._records(payloads)
        rejects = [refusals[row].at(positions[row]) for row in sorted(refusals)]
        if refusals:
            records = [record for row, record in enumerate(records) if row not in refusals]
            positions = np.delete(positions, list(refusals))
        return Chunk(self._columns(records), positions, rejects)

    def _records(self, payloads: Sequence[Any]) -> tuple[list[Any], dict[int, Refusal]]:
        refusals = {}
        if None in payloads or max(map(len, payloads), default=0) > 2 * MAX_DEPTH or not _plain(payloads):
            payloads = list(payloads)
            for row, payload in enumerate(payloads):
                try:
                    payloads[row] = _unwrap(payload)
                except Refusal as refusal:
                    refusals[row], payloads[row] = refusal, b"{}"
        records: list[Any] = []
        decoded = map(self._decode, payloads)
        while len(records) < len(payloads):
            try:
                records.extend(decoded)  # keeps what it had before a failure, and goes on after it
            except _FAILURES as error:
                refusals[len(records)] = _malformed(payloads[len(records)], error)
                records.append(None)
        return records, refusals

    def _columns(self, records: list[Any]) -> dict[str, Column]:
        cells = list(chain.from_iterable(map(msgspec.structs.astuple, records)))
        by_key = {}
        for number, key in enumerate(self._keys):
            values = cells[number :: len(self._keys)]
            if values and (values[0] is not None or values.count(None) < len(values)):
                by_key[key] = values
        found = {field: by_key[field] for field in self._fields.own if field in by_key}
        for field, path in self._fields.paths.items():
            root, *steps = path.split(".")
            nested = [dig(value, steps) for value in by_key[root]] if steps and root in by_key else None
            for values in filter(None, (nested, by_key.get(path))):
                if field in found:
                    pairs = zip(values, found[field], strict=True)
                    values = [other if value is None else value for value, other in pairs]
                found[field] = values
        if marks := by_key.get(CANONICAL):
            blank = [None] * len(records)
            for field in self._fields.fields if self._fields.paths else ():
                choices = zip(marks, by_key.get(field, blank), found.get(field, blank), strict=True)
                found[field] = [own if marked else mapped for marked, own, mapped in choices]
            found[CANONICAL] = marks
        return {field: Column(values) for field, values in found.items()}


def dig(value: Any, steps: Sequence[str]) -> Any:
    for step in steps:
        if type(value) is dict or isinstance(value, Mapping):
            value = value.get(step)
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            return None
    return value


def _plain(payloads: Sequence[bytes]) -> bool:
    joined = b"".join(payloads)
    return joined.isascii() and b"\x00" not in joined


def _unwrap(payload: bytes | None) -> bytes:
    """The JSON in a payload, checked for what the decoder lets pass in fields that it skips."""
    if not payload:
        raise Refusal("empty", "the record is empty (a tombstone)")
    if payload[0] == 0:
        payload = payload[_REGISTRY_HEADER:]
    if len(payload) > 2 * MAX_DEPTH:
        if len(payload) > MAX_RECORD_BYTES:
            raise too_large()
        if payload.count(b"[") + payload.count(b"{") > MAX_DEPTH and _depth(payload) > MAX_DEPTH:
            raise Refusal("too_deep", f"the record is nested more than {MAX_DEPTH} deep")
    if payload.isascii():
        return payload
    try:
        return payload.decode("utf-8-sig").encode()
    except UnicodeDecodeError:
        raise Refusal("invalid_utf8", "the record is not valid UTF-8") from None


def too_large() -> Refusal:
    return Refusal("too_large", f"the record is larger than {MAX_RECORD_BYTES // 1024} KB")


def _depth(payload: bytes) -> int:
    brackets = _BRACKET.findall(_STRING.sub(b"", payload))
    return max(accumulate(1 if bracket in b"[{" else -1 for bracket in brackets), default=0)


def _malformed(payload: bytes, error: Exception) -> Refusal:
    if not payload:
        return Refusal("empty", "the record is empty (a tombstone)")
    if _NOT_FINITE.search(payload) or "out of range" in str(error):
        return Refusal("bad_number", "a number is NaN, infinite or out of range")
    # The decoder's messages name types and byte positions, never values.
    reason = f": {error}" if isinstance(error, msgspec.DecodeError) else ""
    return Refusal("malformed", f"the record is not a JSON object{reason}")
