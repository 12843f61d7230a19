"""Keeps a new deployment's first backlog from outrunning the learner."""

import math

# Transactions may run this far ahead of those that the shards' model has learned from.
HEAD_START, GROWTH = 500, 1.5
GROWN_UP = 100_000
PATIENCE_SECONDS = 5


class Pacer:
    """Unpaced, a whole backlog would be scored with the starting model, and give several times the alerts.

    Pacing ends for good when the learner has seen enough, or is silent.
    """

    def __init__(self, active: bool) -> None:
        self.active = active
        self.learned = 0  # as the newest model said
        self._routed = 0
        self._held_since: float | None = None

    @property
    def holding(self) -> bool:
        """Whether intake is waiting for the learner."""
        return self.active and self._held_since is not None

    def allowance(self, now: float) -> float:
        """How many more transactions may go now. Ask only when some are waiting."""
        allowed = int(HEAD_START + GROWTH * self.learned) - self._routed
        self._held_since = None if allowed > 0 else self._held_since or now
        if self.learned >= GROWN_UP or now - (self._held_since or now) > PATIENCE_SECONDS:
            self.active = False
        return max(allowed, 0) if self.active else math.inf

    def count(self, transactions: int) -> None:
        self._routed += transactions
