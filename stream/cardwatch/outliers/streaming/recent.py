"""The latest records of a stream, as an array."""

import math
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import Field

WindowSize = Annotated[int, Field(ge=2, le=4096)]
Record = Mapping[Hashable, Any]


class Recent:
    """A ring of records: one row per feature, one column per slot, and NaN where a record lacks a feature.

    Features may come and go. One that no record in the ring has is forgotten.
    """

    def __init__(self, size: int) -> None:
        self.names: list[Hashable] = []
        self.values = np.empty((0, size))
        self.learned = 0
        self._whole_from = 0  # the count at which the last record with a gap will have left

    def __len__(self) -> int:
        return min(self.learned, self.values.shape[1])

    def append(self, x: Record) -> None:
        numbers, size = numbers_of(x), self.values.shape[1]
        row = [numbers.pop(name, math.nan) for name in self.names]
        if (numbers and self.learned) or math.isnan(sum(row)):
            self._whole_from = self.learned + size + 1
        self.values[:, self.learned % size] = row
        if numbers:
            self._add_features(numbers)
        self.learned += 1

    def beside(self, x: Record) -> tuple[np.ndarray, np.ndarray]:
        """A record and the ring's records, in the features they share. Gaps take the feature's mean."""
        numbers = numbers_of(x)
        row = [numbers.get(name, math.nan) for name in self.names]
        query, values = np.array(row), self.values[:, : len(self)]
        if self.learned >= self._whole_from and not math.isnan(sum(row)):
            return query, values
        shared = ~np.isnan(query) & ~np.isnan(values).all(axis=1)
        values = values[shared]
        return query[shared], np.where(np.isnan(values), np.nanmean(values, axis=1, keepdims=True), values)

    def _add_features(self, numbers: dict[Hashable, float]) -> None:
        size = self.values.shape[1]
        added = np.full((len(numbers), size), np.nan)
        added[:, self.learned % size] = list(numbers.values())
        names, values = [*self.names, *numbers], np.vstack([self.values, added])
        # Sorted, so that the order of a record's keys can't change the rounding of a sum.
        kept = sorted(np.flatnonzero(~np.isnan(values).all(axis=1)), key=lambda row: repr(names[row]))
        self.names, self.values = [names[row] for row in kept], values[kept]


def numbers_of(x: Record) -> dict[Hashable, float]:
    """The record without its missing values, which are None or NaN."""
    numbers = {}
    for name, value in x.items():
        if type(value) is not float and not isinstance(value, Real | np.bool_):
            if value is None:
                continue
            raise ValueError(f"feature {name!r} is not a number; encode it, or score it with Rarity")
        if abs(float(value)) < 1e15:
            numbers[name] = float(value)
        elif value == value:
            raise ValueError(f"feature {name!r} is too large to measure; scale it, or take its logarithm")
    return numbers
