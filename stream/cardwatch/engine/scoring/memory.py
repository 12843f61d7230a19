"""A shard's arrays, as the scoring kernel takes them."""

from typing import NamedTuple

import numpy as np

from cardwatch.engine import cards
from cardwatch.engine.model import TRAITS
from cardwatch.engine.scoring.outbox import Outbox
from cardwatch.engine.table import Table
from cardwatch.outliers.kernels.window import Window, empty_window


class Work(NamedTuple):
    """Scratch space. `marks` is one record, so that the compiler knows its arrays' lengths."""

    marks: np.ndarray
    window: Window
    blank: np.ndarray  # a card with no history


def scratch(slots: int, k: int) -> Work:
    marks = [
        # These mark slots of the window with 0 or 1.
        ("known", "f4", (slots,)),  # purchases that stand for the card's habits
        ("baseline", "f4", (slots,)),  # those of them in this currency
        ("spent", "f4", (slots,)),  # all purchases in this currency
        ("attempts", "f4", (slots,)),
        ("profile", "f4", (TRAITS,)),
        ("behaviour", "f4", (TRAITS,)),
    ]
    return Work(np.zeros(1, marks), empty_window(slots, 3, k), np.zeros(1, cards.card_dtype(slots)))


class Memory(NamedTuple):
    """All that the loop reads and changes."""

    cards: Table
    profiles: Table
    controls: Table
    ledger: Table
    outbox: Outbox
    times: np.ndarray  # of the latest transactions
    counted: np.ndarray  # one number: transactions ever
    work: Work
    expiry: int
    alert_degree: float
    learning: bool
