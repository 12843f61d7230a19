"""Card numbers for tests: the networks' published test numbers, and made-up ones that pass the checks."""

import re

VISA = "4111111111111111"
MASTERCARD = "5555555555554444"
AMEX = "378282246310005"


def with_check_digit(body):
    doubled = [sum(divmod(int(digit) * 2, 10)) for digit in body[::-2]]
    return body + str(-(sum(doubled) + sum(map(int, body[-2::-2]))) % 10)


def spaced(number, gap=" "):
    return gap.join(re.findall(".{1,4}", number))


def leaks(number, output):
    """Whether the text or bytes hold the number, however it is spaced."""
    text = output if isinstance(output, str) else output.decode("latin-1")
    return bool(re.search(r"[\s.\-_\x00]*".join(number), text))
