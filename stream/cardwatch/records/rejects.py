"""Why a record was not accepted."""

from typing import Literal, get_args

import msgspec

from cardwatch.errors import CardwatchError

Cause = Literal[
    "empty",
    "too_large",
    "too_deep",
    "invalid_utf8",
    "malformed",
    "missing_field",
    "bad_timestamp",
    "bad_number",
    "bad_text",
    "unknown_value",
    "ambiguous",
    "mangled_id",
    "subtotal",
]
CAUSES: tuple[Cause, ...] = get_args(Cause)


class Reject(msgspec.Struct, frozen=True, gc=False):
    """A refused record. `position` is its offset or line. `detail` never quotes the record."""

    cause: Cause
    detail: str
    position: int


class Refusal(CardwatchError):
    """A value or record that breaks a rule."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause

    def at(self, position: int) -> Reject:
        return Reject(self.cause, str(self), int(position))


def missing(field: str) -> Refusal:
    return Refusal("missing_field", f"{field} is missing or empty")
