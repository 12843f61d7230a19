"""Parquet. A struct's fields are columns with dotted names."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import polars as pl

from cardwatch.files.formats.table import PIECE_ROWS, Piece, Table
from cardwatch.files.sources import Source

_READ_ROWS = 32 * PIECE_ROWS


class ParquetTable(Table):
    unit = "row"

    def __init__(self, source: Source) -> None:
        self._source = source
        with self._explained():
            is_file = isinstance(source.stream, io.BufferedReader)
            self._frame = pl.scan_parquet(source.stream if is_file else source.read_all())
            while nested := [
                name for name, dtype in self._frame.collect_schema().items() if dtype == pl.Struct
            ]:
                self._frame = self._frame.unnest(pl.selectors.by_name(nested), separator=".")
            self.names = self._frame.collect_schema().names()
            self._height = self._frame.select(pl.len()).collect().item()

    def pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        places = [self.names.index(name) for name in names]
        for start in range(0, self._height, _READ_ROWS):
            with self._explained():
                frame = self._frame.select(pl.nth(places)).slice(start, _READ_ROWS).collect()
            for offset in range(0, frame.height, PIECE_ROWS):
                piece = frame.slice(offset, PIECE_ROWS)
                yield Piece(piece, start + offset + 1 + np.arange(piece.height), [])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
            raise self._source.error("the Parquet data is damaged or cut short") from None
