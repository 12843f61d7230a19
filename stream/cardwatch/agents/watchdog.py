"""Notices work that has stopped for no good reason."""

import threading


class Watchdog:
    """Each duty must pulse within the limit. Any thread may call it.

    It counts only the time that it is told of, so that a process that was suspended, or that is waiting
    for an unreachable broker, is not taken for stuck.
    """

    def __init__(self, limit_seconds: float) -> None:
        self._limit = limit_seconds
        self._quiet: dict[str, float] = {}
        self._lock = threading.Lock()

    def pulse(self, duty: str) -> None:
        """The duty has begun, or made progress."""
        with self._lock:
            self._quiet[duty] = 0

    def forget(self, duty: str) -> None:
        with self._lock:
            self._quiet.pop(duty, None)

    def excuse(self) -> None:
        """Start every count again."""
        with self._lock:
            self._quiet = dict.fromkeys(self._quiet, 0)

    def overdue(self, passed_seconds: float) -> list[str]:
        """Count this much time, and name the duties that have now been quiet for too long."""
        with self._lock:
            self._quiet = {duty: quiet + passed_seconds for duty, quiet in self._quiet.items()}
            return sorted(duty for duty, quiet in self._quiet.items() if quiet > self._limit)
