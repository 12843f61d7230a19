"""One field's values across a batch, in the bulk forms that the scans and numpy read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cardwatch.records.events import SEPARATOR

UNUSUAL_TEXT = "\x00"  # stands for a value that only `Rules` can judge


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
        kinds = set(map(type, self.values)) - {str, type(None)}
        if len(kinds) > 1 or not kinds <= {
            int,
            bool,
            float,
        }:  # unhashable, or equal across types as 1 and True are
            return self.values, np.arange(len(self.values))
        places = {value: place for place, value in enumerate(dict.fromkeys(self.values))}
        return list(places), np.fromiter(map(places.__getitem__, self.values), np.intp, len(self.values))


def _text(value: object) -> str:
    if value is None:
        return ""
    return str(value) if type(value) in (str, int) else UNUSUAL_TEXT
