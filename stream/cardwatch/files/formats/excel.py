"""Excel and OpenDocument workbooks. The table is on the sheet with the best header."""

import io
import zipfile
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from cardwatch.files.formats.table import Piece, Table, text_piece
from cardwatch.files.headers import HEADER_ROWS, find_header, name_columns
from cardwatch.files.sources import MAX_HELD_BYTES, Source

_MIDNIGHT = " 00:00:00"
_ROUNDED = r"^(\d)(\d{14})0+$"  # a spreadsheet's numbers keep 15 digits


class ExcelTable(Table):
    unit = "row"

    def __init__(self, source: Source, wanted: Collection[str]) -> None:
        import fastexcel

        data = source.read_all()
        try:
            if data.startswith(b"PK") and _unpacked_size(data) > MAX_HELD_BYTES:
                raise source.error("the workbook is too large once unpacked; export it as CSV")
            self._book = fastexcel.read_excel(data)
            sheets = [self._cells(sheet) for sheet in self._book.sheet_names]
            headers = [find_header(cells.head(HEADER_ROWS).rows(), wanted) for cells in sheets]
            self._sheet = max(range(len(sheets)), key=lambda sheet: headers[sheet][0])
        except (fastexcel.FastExcelError, zipfile.BadZipFile, NotImplementedError, ValueError):
            raise source.error(
                "not a readable workbook: it is damaged, needs a password, or is another kind of archive"
            ) from None
        self._top = headers[self._sheet][1] + 1
        cells = sheets[self._sheet]
        self.names = name_columns(cells.row(self._top - 1)) if cells.height else []
        self._body = cells.slice(self._top).rename(dict(zip(cells.columns, self.names, strict=False)))

    def pieces(self, names: Sequence[str]) -> Iterator[Piece]:
        if self._body.height:
            body = self._body.with_columns(self._restored(self._body[name]) for name in names)
            yield text_piece(body, self._top + 1 + np.arange(body.height), [], names)

    def _cells(self, sheet: str) -> pl.DataFrame:
        return self._load(sheet, skip_rows=0, dtypes="string").to_polars()

    def _load(self, sheet: str | int, **options: Any) -> Any:
        return self._book.load_sheet(sheet, header_row=None, **options)

    def _restored(self, cells: pl.Series) -> pl.Series:
        """Put back what text hides: that dates have no time, and that long numbers were rounded."""
        moments = cells.filter(cells.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
        if len(moments) and moments.str.ends_with(_MIDNIGHT).all():
            return cells.str.strip_suffix(_MIDNIGHT)
        long_numbers = cells.filter(cells.str.contains(r"^\d{16,}$"))
        if len(long_numbers) and long_numbers.str.contains(_ROUNDED).all():
            columns = self._load(self._sheet, skip_rows=self._top).available_columns()
            if columns[self.names.index(cells.name)].dtype != "string":
                scientific = cells.str.replace(_ROUNDED, "${1}.${2}E+") + (cells.str.len_bytes() - 1).cast(
                    pl.String
                )
                return scientific.zip_with(cells.str.contains(_ROUNDED), cells)
        return cells


def _unpacked_size(data: bytes) -> int:
    return sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
