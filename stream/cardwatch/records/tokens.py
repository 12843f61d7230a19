"""Card numbers: finding them in text, and replacing them with keyed tokens."""

import hmac
import re
import secrets
from base64 import b32encode
from collections.abc import Callable
from typing import Protocol

FEWEST_DIGITS, MOST_DIGITS = 12, 19
TOKEN = re.compile(r"card_[a-z2-7]{24}")

_NETWORKS = re.compile(
    r"""
      4 (\d{12} | \d{15} | \d{18})                                  # Visa
    | (5[1-5]\d\d | 222[1-9] | 22[3-9]\d | 2[3-6]\d\d | 27[01]\d | 2720) \d{12}   # Mastercard
    | 3[47] \d{13}                                                  # American Express
    | (30[0-59] | 3[689]\d) \d{11,16}                               # Diners Club
    | 35 \d{14,17} | (1800 | 2131) \d{11}                           # JCB
    | (6\d | 8[12] | 5[06-8]) \d{14,17}                             # Discover, UnionPay, RuPay, Maestro
    | (5018 | 5020 | 5038 | 5893 | 6304 | 6759 | 676[1-3]) \d{8,11} # short Maestro
    | 220[0-4] \d{12,15}                                            # Mir
    | 9792 \d{12}                                                   # Troy
    """,
    re.VERBOSE,
)
_GAP = r"[\s._\-\u00ad\u200b-\u2015\u2212]"
_DIGIT_RUN = re.compile(rf"\d(?:{_GAP}{{0,3}}\d){{{FEWEST_DIGITS - 1},}}")
_GROUP = re.compile(r"\d+")
# Digits inside a UUID or a hash pass the checks by chance about once in ten thousand ids.
_RANDOM_ID = re.compile(
    r"(?=.*[a-f])([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64})", re.I
)
_DOUBLED = str.maketrans("0123456789", "0246813579")


class Hidden(Protocol):
    def get_secret_value(self) -> str: ...


Secret = str | Hidden


def is_card_number(digits: str) -> bool:
    """Whether these ASCII digits have a network's prefix and length, and pass the Luhn check."""
    if not _NETWORKS.fullmatch(digits):
        return False
    terms = digits[-1::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(terms.encode()) - ord("0") * len(terms)) % 10 == 0


def replace_card_numbers(text: str, replacement: Callable[[str], str]) -> str:
    """Replace each card number, however it is spaced, with `replacement(its digits)`."""
    if text.isdigit() and text.isascii():
        return replacement(text) if is_card_number(text) else text
    if len(text) < FEWEST_DIGITS or not _DIGIT_RUN.search(text) or _RANDOM_ID.fullmatch(text):
        return text
    return _DIGIT_RUN.sub(lambda run: _replace_in_run(run[0], replacement), text)


def _replace_in_run(run: str, replacement: Callable[[str], str]) -> str:
    """Try each stretch of whole groups, since an expiry date or an order number may stand beside it."""
    groups = list(_GROUP.finditer(run))
    pieces, copied = [], 0
    for first, opening in enumerate(groups):
        if opening.start() < copied:
            continue
        digits, longest = "", None
        for group in groups[first : first + MOST_DIGITS]:
            digits += group[0] if group[0].isascii() else "".join(str(int(digit)) for digit in group[0])
            if len(digits) > MOST_DIGITS:
                break
            if len(digits) >= FEWEST_DIGITS and is_card_number(digits):
                longest = digits, group.end()
        if longest:
            pieces += [run[copied : opening.start()], replacement(longest[0])]
            copied = longest[1]
    return "".join(pieces) + run[copied:]


def token_of(text: str, secret: Secret) -> str:
    """The text with each card number in it replaced by its token. Other text is unchanged."""
    return replace_card_numbers(text, lambda digits: "card_" + _digest(digits, secret))


def redact(text: str) -> str:
    """The text with its card numbers hidden, for a message or a log."""
    return replace_card_numbers(text, lambda _digits: "[card number]")


def fingerprint(secret: Secret) -> str:
    """Tells keys apart without revealing them."""
    return _digest("fingerprint", secret)


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def _digest(message: str, secret: Secret) -> str:
    key = secret if isinstance(secret, str) else secret.get_secret_value()
    digest = hmac.digest(key.encode(errors="surrogateescape"), message.encode(), "sha256")
    return b32encode(digest[:15]).decode().lower()
