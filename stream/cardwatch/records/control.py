"""What analysts tell the running system."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

Action = Literal["snooze", "travel", "allow", "watch"]
CUSTOMER_ACTIONS = ("snooze", "travel")


class Control(msgspec.Struct, frozen=True):
    """An instruction that holds for transactions dated before `until`.

    For a customer, `snooze` withholds every alert and `travel` excuses new places. For a merchant,
    `allow` withholds its alerts and `watch` alerts on each of its transactions. A later control with
    the same action and subject replaces the earlier one, so an `until` in the past lifts it.
    """

    action: Action
    subject: Annotated[str, Meta(min_length=1, max_length=256)]
    until: Annotated[datetime, Meta(tz=True)]
