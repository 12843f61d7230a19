"""Generates the JSON Schemas in stream/cardwatch/schemas/ from the records' types and the intake's rules."""

import json
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

import msgspec
from msgspec import Meta

from cardwatch.records.alert import Alert
from cardwatch.records.control import Control
from cardwatch.records.fields import FIELDS, MAX_TEXT, REQUIRED, What
from cardwatch.records.rules import BOUNDS, CHOICES

FOLDER = Path(__file__).parents[1] / "stream/cardwatch/schemas"
DIALECT = "https://json-schema.org/draft/2020-12/schema"

_TIME = Annotated[
    Annotated[datetime, Meta(tz=True)] | float,
    Meta(description="RFC 3339, or seconds or milliseconds since the epoch. From 1990 to 2069."),
]
_DESCRIPTIONS: dict[What, str] = {
    "transactions": "A card transaction. The amount is in major units.",
    "labels": "A verdict on a transaction. The timestamp is when it became known.",
    "profiles": "A customer's attributes. A later profile replaces an earlier one.",
}


def schemas() -> dict[str, str]:
    """The text of each file, by its name."""
    alert = _schema(Alert)
    alert["required"] = list(get_type_hints(Alert))  # even those with defaults are always written
    found = {"alert": alert, "control": _schema(Control)}
    for what, description in _DESCRIPTIONS.items():
        note = "Other fields are ignored. The intake also accepts other spellings."
        found[what.removesuffix("s")] = _schema(_input_type(what)) | {"description": f"{description} {note}"}
    return {f"{name}.schema.json": json.dumps(schema, indent=2) + "\n" for name, schema in found.items()}


def _schema(record: type) -> dict[str, Any]:
    parts = msgspec.json.schema(record)["$defs"]
    return {"$schema": DIALECT, **parts.pop(record.__name__), **({"$defs": parts} if parts else {})}


def _input_type(what: What) -> type:
    fields = [
        (field, _field_type(field)) if field in REQUIRED[what] else (field, _field_type(field) | None, None)
        for field in FIELDS[what]
    ]
    return msgspec.defstruct(what.removesuffix("s").title(), fields, kw_only=True)


def _field_type(field: str) -> Any:
    if field == "timestamp":
        return _TIME
    if field == "is_fraud":
        return bool | Literal[0, 1]
    if field in BOUNDS:
        return Annotated[float, Meta(ge=BOUNDS[field][0], le=BOUNDS[field][1])]
    if field in CHOICES:
        return Literal[tuple(spellings.split()[0] for spellings in CHOICES[field].values())]
    shortest = 1 if field in ("customer_id", "transaction_id") else None
    text = Annotated[str, Meta(min_length=shortest, max_length=MAX_TEXT)]
    return text | int if field.endswith("_id") else text


if __name__ == "__main__":
    for file_name, text in schemas().items():
        (FOLDER / file_name).write_text(text, encoding="utf-8")
