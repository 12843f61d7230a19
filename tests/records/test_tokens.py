import random
import uuid

import pytest

from cardwatch.records.display import printable
from cardwatch.records.tokens import TOKEN, fingerprint, redact, token_of
from tests.support.cards import AMEX, MASTERCARD, VISA, leaks, spaced, with_check_digit

NETWORKS = [VISA, MASTERCARD, AMEX, "4222222222222", "2223003122003222", "6011111111111117", "30569309025904"]
NETWORKS += ["3530111333300000", "6200000000000005", with_check_digit("4" + "7" * 17)]


def test_a_token_never_changes():
    # HMAC-SHA256 of the digits: its first 15 bytes, in base 32.
    assert token_of(VISA, "x") == "card_tnhyve4vqwu2et7ki75me64s"


@pytest.mark.parametrize("number", NETWORKS)
@pytest.mark.parametrize("gap", ["", " ", "-", " - ", ".", "\xa0", "\u2013"])
def test_each_spelling_of_a_card_has_one_token(number, gap):
    token = token_of(spaced(number, gap), "key")
    assert TOKEN.fullmatch(token)
    assert token == token_of(number, "key") != token_of(number, "other key")
    assert token_of(token, "key") == token


@pytest.mark.parametrize(
    "text",
    [
        "4111111111111112",  # fails Luhn
        "0004111111111111111",
        "00042",
        with_check_digit("9" * 18),  # no network's prefix
        with_check_digit("4" * 14),  # no Visa length
        "************1111",
        "411111******1111",
    ],
)
def test_other_ids_pass_unchanged(text):
    assert token_of(text, "key") == text


def test_random_ids_pass_unchanged():
    rng = random.Random(1)
    ids = [uuid.UUID(int=rng.getrandbits(128)) for _ in range(30_000)]
    assert all(redact(str(each)) == str(each) and redact(each.hex) == each.hex for each in ids)


@pytest.mark.parametrize(
    "template", ["refund to {}", "ref{}x", "order 12 {} 12 25", ";{}=2512", "{}.0", f"{MASTERCARD} {{}}"]
)
def test_a_card_is_found_inside_text(template):
    for number in (VISA, spaced(VISA), spaced(VISA, "-")):
        replaced = token_of(template.format(number), "key")
        assert token_of(VISA, "key") in replaced
        assert not leaks(VISA, replaced) and not leaks(MASTERCARD, replaced)


def test_a_long_card_is_not_taken_for_its_first_sixteen_digits():
    number = with_check_digit(VISA + "22")
    assert token_of(spaced(number), "key") == token_of(number, "key")


def test_fingerprints_tell_keys_apart():
    assert fingerprint("a") == fingerprint("a") != fingerprint("b")


def test_printable_text_is_one_harmless_line():
    assert printable(f"\x1b[2Jcafé\n{VISA}\u202e") == "\\x1b[2Jcafé\\n[card number]\\u202e"
