"""Finding a table's header row, and each field's column in it."""

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from shlex import quote

from cardwatch.errors import CardwatchError
from cardwatch.records.display import printable
from cardwatch.records.payloads import FieldMap

HEADER_ROWS = 50  # how far down the header may stand
JOIN = "+"  # between a date's column and its time's

_LISTED = 60
_HINTS = {
    "timestamp": "date|time",
    "customer_id": "card|cust|account|acct|client|user|cc.?num|pan",
    "amount": "amount|amt|value|total|sum|price",
    "is_fraud": "fraud|label|class",
}


def plain(name: str) -> str:
    """A name without its case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def find_header(rows: Sequence[Sequence[str | None]], wanted: Collection[str]) -> tuple[tuple[int, int], int]:
    """How well the best row fits as a header, and its place. Title rows name fewer fields, in fewer cells."""
    filled = [[cell for cell in row if cell and cell.strip()] for row in rows]
    widths = [len(cells) for cells in filled]
    used = [width for width in widths if width] or [0]
    usual = max(set(used), key=lambda width: (used.count(width), width))
    names = set(map(plain, wanted)) - {""}
    fits = [
        # A header may leave one cell blank, above an index.
        (
            len(names.intersection(map(plain, cells))),
            usual if len(cells) >= max(usual - 1, min(usual, 2)) else 0,
        )
        for cells in filled
    ] or [(0, 0)]
    return max(fits), fits.index(max(fits))


def name_columns(cells: Sequence[str | None]) -> list[str]:
    """A distinct name for each header cell. A repeated name gets an asterisk and its number."""
    names: dict[str, None] = {}
    for number, cell in enumerate(cells, 1):
        name = (cell or "").strip() or f"column_{number}"
        is_pattern = name == "*" or (name[0], name[-1]) == ("^", "$")  # to polars
        names[f"{name} *{number}" if name in names or is_pattern else name] = None
    return list(names)


def wanted_names(fields: FieldMap) -> list[str]:
    return [*fields.own, *fields.paths.values()]


def match_columns(names: Sequence[str], fields: FieldMap, needed: Collection[str]) -> dict[str, list[str]]:
    """The column of each field that has one. A timestamp may have two."""
    columns = {}
    for field in fields.fields:
        path = fields.paths.get(field)
        options = [[path], path.split(JOIN) if field == "timestamp" else [path]] if path else []
        for option in options + ([[field]] if field in fields.own else []):
            found = [_find(name, names) for name in option]
            if all(found):
                columns[field] = found
                break
    absent = [field for field in needed if field not in columns]
    if absent:
        raise CardwatchError(_explain_absent(absent, names, fields.paths))
    return columns


def _find(name: str, names: Sequence[str]) -> str:
    exact = [other for other in names if other.partition(" *")[0] == name.strip()]
    alike = exact or [other for other in names if plain(name) and plain(other) == plain(name)]
    if len(alike) > 1:
        raise CardwatchError(f"{len(alike)} columns are named {printable(name)!r}: rename all but one")
    return alike[0] if alike else ""


def _explain_absent(absent: Sequence[str], names: Sequence[str], paths: Mapping[str, str]) -> str:
    names = [printable(name)[:60] for name in names[:_LISTED]] + ["..."] * (len(names) > _LISTED)
    flags = []
    for field in absent:
        hinted = [name for name in names if re.search(_HINTS.get(field, field), name, re.I)]
        guesses = get_close_matches(paths.get(field, field), names, 1, 0.75) or hinted or ["COLUMN"]
        flags.append(f"--map {quote(f'{field}={guesses[0]}')}")
    described = [
        f"{field} (mapped to {printable(paths[field])!r})" if field in paths else field for field in absent
    ]
    return (
        f"no column for {', '.join(described)}. The columns found are: {', '.join(names) or 'none'}. "
        f"Name the right one with {' '.join(flags)}"
    )
