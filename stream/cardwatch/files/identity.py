"""Which transaction a file's row is: ids for rows that have none, and what has been counted before."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from cardwatch.records.events import Events, key_of
from cardwatch.records.tokens import Secret, new_secret, replace_card_numbers, token_of
from cardwatch.storage import State

UNNAMED = "\x01" * 16  # holds the place of a derived id; no accepted text has control codes

# Derived ids and state folders depend on these lists, so they never change.
_CONTENT: tuple[str, ...] = ("time", "amount", "merchant", "category", "country", "original")
_CONTENT += ("latitude", "longitude", "kind", "status", "channel")
_OCCURRENCE = ("customer", "id", "time", "amount", "kind", "status")
_LETTERS = np.frombuffer(b"bcdfghjkmnpqrstv", np.uint8)  # no digits, so that no id looks like a card number


class CardTokens:
    """Tokenises with the secret or, if there is none, with a random key that lasts for one command."""

    def __init__(self, secret: Secret | None) -> None:
        self._secret = secret or new_secret()
        self._is_random = secret is None
        self.numbers: dict[str, str] = {}  # by token, under a random key only

    def replace(self, text: str) -> str:
        return replace_card_numbers(text, self._token)

    def stable_keys(self, keys: np.ndarray) -> np.ndarray:
        """The keys, with those of random tokens replaced by the card's last four digits."""
        if not self.numbers:
            return keys
        stable = {key_of(token): int(number[-4:]) for token, number in self.numbers.items()}
        distinct, places = np.unique(keys, return_inverse=True)
        return np.array([stable.get(key, key) for key in distinct.tolist()], np.uint64)[places]

    def _token(self, number: str) -> str:
        token = token_of(number, self._secret)
        if self._is_random:
            self.numbers[token] = number
        return token


def _no_keys() -> np.ndarray:
    return np.zeros(0, np.uint64)


@dataclass
class Identities:
    """Remembers the files read so far, in this run and in earlier ones that shared a state folder."""

    counted: np.ndarray = field(default_factory=_no_keys)  # sorted; one key for each event
    files: list[int] = field(default_factory=list)  # a digest of each file that needed ids
    last_time: int = 0
    last_rows: np.ndarray = field(default_factory=_no_keys)  # the content of the unnamed rows at `last_time`

    def name(self, events: Events, tokens: CardTokens) -> Events:
        """Give each `UNNAMED` row an id made from its content and its number among identical rows."""
        rows = events.rows
        unnamed = np.flatnonzero(rows["id"] == key_of(UNNAMED))
        if not len(unnamed):
            return events
        content = _mix(_digest(rows, _CONTENT) ^ tokens.stable_keys(rows["customer"]))[unnamed]
        numbers = _number_repeats(content)
        self._carry_on(content, rows["time"][unnamed], numbers)
        ids = _mix(content + numbers)
        text = np.frombuffer(events.text, np.uint8).copy()
        starts = rows["text_start"][unnamed]
        for place in range(len(UNNAMED)):
            text[starts + place] = _LETTERS[(ids >> np.uint64(4 * place)) & np.uint64(15)]
        return Events.build(rows, text.tobytes())

    def admit(self, events: Events) -> np.ndarray:
        """Mark the events that no earlier file had, and remember them. The engine drops repeats in a file."""
        keys = _digest(events.rows, _OCCURRENCE)
        fresh = np.ones(len(keys), bool)
        if len(self.counted):
            order = np.argsort(keys)
            nearest = self.counted.take(np.searchsorted(self.counted, keys[order]), mode="clip")
            fresh[order] = nearest != keys[order]
        self.counted = np.sort(np.concatenate([self.counted, np.sort(keys[fresh])]), kind="stable")
        return fresh

    def _carry_on(self, content: np.ndarray, times: np.ndarray, numbers: np.ndarray) -> None:
        """Go on numbering identical rows where a file starts at the instant at which the last one ended.

        Such rows are new, unless the file has been read before or repeats that instant's rows in full.
        """
        digest = int(content.sum())
        if digest in self.files:
            return
        self.files.append(digest)
        earlier = _no_keys()
        if times.min() == self.last_time:
            opening = np.flatnonzero(times == self.last_time)
            before = Counter(self.last_rows.tolist())
            if len(before) < 2 or not before <= Counter(content[opening].tolist()):
                numbers[opening] += np.array([before[key] for key in content[opening].tolist()], np.uint64)
                earlier = self.last_rows if times.max() == self.last_time else earlier
        if times.max() >= self.last_time:
            self.last_time = int(times.max())
            self.last_rows = np.concatenate([earlier, content[times == self.last_time]])

    def state(self) -> State:
        return dict(vars(self))

    @classmethod
    def from_state(cls, state: State) -> Self:
        return cls(**state)


def _digest(rows: np.ndarray, fields: tuple[str, ...]) -> np.ndarray:
    digests = np.zeros(len(rows), np.uint64)
    for start in range(0, len(rows), 8192):  # a stretch at a time, to stay in the processor's cache
        stretch, digest = rows[start : start + 8192], digests[start : start + 8192]
        for name in fields:
            digest[:] = _mix(digest ^ stretch[name].view(f"u{rows.dtype[name].itemsize}"))
    return digests


def _mix(keys: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


def _number_repeats(keys: np.ndarray) -> np.ndarray:
    """For each key, how many equal ones come before it."""
    numbers = np.zeros(len(keys), np.uint64)
    ordered = np.sort(keys)
    repeated = np.flatnonzero(np.isin(keys, ordered[1:][ordered[1:] == ordered[:-1]]))
    order = repeated[np.argsort(keys[repeated], kind="stable")]
    numbers[order] = np.arange(len(order)) - np.searchsorted(keys[order], keys[order])
    return numbers
