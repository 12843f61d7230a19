"""`--method` and `--set`, read into an estimator."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from cardwatch import outliers
from cardwatch.errors import CardwatchError
from cardwatch.outliers.base import NORMAL, OUTLIER, Detector
from cardwatch.outliers.parameters import parameters_of, read_parameter

LEARNS_FROM = {"normal-only": NORMAL, "outliers-only": OUTLIER}


@dataclass(frozen=True)
class Method:
    """With lists of p and d, `grid` holds them, and the command counts outliers instead of listing rows."""

    name: str
    estimator: Detector
    grid: tuple[list, list] | None


def choose_method(name: str, assignments: list[str], label: str | None) -> Method:
    if name not in outliers.METHODS:
        raise unknown("method", name, outliers.METHODS)
    if name in LEARNS_FROM and label is None:
        raise CardwatchError(f"{name} learns from labels: name their column with --label")
    estimator = getattr(outliers, outliers.METHODS[name])
    values: dict[str, list] = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise CardwatchError(f"write --set as KEY=VALUE, such as --set k=10, not {assignment!r}")
        if key not in parameters_of(estimator):
            raise unknown(f"key of {name}", key, parameters_of(estimator))
        items = text.strip("[]").split(",") if key in ("p", "d") else [text]
        try:
            values[key] = [read_parameter(estimator, key, item.strip()) for item in items]
        except ValueError as error:
            raise CardwatchError(f"--set {error}") from None
    listed = any(len(items) > 1 for items in values.values())
    if listed and name != "db":
        raise CardwatchError("lists of p and d need --method db")
    grid = (values.get("p", [None]), values.get("d", [None])) if listed else None
    return Method(name, estimator(**{key: items[0] for key, items in values.items()}), grid)


def parse_range(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise CardwatchError("write --range as LOW,HIGH with the lower number first, such as --range=-1,1")
    return low, high


def unknown(what: str, name: str, known: Iterable[str]) -> CardwatchError:
    names = {choice.lower(): choice for choice in known}
    close = get_close_matches(name.lower(), names, n=1)
    guess = f" Did you mean {names[close[0]]}?" if close else ""
    return CardwatchError(f"{name!r} is not a {what}.{guess} Choose from: {', '.join(names.values())}")
