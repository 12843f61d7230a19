"""CSV and its relatives.

polars reads each block in which a line is a row. The csv module reads any other block row by row, so that a
broken row costs only itself and every row keeps its line number.
"""

import csv
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from cardwatch.files.formats.table import Piece, Table, text_piece
from cardwatch.files.headers import HEADER_ROWS, find_header, name_columns
from cardwatch.files.sources import BLOCK_BYTES, Source
from cardwatch.records.fields import MAX_RECORD_BYTES
from cardwatch.records.payloads import too_large
from cardwatch.records.rejects import Refusal

SEPARATORS = ",;\t|"
MAX_COLUMNS = 10_000


class DelimitedTable(Table):
    def __init__(self, source: Source, wanted: Collection[str]) -> None:
        self._text = source.read_all(_as_utf8)
        tops = {separator: self._top(separator) for separator in SEPARATORS}
        headers = {separator: find_header([row for row, _ in top], wanted) for separator, top in tops.items()}
        self._separator = max(SEPARATORS, key=lambda key: _rank([row for row, _ in tops[key]], *headers[key]))
        self.semicolons = self._separator == ";"
        top = tops[self._separator]
        cells, self._start = top[headers[self._separator][1]] if top else ([], 0)
        if len(cells) > MAX_COLUMNS:
            raise source.error(f"more than {MAX_COLUMNS:,} columns")
        self.names = name_columns(cells) if any(cell.strip() for cell in cells) else []

    def pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        position, size = self._start, BLOCK_BYTES
        line = self._text.count(b"\n", 0, position) + 1
        while position < len(self._text):
            end = self._text.find(b"\n", position + size) + 1 or len(self._text)
            frame = self._read_block(position, end)
            if frame is not None:
                yield text_piece(frame, line + np.arange(frame.height), [], names)
                position, line, size = end, line + frame.height, min(2 * size, BLOCK_BYTES)
            elif size > BLOCK_BYTES // 8:  # narrow down the block that needs the slow way
                size //= 4
            else:
                piece, position, line = self._read_rows(position, end, line)
                yield text_piece(*piece, names)

    def _read_block(self, start: int, end: int) -> pl.DataFrame | None:
        block = self._text[start:end]
        codes = np.frombuffer(block, np.uint8)
        ends = np.flatnonzero(codes == ord("\n"))
        if np.diff(ends, prepend=0, append=len(block)).max() > MAX_RECORD_BYTES:
            return None
        if b'"' in block and (block.count(b'"') % 2 or f'{self._separator} "'.encode() in block):
            return None
        schema = dict.fromkeys(self.names, pl.String)
        try:
            frame = pl.read_csv(block, has_header=False, separator=self._separator, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        return frame if frame.height == len(ends) + (not block.endswith(b"\n")) else None

    def _read_rows(self, position: int, end: int, line: int) -> tuple[Piece, int, int]:
        """The rows that start before `end`, and the position and line after them."""
        rows, lines, rejects, width = [], [], [], len(self.names)
        while position < end:
            row, after = self._row(position, self._separator)
            if not isinstance(row, Refusal) and "".join(row[width:]).strip():
                row = Refusal(
                    "malformed", "the row has more cells than the header: quote cells that hold the separator"
                )
            if isinstance(row, Refusal):
                rejects.append(row.at(line))
            else:
                rows.append([cell or None for cell in row[:width]] + [None] * (width - len(row)))
                lines.append(line)
            position, line = after, line + self._text.count(b"\n", position, after)
        frame = pl.DataFrame(rows, dict.fromkeys(self.names, pl.String), orient="row")
        return Piece(frame, np.array(lines, np.int64), rejects), position, line

    def _row(self, start: int, separator: str) -> tuple[list[str] | Refusal, int]:
        """The row at `start`, and where the next begins."""
        first_end = end = self._text.find(b"\n", start) + 1 or len(self._text)
        if end - start > MAX_RECORD_BYTES:
            return too_large(), end
        first = self._text[start:end].decode()
        if '"' not in first:
            return first.rstrip("\n").split(separator), end

        def lines() -> Iterator[str]:
            nonlocal end
            yield first
            while end < len(self._text) and end - start < MAX_RECORD_BYTES:
                begin, end = end, self._text.find(b"\n", end) + 1 or len(self._text)
                yield self._text[begin:end].decode()

        try:
            if first.count('"') % 2 == 0:
                return next(csv.reader([first], delimiter=separator, skipinitialspace=True)), end
            return next(csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=True)), end
        except csv.Error:
            return Refusal("malformed", "a quote in the row is not closed"), first_end

    def _top(self, separator: str) -> list[tuple[list[str], int]]:
        def rows() -> Iterator[tuple[list[str], int]]:
            position = 0
            while position < len(self._text):
                row, position = self._row(position, separator)
                yield [] if isinstance(row, Refusal) else row, position

        return list(islice(rows(), HEADER_ROWS))


def _as_utf8(block: bytes) -> bytes:
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(block, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    return (text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text).encode()


def _rank(rows: Sequence[list[str]], fit: tuple[int, int], place: int) -> tuple[float, ...]:
    """How well a separator suits these rows: by the fields that it finds, then by how evenly it cuts."""
    if not rows:
        return ()
    named, width = fit
    header, body = rows[place], [row for row in rows[place:] if any(row)]
    # Decimal commas cut evenly too, but leave a row of numbers to stand as the header.
    is_header = place == 0 or not all(cell.strip("- ").isdigit() for cell in header)
    evenness = sum(len(row) == len(header) for row in body) / max(1, len(body))
    return named, is_header, width > 1, evenness, -place, width
