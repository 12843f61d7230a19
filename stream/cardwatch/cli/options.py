"""The options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from cardwatch.errors import CardwatchError

Config = Annotated[Path | None, typer.Option("--config", metavar="PATH", help="A TOML file of settings.")]
Model = Annotated[
    Path | None,
    typer.Option("--model", metavar="PATH", help="Score with this saved model, and turn learning off."),
]
Map = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="FIELD=COLUMN",
        help="Read a field from this column or dotted JSON path. Repeatable.",
    ),
]
Timezone = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="The zone of times that have no offset."),
]
DateOrder = Annotated[
    str | None,
    typer.Option("--date-order", metavar="ORDER", help="day-first or month-first, for 01/02/2025."),
]
DecimalMark = Annotated[
    str | None,
    typer.Option("--decimal-mark", metavar="MARK", help="point or comma, for 1,234."),
]
MinorUnits = Annotated[bool | None, typer.Option("--minor-units", help="Amounts are in cents.")]


def parse_map(mappings: list[str] | None) -> dict[str, str] | None:
    """The `--map` flags as the `map` setting."""
    pairs = [mapping.partition("=") for mapping in mappings or ()]
    if not all(equals for _, equals, _ in pairs):
        raise CardwatchError("write --map as FIELD=COLUMN, such as --map 'customer_id=CARD NUMBER'")
    return {field.strip(): column.strip() for field, _, column in pairs} or None
