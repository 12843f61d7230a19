"""Any table, for the commands that give its columns no fixed meaning."""

from pathlib import Path

import polars as pl

from cardwatch.errors import CardwatchError
from cardwatch.files.formats import open_table
from cardwatch.files.headers import name_columns
from cardwatch.files.identity import CardTokens
from cardwatch.files.sources import open_source
from cardwatch.files.spelling import Survey
from cardwatch.records.amounts import PLACEHOLDERS, read_number
from cardwatch.records.display import printable
from cardwatch.records.rejects import Refusal
from cardwatch.records.settings import DecimalMark, InputSettings
from cardwatch.records.tokens import FEWEST_DIGITS

_MAYBE_CARD = rf"\d(\D{{0,3}}\d){{{FEWEST_DIGITS - 1}}}"
_FRACTION = r"^\s*-?\d*[.,]\d+([eE][+-]?\d+)?\s*$"
_SAMPLE = 200


def read_table(path: Path, settings: InputSettings | None = None, parse: bool = True) -> pl.DataFrame:
    """Every row and column, with card numbers replaced. Without `parse`, text stays as it is written."""
    settings = settings or InputSettings.model_validate({})
    with open_source(path) as source:
        table = open_table(source)
        pieces = list(table.pieces(table.names)) if table.names else []
        for reject in (reject for piece in pieces for reject in piece.rejects):
            raise source.error(f"{table.unit} {reject.position}: {reject.detail}")
    frames = [piece.frame for piece in pieces] or [pl.DataFrame(schema=dict.fromkeys(table.names, pl.String))]
    tokens = CardTokens(settings.secret)
    columns = [
        _without_cards(cells, tokens)
        for cells in pl.concat(frames, how="vertical_relaxed")
        if not (cells.name.startswith("column_") and len(cells) and cells.null_count() == len(cells))
    ]
    names = name_columns([tokens.replace(cells.name) for cells in columns])
    frame = pl.DataFrame([cells.alias(name) for cells, name in zip(columns, names, strict=True)])
    return parse_numbers(frame, settings.decimal_mark) if parse else frame


def parse_numbers(frame: pl.DataFrame, mark: DecimalMark | None = None) -> pl.DataFrame:
    """Turn each text column in which every value is a number, however it is spelt, into numbers."""
    texts = [cells for cells in frame if cells.dtype == pl.String and _looks_numeric(cells)]
    if mark is None:
        survey = Survey(semicolons=False)
        if any(cells.str.contains(",", literal=True).any() for cells in texts):
            for cells in texts:
                survey.add_numbers(cells)
        mark = survey.decimal_mark
    return frame.with_columns([_numbers(cells, mark) for cells in texts])


def _looks_numeric(cells: pl.Series) -> bool:
    return all(_number(value, "point") is not False for value in cells.drop_nulls().head(_SAMPLE))


def _numbers(cells: pl.Series, mark: DecimalMark | None) -> pl.Series:
    if mark == "point":
        for dtype in (pl.Int64, pl.Float64):
            plain = cells.cast(dtype, strict=False)
            if plain.null_count() == cells.null_count():
                return plain.fill_nan(None) if dtype == pl.Float64 else plain
    distinct = cells.drop_nulls().unique()
    try:
        numbers = [_number(value, mark) for value in distinct]
    except Refusal as refusal:
        raise CardwatchError(f"column {printable(cells.name)}: {refusal}") from None
    if any(number is False for number in numbers):
        return cells
    return cells.replace_strict(distinct, pl.Series(numbers, dtype=pl.Float64), default=None)


def _number(value: str, mark: DecimalMark | None) -> float | bool | None:
    """False for text that is no number."""
    if value.strip().lower().lstrip("+-") in ("inf", "infinity"):
        return float(value)
    if value.strip() in PLACEHOLDERS or value.strip() == "?":
        return None
    try:
        return read_number(value, "a number", mark)
    except Refusal as refusal:
        if refusal.cause == "ambiguous":
            raise
        return False


def _without_cards(cells: pl.Series, tokens: CardTokens) -> pl.Series:
    if not (cells.dtype in (pl.String, pl.Categorical, pl.Enum) or cells.dtype.is_integer()):
        return cells
    texts = cells.cast(pl.String)
    # The long tail of a measurement is no card number, even where its digits would pass for one.
    suspects = texts.filter(texts.str.contains(_MAYBE_CARD))
    suspects = suspects.filter(~suspects.str.contains(_FRACTION) | suspects.str.contains(r"^\s*\d{12}"))
    changes = {text: safe for text in suspects.unique() if (safe := tokens.replace(text)) != text}
    return texts.replace(changes) if changes else cells
