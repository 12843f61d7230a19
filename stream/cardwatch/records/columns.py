"""One field's values across a batch, in the bulk forms that the scans and numpy read."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from cardwatch.records.events import SEPARATOR

UNUSUAL_TEXT = "\x00"  # stands for a value that only `Rules` can judge
_NOT_NUMBERS = {str, type(None)}


class Column:
    """Python values of any type. A file's typed columns override these methods."""

    def __init__(self, values: Any) -> None:
        self.values = values

    def pick(self, positions: np.ndarray) -> Sequence[Any]:
        return [self.values[position] for position in positions.tolist()]

    def absent(self) -> np.ndarray:
        return np.array([value is None for value in self.values], bool)

    def text(self) -> bytes:
        """Each value, ended by the separator."""
        try:
            text = SEPARATOR.join(self.values)
        except TypeError:
            whole = set(map(type, self.values)) == {int}
            text = SEPARATOR.join(map(str if whole else _text, self.values))
        if text.count(SEPARATOR) >= len(self.values):
            text = SEPARATOR.join([_text(value).replace(SEPARATOR, UNUSUAL_TEXT) for value in self.values])
        return (text + SEPARATOR).encode(errors="surrogatepass")

    def numbers(self, thousands: bool = False) -> np.ndarray:
        """The plain numbers, and NaN for other values. With `thousands`, "1.234" is not plain."""
        if set(map(type, self.values)) <= {float, type(None)}:
            return np.array(self.values, np.float64)
        plain = [
            value if type(value) is float or (type(value) is int and abs(value) < 2**53) else np.nan
            for value in self.values
        ]
        return np.array(plain, np.float64)

    def times(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Microseconds and forms, as `scan_times` gives them, if the values are already typed as times."""
        return None

    def distinct(self) -> tuple[Sequence[Any], np.ndarray]:
        """The different values, and each row's position among them."""
        places: dict[Any, int] = defaultdict(count().__next__)
        with suppress(TypeError):  # an unhashable value
            found = np.fromiter(map(places.__getitem__, self.values), np.intp, len(self.values))
            # Numbers of different types can be equal, as 1 and True are.
            if set(map(type, places)) <= _NOT_NUMBERS or len(set(map(type, self.values)) - _NOT_NUMBERS) == 1:
                return list(places), found
        return self.values, np.arange(len(self.values))


def _text(value: object) -> str:
    if value is None:
        return ""
    return str(value) if type(value) in (str, int) else UNUSUAL_TEXT
