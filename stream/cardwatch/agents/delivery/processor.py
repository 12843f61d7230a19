"""What an `Owner` drives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cardwatch.agents.delivery.entries import Entry
from cardwatch.agents.delivery.transport import Record
from cardwatch.storage import State


@dataclass
class Outbox:
    """What the next transaction will publish, and what to do once it has."""

    records: list[Record] = field(default_factory=list)
    urgent: bool = False
    on_commit: list[Callable[[], None]] = field(default_factory=list)


class Processor(Protocol):
    """A shard or the learner. Its state depends on its log's entries alone."""

    quick_bytes: int  # fewer bytes of log than this take less time to apply than to hand to a thread

    def apply(self, entries: Sequence[Entry], outbox: Outbox | None) -> None:
        """There is no outbox in a replay."""

    def attend(self, outbox: Outbox) -> None:
        """Publish whatever has become due by the clock. Called often, and never in a replay."""

    def seal(self, outbox: Outbox) -> None:
        """Add whatever was gathered to go once in each transaction."""

    def state(self) -> State:
        """It may share the processor's memory, and so holds only until the next `apply`."""

    def show(self) -> None:
        """Set its gauges."""
