"""Notices work that has stopped for no good reason."""

import threading


class Watchdog:
    """Each duty must pulse within the limit. Any thread may call it.

    It counts only the time that it is told of, so that a process that was suspended, or that is waiting
    for an unreachable broker, is not taken for stuck. Nor is one that is waiting for the other workers.
    """

    def __init__(self, limit_seconds: float) -> None:
        self._limit = limit_seconds
        self._quiet: dict[str, float] = {}
        self._awaited: dict[str, float] = {}  # each with its extra seconds
        self._lock = threading.Lock()

    def pulse(self, duty: str) -> None:
        """The duty has begun, or made progress."""
        with self._lock:
            self._quiet[duty] = 0

    def wait_on(self, duty: str, extra_seconds: float) -> None:
        """The duty has begun, and may take this much longer. The others stand still until it is forgotten."""
        with self._lock:
            self._quiet[duty], self._awaited[duty] = 0, extra_seconds

    def forget(self, duty: str) -> None:
        with self._lock:
            self._quiet.pop(duty, None)
            self._awaited.pop(duty, None)

    def excuse(self) -> None:
        """Start every count again."""
        with self._lock:
            self._quiet = dict.fromkeys(self._quiet, 0)

    def overdue(self, passed_seconds: float) -> list[str]:
        """Count this much time, and name the duties that have now been quiet for too long."""
        with self._lock:
            counted = self._awaited or dict.fromkeys(self._quiet, 0)
            for duty in counted:
                self._quiet[duty] += passed_seconds
            return sorted(duty for duty, extra in counted.items() if self._quiet[duty] > self._limit + extra)
