"""Text from the input, made safe to print."""

import re

from cardwatch.records.tokens import redact

# Control codes, and the marks that reorder text on the screen.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line with no card numbers, and with escapes for what a terminal would obey."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], redact(text))
