"""The learner's parts are dataclasses of plain values, arrays and tables, and are all saved alike."""

from dataclasses import fields
from typing import Any

import numpy as np

from cardwatch.engine.table import Table, copy_of, table_of
from cardwatch.storage import State


def saved(part: Any) -> State:
    """A copy of the part's fields."""
    return {field.name: _copy(getattr(part, field.name)) for field in fields(part)}


def restore(part: Any, state: State) -> None:
    """Fill a new part from what `saved` gave."""
    for name, value in state.items():
        setattr(part, name, table_of(value) if isinstance(getattr(part, name), Table) else value)


def _copy(value: Any) -> Any:
    if isinstance(value, Table):
        return copy_of(value.used)
    if isinstance(value, np.ndarray):
        return copy_of(value)
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_copy(item) for item in value]
    return value
