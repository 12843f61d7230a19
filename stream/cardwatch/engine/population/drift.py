"""Moves that many cards make together, such as Black Friday: discounted, and reported as drift."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from cardwatch.engine.model import GROUPS
from cardwatch.engine.observations import MOVE_BINS, MOVE_STEP
from cardwatch.records.events import DAY

FEWEST_MOVES = 40
SHIFT_LASTS = 2 * DAY
HABIT_SPAN = 21 * DAY
# Amounts must be this much above habit, beyond the noise, before they are discounted.
LEAST_SHIFT = 0.1
_DETECTOR_MEMORY = 500
_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass
class Drift:
    """Follows the median card, so that fraud on a minority moves nothing.

    Arrays have a row for each peer group, and a last one for everyone.
    """

    moves: np.ndarray = field(default_factory=lambda: np.zeros((GROUPS + 1, MOVE_BINS)))
    habit: np.ndarray = field(default_factory=lambda: np.zeros(GROUPS + 1))
    wander: np.ndarray = field(default_factory=lambda: np.zeros(GROUPS + 1))  # its usual distance from habit
    updates: np.ndarray = field(default_factory=lambda: np.zeros(GROUPS + 1))
    shifts: np.ndarray = field(default_factory=lambda: np.zeros(GROUPS + 1))
    excess: float = 0.0  # everyone's, over some hours
    clock: int = 0
    drifts: int = 0
    drift_time: int = 0
    # river's detector is restored by showing it these again.
    detector_inputs: list[float] = field(default_factory=list)

    def add(self, moves: np.ndarray) -> None:
        self.moves[:-1] += moves[:-1]
        self.moves[-1] += moves.sum(axis=0)

    def update(self, clock: int) -> np.ndarray:
        """How far above their habit each group's cards, and all cards, spend just now, in levels."""
        below = self.moves.cumsum(axis=1)
        counts = below[:, -1]
        if counts[-1] < FEWEST_MOVES:
            return self.shifts
        rows = np.flatnonzero(counts >= FEWEST_MOVES)
        wanted = counts[rows, None] * _QUARTILES
        bins = (below[rows, None, :] < wanted[:, :, None]).sum(axis=2)
        quartiles = bins + 1 - (below[rows[:, None], bins] - wanted) / self.moves[rows[:, None], bins]
        low, median, high = ((quartiles - MOVE_BINS / 2) * MOVE_STEP).T

        excess = np.where(self.updates[rows] > 0, median - self.habit[rows], 0)
        noise = np.maximum((high - low) / np.sqrt(counts[rows]), 1.25 * self.wander[rows])
        # A move is harder to start than to continue.
        own = np.where(excess > LEAST_SHIFT + np.where(self.shifts[rows] > 0, 1, 3) * noise, excess, 0)
        # A group too small to speak for itself follows everyone.
        self.shifts = np.full(GROUPS + 1, own[-1])
        self.shifts[rows] = np.maximum(own, np.clip(excess + 2 * noise, 0, own[-1]))

        self.updates[rows] += 1
        pull = np.maximum(1 / self.updates[rows], min((clock - self.clock) / HABIT_SPAN, 0.1))
        self.habit[rows] += pull * np.where(own > 0, 3 * noise, median - self.habit[rows])
        self.wander[rows] += pull * (np.minimum(np.abs(excess), 3 * noise) - self.wander[rows])
        self.moves[rows] = 0
        self.excess += min((clock - self.clock) / (DAY / 4), 1) * (float(excess[-1]) - self.excess)
        self.clock = clock
        self._detect(float(excess[-1] / (noise[-1] + LEAST_SHIFT / 3)))
        return self.shifts

    def is_drifting(self, clock: int) -> bool:
        return bool(self.shifts[-1] > 0 or (self.drifts and clock - self.drift_time < DAY))

    def _detect(self, deviations: float) -> None:
        detector = self._detector
        detector.update(deviations)
        self.detector_inputs.append(deviations)
        if detector.drift_detected:
            self.drifts += not self.drifts or self.clock - self.drift_time >= DAY
            self.drift_time = self.clock
        if detector.drift_detected or len(self.detector_inputs) >= _DETECTOR_MEMORY:
            self.detector_inputs = [0.0] * 10  # the inputs are centred on habit, so it need not settle anew
            del self._detector

    @cached_property
    def _detector(self) -> Any:
        from river.drift import PageHinkley  # takes a second to import, and a small file never gets here

        detector = PageHinkley(min_instances=5, delta=1.5, threshold=6)
        for deviations in self.detector_inputs:
            detector.update(deviations)
        return detector
