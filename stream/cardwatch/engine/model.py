"""The model: all that a shard knows of the population."""

from dataclasses import dataclass, field, fields
from typing import NamedTuple, Self

import numpy as np

from cardwatch import storage
from cardwatch.engine.cards import TRAITS
from cardwatch.engine.table import Table, table_of

BUCKETS = 64
TREE_DEPTH = 5
# Groups by profile come first, then groups by behaviour.
GROUPS_OF_A_KIND = 8
GROUPS = 2 * GROUPS_OF_A_KIND
# Scores are calibrated on this grid.
LOWEST_SCORE, SCORE_STEP, SCORE_POINTS = -20.0, 0.02, 2000
SCORE_GRID = LOWEST_SCORE + SCORE_STEP * np.arange(SCORE_POINTS)

# The amounts of one currency, or of one category in it.
HISTOGRAM = np.dtype([("key", "u8"), ("share", "f8"), ("edges", "f8", (BUCKETS + 1,))])

PEER_GROUP = np.dtype(
    [
        ("centre", "f4", (TRAITS,)),
        ("cards", "f4"),  # 0 until the group is usable
        ("level", "f4"),
        ("between", "f4"),  # variance of its cards' usual levels
        ("spread", "f4"),  # of one card's amounts above its usual level
        ("shift", "f4"),  # how far above their habit its cards spend just now
    ]
)

MERCHANT_RISK = np.dtype(
    [
        ("key", "u8"),
        ("run_start", "i8"),
        ("last_genuine", "i8"),
        ("run", "f4"),  # reports since the last genuine day that the amount doesn't explain
        ("reports", "f4"),
        ("expected", "f4"),
        ("risk", "f4"),
    ]
)

# A complete binary tree, in breadth-first order from position 1.
TREE = np.dtype(
    [
        ("threshold", "f4", (1 << TREE_DEPTH,)),
        ("leaf", "f4", (1 << TREE_DEPTH,)),
        ("feature", "u1", (1 << TREE_DEPTH,)),
    ]
)

NORMS = np.dtype(
    [
        ("currency", "u8"),  # the commonest
        ("sample_rate", "f8"),
        ("suspect_score", "f8"),  # the fused score that about one transaction in 100 reaches
        ("shift", "f8"),
        ("shift_until", "i8"),  # a model that is kept must not keep Black Friday
        ("new_merchant", "f8"),  # the share of purchases at a merchant new to the card
        ("rare_merchant", "f8"),
        ("new_category", "f8"),
        ("day_count", "f8"),  # how many purchases of the same card precede one within a day
        ("week_count", "f8"),
        ("quick", "f8"),  # the share that come soon after another
        ("doubts_labels", "i8"),  # so much is reported as fraud that the labels can't be right
    ]
)


def starting_norms() -> np.ndarray:
    return np.array([(0, 1.0, 2.0, 0.0, 0, 0.4, 0.5, 0.2, 0.3, 1.0, 0.03, False)], NORMS)


def starting_degrees() -> np.ndarray:
    """The fused score is built to be about a degree already."""
    return np.logaddexp(0, 4 * SCORE_GRID) / 4


class Arrays(NamedTuple):
    """The model as kernels take it."""

    norms: np.ndarray
    histograms: Table
    peers: np.ndarray
    merchants: Table
    trees: np.ndarray
    degrees: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    version: int = 0
    time: int = 0
    norms: np.ndarray = field(default_factory=starting_norms)
    histograms: np.ndarray = field(default_factory=lambda: np.zeros(0, HISTOGRAM))
    peers: np.ndarray = field(default_factory=lambda: np.zeros(GROUPS, PEER_GROUP))
    merchants: np.ndarray = field(default_factory=lambda: np.zeros(0, MERCHANT_RISK))
    trees: np.ndarray = field(default_factory=lambda: np.zeros(0, TREE))  # none: rank by the fused score
    degrees: np.ndarray = field(default_factory=starting_degrees)  # at each point of `SCORE_GRID`

    def arrays(self) -> Arrays:
        histograms, merchants = table_of(self.histograms), table_of(self.merchants)
        return Arrays(self.norms, histograms, self.peers, merchants, self.trees, self.degrees)

    def state(self) -> storage.State:
        return {part.name: getattr(self, part.name) for part in fields(self)}

    def to_bytes(self) -> bytes:
        return storage.pack("model", self.state())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(**storage.unpack("model", data))
