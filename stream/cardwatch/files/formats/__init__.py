"""One module for each file format. Each gives a `Table`."""

from collections.abc import Collection

from cardwatch.files.formats.delimited import DelimitedTable
from cardwatch.files.formats.excel import ExcelTable
from cardwatch.files.formats.json_records import JsonTable
from cardwatch.files.formats.parquet import ParquetTable
from cardwatch.files.formats.table import Table
from cardwatch.files.sources import Source


def open_table(source: Source, wanted: Collection[str] = ()) -> Table:
    """`wanted` holds column names that help to tell the header from the titles above it."""
    if source.format == "parquet":
        return ParquetTable(source)
    if source.format == "excel":
        return ExcelTable(source, wanted)
    return JsonTable(source, wanted) if source.format == "json" else DelimitedTable(source, wanted)
