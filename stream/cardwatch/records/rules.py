"""What each field accepts, one value at a time. Every interface's verdicts come from here."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import lru_cache, partial
from numbers import Integral
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from cardwatch.records.amounts import PLACEHOLDERS, Currency, currency_of, read_number
from cardwatch.records.events import Channel, Kind, Status
from cardwatch.records.fields import MAX_NUMBER, MAX_TEXT
from cardwatch.records.rejects import Refusal, missing
from cardwatch.records.settings import DecimalMark, InputSettings
from cardwatch.records.times import read_time
from cardwatch.records.tokens import FEWEST_DIGITS, TOKEN, new_secret, token_of

NO_LABEL = 0
BOUNDS = {
    "amount": (-MAX_NUMBER, MAX_NUMBER),
    "latitude": (-90, 90),
    "longitude": (-180, 180),
    "home_latitude": (-90, 90),
    "home_longitude": (-180, 180),
    "age": (0, 150),
    "annual_income": (-MAX_NUMBER, MAX_NUMBER),
    "annual_expense": (-MAX_NUMBER, MAX_NUMBER),
    "average_balance": (-MAX_NUMBER, MAX_NUMBER),
    "credit_limit": (-MAX_NUMBER, MAX_NUMBER),
}
MONEY = tuple(field for field, (_, most) in BOUNDS.items() if most == MAX_NUMBER)

# Each value's spellings; the first is the documented one. A field's first value is its default.
CHOICES: dict[str, dict[int, str]] = {
    "kind": {
        Kind.PURCHASE: "purchase sale payment authorisation authorization auth debit",
        Kind.CLEARING: "clearing capture settlement presentment",
        Kind.REFUND: "refund return credit",
        Kind.REVERSAL: "reversal void",
        Kind.VERIFICATION: "verification verify",
    },
    "status": {
        Status.APPROVED: "approved authorised authorized accepted success succeeded completed posted "
        "settled pending ok",
        Status.DECLINED: "declined decline denied refused rejected",
        Status.ERROR: "error failed timeout",
    },
    "channel": {
        Channel.UNKNOWN: "unknown other",
        Channel.CARD_PRESENT: "card_present pos in_store in_person chip swipe contactless atm",
        Channel.ONLINE: "online card_not_present cnp ecommerce e_commerce ecom web internet moto",
    },
    "is_fraud": {
        NO_LABEL: "unknown",
        Kind.FRAUD_LABEL: "true yes y t 1 1.0 1,0 fraud fraudulent",
        Kind.GENUINE_LABEL: "false no n f 0 0.0 0,0 genuine legitimate legit",
    },
}
_CODES = {
    field: dict.fromkeys(PLACEHOLDERS, 0)
    | {word: int(code) for code, words in choices.items() for word in words.split()}
    for field, choices in CHOICES.items()
}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ufeff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")
_NAMES = ("merchant_id", "category", "job", "region")
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u2013", "''-")  # as word processors and spreadsheets replace them
_CACHED_TEXTS = 1 << 16


class Rules:
    """`read[field](value)` gives the value as events hold it, or raises a `Refusal`."""

    def __init__(
        self,
        settings: InputSettings,
        text_mark: DecimalMark | None = "point",
        tokenise: Callable[[str], str] | None = None,
    ) -> None:
        """`text_mark` stands in for an unset `decimal_mark` where a number has a point, as in "1.234"."""
        self.settings = settings
        self.zone = ZoneInfo(settings.timezone)
        self._text_mark = text_mark
        self._tokenise = tokenise or partial(token_of, secret=settings.secret or new_secret())
        self._clean = lru_cache(_CACHED_TEXTS)(self._clean_text)
        self._currency = lru_cache(1024)(partial(currency_of, settings=settings))
        self.read: Mapping[str, Callable[[Any], Any]] = {
            "timestamp": lambda value: read_time(value, self.zone, settings.date_order),
            "currency": self.currency,
            "country": lambda value: self._code("country", value),
            **{field: partial(self._number, field) for field in BOUNDS},
            **{field: partial(_choice, field) for field in CHOICES},
            **{field: partial(self._id, field) for field in ("customer_id", "transaction_id", "subject")},
            **{
                field: partial(self._text, field)
                for field in ("merchant_id", "original_id", "category", "job", "region")
            },
        }

    def currency(self, value: object) -> Currency:
        return self._currency(self._code("currency", value))

    def _number(self, field: str, value: object) -> float:
        """NaN stands for an absent value."""
        if type(value) is float and value == value:
            number: float | None = value
        else:
            number = read_number(value, field, self._mark(field, value))
        if number is None:
            if field == "amount":
                raise Refusal("missing_field", "amount is missing, empty or NaN")
            return math.nan
        least, most = BOUNDS[field]
        if not least <= number <= most:
            raise Refusal(
                "bad_number", f"{field} is out of range: it must be from {least:,.0f} to {most:,.0f}"
            )
        return number

    def _mark(self, field: str, value: object) -> DecimalMark | None:
        has_comma = isinstance(value, str) and "," in value
        if field not in MONEY:  # too small to have thousands
            return "comma" if has_comma else "point"
        return self.settings.decimal_mark or (None if has_comma else self._text_mark)

    def _id(self, field: str, value: object) -> str:
        text = self._text(field, value)
        if not text and (value is not None or field != "transaction_id"):
            raise missing(field)
        return text

    def _code(self, field: str, value: object) -> str:
        text = self._text(field, value)
        return text if TOKEN.search(text) else text.upper()

    def _text(self, field: str, value: object) -> str:
        if value is None:
            return ""
        text = value if isinstance(value, str) else _as_text(field, value)
        if len(text) < FEWEST_DIGITS and text.isascii() and text.isalnum():
            return text
        if len(text) > MAX_TEXT:
            raise Refusal("too_large", f"{field} is longer than {MAX_TEXT} characters")
        return self._clean(field, text)

    def _clean_text(self, field: str, text: str) -> str:
        if not (text.isascii() and text.isprintable()):
            if _SURROGATE.search(text):
                raise Refusal("invalid_utf8", f"{field} is not valid UTF-8")
            text = unicodedata.normalize("NFC", _CONTROL.sub(" ", text)).replace("\xa0", " ")
            if field in _NAMES:
                text = text.translate(_TYPOGRAPHY)
        text = text.strip()
        if "+" in text and field.endswith("_id") and _SCIENTIFIC.fullmatch(text):
            raise _mangled(field)
        return self._tokenise(text)


def _as_text(field: str, value: object) -> str:
    if isinstance(value, float):
        if math.isnan(value):
            return ""
        if abs(value) >= 2**53:
            raise _mangled(field)
        return str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, bytes):  # as older programs write text to Parquet
        return value.decode(errors="surrogateescape")
    if isinstance(value, int | Integral | Decimal | UUID) and not isinstance(value, bool):
        return str(value)
    raise Refusal("bad_text", f"{field} must be text or a number")


def _mangled(field: str) -> Refusal:
    return Refusal(
        "mangled_id",
        f"{field} is in scientific notation, like 4.53E+11: a spreadsheet rounded it and digits are lost; "
        "export again from the source, with the column formatted as text",
    )


def _choice(field: str, value: object) -> int:
    codes = _CODES[field]
    if value is None:
        return 0
    if isinstance(value, str) and value in codes:
        return codes[value]
    word = unicodedata.normalize("NFKC", str(value)[:32]).strip().lower().rstrip(".")
    code = codes.get(word, codes.get(word.replace(" ", "_").replace("-", "_")))
    if code is None:
        allowed = ", ".join(words.split()[0] for words in CHOICES[field].values())
        raise Refusal(
            "unknown_value", f"{field} must be one of {allowed} (to ignore the column, use --map {field}=)"
        )
    return code
