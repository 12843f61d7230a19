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
            text = SEPARATOR.join([value if type(value) is str else _text(value) for value in self.values])
        if text.count(SEPARATOR) >= len(self.values):
            text = SEPARATOR.join([_text(value).replace(SEPARATOR, UNUSUAL_TEXT) for value in self.values])
        return (text + SEPARATOR).encode(errors="surrogatepass")

    def numbers(self) -> np.ndarray:
        """The values that are plainly numbers, and NaN for the others."""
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
        # Only text is pooled: other values may be unhashable, or equal across types as 1 and True are.
        keys = [value if value is None or type(value) is str else repr(value) for value in self.values]
        if keys != self.values:
            keys = [key if key is value else (key,) for key, value in zip(keys, self.values, strict=True)]  # type: ignore[misc]
        pool = dict(zip(keys, self.values, strict=True))
        places = {key: place for place, key in enumerate(pool)}
        return list(pool.values()), np.fromiter(map(places.__getitem__, keys), np.intp, len(keys))


def _text(value: object) -> str:
    if value is None:
        return ""
    return str(value) if type(value) in (str, int) else UNUSUAL_TEXT
