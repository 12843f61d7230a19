"""JSON Lines, and JSON documents that hold a list of records. Each record is read as a Kafka record is."""

import codecs
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import msgspec
import numpy as np
import polars as pl

from cardwatch.files.formats.table import Piece, Table
from cardwatch.files.headers import match_columns, plain
from cardwatch.files.sources import BLOCK_BYTES, Source
from cardwatch.records.fields import CANONICAL, MAX_RECORD_BYTES
from cardwatch.records.payloads import Chunk, FieldMap, PayloadReader

_BATCH_BYTES = BLOCK_BYTES // 4  # small enough for a batch's objects to stay in the processor's cache
_BATCH_RECORDS = 8192
_NAMING_DEPTH = 8
# A list, or an object that is the only line or does not end with its first line.
_MAYBE_DOCUMENT = re.compile(rb"\s*+(\[\s*+[]{]|\{[^\n]*+(\s*+\Z|(?<!\})(?<!\}\r)))")
_SURELY_DOCUMENT = re.compile(rb"\s*+(\{[ \r]*+\n|\[[^\n]*+(\s*+\Z|(?<!\])(?<!\]\r)))")
_LIST_OF_RECORDS = re.compile(rb"\[\s*\{")
_BRACE = re.compile(rb'(?:[^{}"]++|"(?:[^"\\\n]++|\\.)*+"?)*+([{}]|\Z)')


class JsonTable(Table):
    def __init__(self, source: Source, wanted: Collection[str]) -> None:
        self._stream = source.stream
        head = self._stream.read(_BATCH_BYTES)
        self._start = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
        self._records: list[bytes] | None = None
        if _MAYBE_DOCUMENT.match(head, self._start):
            data = source.read_all()[self._start :]
            self._records = _split_document(data, set(map(plain, wanted)))
            self.unit = "line" if self._records is None else "record"
        payloads, _ = next(self._batches(), ([], None))
        self.names = list(dict.fromkeys(name for payload in payloads[:1000] for name in _flatten(payload)))

    def find_columns(
        self, fields: FieldMap, required: Sequence[str], expected: Sequence[str]
    ) -> dict[str, list[str]]:
        """The first records show how keys are spelt. Later ones may have optional fields that they lack."""
        lists = tuple(f"{name}." for name in self.names)
        names = self.names + [path for path in fields.paths.values() if path.startswith(lists)]
        found = match_columns(names, fields, required if names else ())
        spelt = {field: keys for field, keys in found.items() if keys != [field]}
        return {field: [fields.paths.get(field, field)] for field in (*fields.own, *fields.paths)} | spelt

    def chunks(self, columns: Mapping[str, Sequence[str]]) -> Iterator[Chunk]:
        reader = PayloadReader(FieldMap(columns, {field: names[0] for field, names in columns.items()}))
        for payloads, lines in self._batches():
            yield reader.read(payloads, lines)

    def pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        for columns, lines, rejects in self.chunks({name: [name] for name in names}):
            cells = {name: columns[name].values if name in columns else [None] * len(lines) for name in names}
            yield Piece(
                pl.DataFrame([_series(name, values) for name, values in cells.items()]), lines, rejects
            )

    def _batches(self) -> Iterator[tuple[list[bytes], np.ndarray]]:
        if self._records is not None:
            for start in range(0, len(self._records), _BATCH_RECORDS):
                records = self._records[start : start + _BATCH_RECORDS]
                yield records, start + 1 + np.arange(len(records))
            return
        self._stream.seek(self._start)
        line = 1
        while block := self._stream.read(_BATCH_BYTES):
            block += (rest := self._stream.readline(MAX_RECORD_BYTES + 1))
            while rest and not rest.endswith(b"\n"):  # the line is too long to be accepted
                rest = self._stream.readline(BLOCK_BYTES)
            payloads = block.removesuffix(b"\n").split(b"\n") if b"\n" in block else block.splitlines()
            lines = line + np.arange(len(payloads))
            line += len(payloads)
            if not all(map(bytes.strip, payloads)):
                filled = [bool(payload.strip()) for payload in payloads]
                payloads, lines = list(compress(payloads, filled)), lines[filled]
            yield payloads, lines


def _split_document(data: bytes, wanted: set[str]) -> list[bytes] | None:
    """The records in a list, in a list inside one object, or one after another. None if it is JSON Lines."""
    try:
        found = msgspec.json.decode(data, type=list[msgspec.Raw] | dict[str, msgspec.Raw])
    except (ValueError, RecursionError, msgspec.DecodeError):
        return _outermost_objects(data) if _SURELY_DOCUMENT.match(data) else None
    if isinstance(found, list):
        return list(map(bytes, found))
    lists = [bytes(value) for value in found.values() if _LIST_OF_RECORDS.match(value)]
    if lists and len(wanted.intersection(map(plain, found))) < 2:
        return _split_document(max(lists, key=len), wanted)
    return [data]


def _outermost_objects(data: bytes) -> list[bytes]:
    """Cut by braces alone, so that a record that is not valid JSON spares the others."""
    records, depth, start = [], 0, 0
    for brace in _BRACE.finditer(data):
        if brace[1] == b"{":
            start, depth = start if depth else brace.start(1), depth + 1
        elif depth:
            depth -= 1
            if not depth or not brace[1]:
                records.append(data[start : brace.end()])
                depth = 0
    return records


def _flatten(payload: bytes) -> list[str]:
    try:
        record = msgspec.json.decode(payload) if len(payload) <= MAX_RECORD_BYTES else None
    except (ValueError, RecursionError, msgspec.DecodeError):
        return []
    return _paths(record, "") if isinstance(record, dict) else []


def _paths(record: dict[str, Any], prefix: str) -> list[str]:
    paths = []
    for key, value in record.items():
        nested = isinstance(value, dict) and value and prefix.count(".") < _NAMING_DEPTH
        paths += _paths(value, f"{prefix}{key}.") if nested else [prefix + key] * (key != CANONICAL)
    return paths


def _series(name: str, values: list[Any]) -> pl.Series:
    """Numbers if all are, else text."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {float} or (kinds == {int, float}):
        return pl.Series(name, values, pl.Float64, strict=False)
    texts = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    return pl.Series(name, texts, pl.String)
