"""`cardwatch schema`: the shipped JSON Schemas."""

from typing import Literal


def schema(record: Literal["alert", "transaction", "label", "profile", "control"]) -> None:
    """Print the JSON Schema of a record.

    \b
    Examples:
      cardwatch schema alert > alert.schema.json
    """
    from importlib.resources import files

    print(files("cardwatch").joinpath(f"schemas/{record}.schema.json").read_text("utf-8"), end="")
