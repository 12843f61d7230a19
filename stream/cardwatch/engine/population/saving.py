"""The learner's parts are dataclasses of plain values, arrays and tables, and are all saved alike."""

from dataclasses import fields
from typing import Any

import numpy as np

from cardwatch.engine.table import Table, joined, table_of
from cardwatch.storage import State


def saved(part: Any) -> State:
    """The part's fields, not copied."""
    return {field.name: _storable(getattr(part, field.name)) for field in fields(part)}


def restore(part: Any, state: State) -> None:
    """Fill a new part from what `saved` gave."""
    for name, value in state.items():
        setattr(part, name, table_of(value) if isinstance(getattr(part, name), Table) else value)


def _storable(value: Any) -> Any:
    if isinstance(value, Table):
        return value.used
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        # Batches that wait to be joined. A trickle leaves thousands, and each would be described anew.
        return [joined(value, value[0].dtype)]
    return value
