"""The spellings of a number, and what a currency means for an amount."""

import re
import unicodedata
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

from cardwatch.records.rejects import Refusal
from cardwatch.records.settings import DecimalMark, InputSettings

PLACEHOLDERS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"})

# One mark before exactly three digits may be a decimal mark or a thousands mark.
DOUBTFUL = r"[1-9]\d{0,2}[.,]\d{3}"

_PLAIN = re.compile(r"-?\d{1,20}(\.\d\d?)?", re.ASCII)
_DOUBTFUL = re.compile(DOUBTFUL)
_UNIT = r"(?:[A-Z]{0,2}[$¢-¥\u20a0-\u20c0]|[A-Z]{3}|kr\.?|zł|Kč|Fr\.)"
_DRESSED = re.compile(
    rf"(?P<before>[(+\- ]*(?:{_UNIT}[(+\- ]*)?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'\u2019 ]*[\d.])?)(?P<exponent>[eE][+-]?\d+)?"
    rf"(?P<after>[)\- ]*(?:{_UNIT}[)\- ]*)?)"
)
_GROUPED = re.compile(r"\d*|[1-9]\d{0,2}([.,'\u2019 ])(\d{2,3}\1)*\d{3}")

# ISO 4217: every other currency has two decimal places.
_DECIMALS = {
    **dict.fromkeys("BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF".split(), 0),  # noqa: SIM905
    **dict.fromkeys("108 152 262 324 352 392 174 410 600 646 800 940 704 548 950 952 953".split(), 0),  # noqa: SIM905
    **dict.fromkeys("BHD IQD JOD KWD LYD OMR TND 048 368 400 414 434 512 788".split(), 3),  # noqa: SIM905
}


class Currency(NamedTuple):
    """How an amount as sent becomes an event's `amount` and `value`."""

    code: str  # of `value`
    rate: float
    divisor: float


def currency_of(code: str, settings: InputSettings) -> Currency:
    base = (settings.base_currency or "").upper()
    code = code or base
    divisor = 10.0 ** _DECIMALS.get(code, 2) if settings.minor_units else 1.0
    rate = next((rate for name, rate in settings.rates.items() if name.upper() == code), None)
    if rate is None or code == base:
        return Currency(code, 1.0, divisor)
    return Currency(base, rate, divisor)


def read_number(value: object, field: str, mark: DecimalMark | None) -> float | None:
    """The number, or None for an empty cell or a placeholder. `mark` settles only what is in doubt."""
    try:
        if isinstance(value, str):
            return float(value) if _PLAIN.fullmatch(value) else _parse(value, field, mark)
        if isinstance(value, float | int | Decimal | Real) and not isinstance(value, bool):
            return float(value) if value == value else None
        if value is None:
            return None
    except (ValueError, ArithmeticError):
        pass
    raise Refusal("bad_number", f"{field} is not a finite number")


def _parse(text: str, field: str, mark: DecimalMark | None) -> float | None:
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-").replace("\u2013", "-")
    if text.lower() in PLACEHOLDERS:
        return None
    dressed = _DRESSED.fullmatch(text) if len(text) < 64 else None
    if not dressed:
        raise ValueError
    around = dressed["before"] + dressed["after"]
    if around.count("(") != around.count(")") or around.count("-") > 1:
        raise ValueError
    whole, fraction = _split(dressed["digits"], field, "point" if dressed["exponent"] else mark, around)
    if dressed["exponent"] and "," in whole:
        whole, _, fraction = whole.partition(",")
    if not _GROUPED.fullmatch(whole):
        raise ValueError
    number = float(f"{''.join(filter(str.isdigit, whole))}.{fraction}{dressed['exponent'] or ''}")
    return -number if "-" in around or "(" in around else number


def _split(digits: str, field: str, mark: DecimalMark | None, around: str) -> tuple[str, str]:
    """The parts before and after the decimal mark."""
    last = max(digits.rfind("."), digits.rfind(","))
    if last < 0 or digits.count(digits[last]) > 1:
        return digits, ""
    if _DOUBTFUL.fullmatch(digits):
        if mark is None and any(sign in around for sign in "$£¥") and digits[last] == ",":
            mark = "point"
        if mark is None:
            raise Refusal(
                "ambiguous",
                f"thousands and decimals can't be told apart in {field}: "
                "set decimal_mark (--decimal-mark) to point or comma",
            )
        if digits[last] != ("." if mark == "point" else ","):
            return digits, ""
    return digits[:last], digits[last + 1 :]
