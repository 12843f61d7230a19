"""What shards tell the learner."""

from dataclasses import dataclass, field, fields
from typing import Self

import numpy as np

from cardwatch import storage
from cardwatch.engine.features import FEATURES
from cardwatch.engine.model import GROUPS, TRAITS

# One of a weighted hash sample of the transactions. The stranger it is, the likelier it is taken.
SAMPLE = np.dtype(
    [
        ("key", "u8"),
        ("time", "i8"),
        ("customer", "u8"),
        ("currency", "u8"),
        ("category", "u8"),
        ("region", "u8"),
        ("chance", "f4"),  # of being taken
        ("degree", "f4"),
        ("level", "f4"),  # in its own currency; NaN unless it is an approved purchase
        ("usual_level", "f4"),
        ("spread", "f4"),
        ("baseline", "f4"),
        ("profile", "f4", (TRAITS,)),  # NaN where unknown
        ("behaviour", "f4", (TRAITS,)),
        ("entry_flags", "u4"),
        ("features", "f4", (len(FEATURES),)),
    ]
)

# A label, joined to its transaction as that was scored.
EXAMPLE = np.dtype(
    [
        ("key", "u8"),
        ("time", "i8"),
        ("label_time", "i8"),
        ("customer", "u8"),
        ("merchant", "u8"),
        ("degree", "f4"),
        ("verdict", "u4"),
        ("features", "f4", (len(FEATURES),)),
    ]
)

VISITS = np.dtype([("merchant", "u8"), ("day", "i4"), ("count", "i4")])

# Cards' amounts less their usual level, as a histogram for each peer group and one for cards in none.
MOVE_BINS, MOVE_STEP = 64, 0.1


def no_moves() -> np.ndarray:
    return np.zeros((GROUPS + 1, MOVE_BINS), np.int32)


@dataclass
class Notes:
    """What may make a card one of a group. Each note is (time, where, customer id, whether it is history)."""

    # Tiny, zero or declined amounts, by merchant key.
    probes: list[tuple[int, int, str, bool]] = field(default_factory=list)
    # Amounts well above the card's habit, by region.
    departures: list[tuple[int, str, str, bool]] = field(default_factory=list)
    # Cards newly reported, with the keys of the merchants in their windows.
    exposures: list[tuple[int, list[int], str, bool]] = field(default_factory=list)
    # Of merchants, by key.
    names: dict[int, str] = field(default_factory=dict)


@dataclass
class Observations:
    count: int = 0  # of transactions
    time: int = 0  # their median, so that a stray timestamp can't move the learner's clock
    samples: np.ndarray = field(default_factory=lambda: np.zeros(0, SAMPLE))
    examples: np.ndarray = field(default_factory=lambda: np.zeros(0, EXAMPLE))
    visits: np.ndarray = field(default_factory=lambda: np.zeros(0, VISITS))
    moves: np.ndarray = field(default_factory=no_moves)
    notes: Notes = field(default_factory=Notes)

    def state(self) -> storage.State:
        return {part.name: getattr(self, part.name) for part in fields(self)} | {"notes": vars(self.notes)}

    def to_bytes(self) -> bytes:
        return storage.pack("observations", self.state())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        state = storage.unpack("observations", data)
        state["notes"] = Notes(**state["notes"])
        return cls(**state)
