"""`cardwatch token`: the token that stands for a card number."""

import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from cardwatch.cli import options
from cardwatch.errors import CardwatchError


def token(
    context: typer.Context,
    state: Annotated[
        Path | None,
        typer.Option("--state", metavar="DIR", help="Use the key that `run` keeps in this folder."),
    ] = None,
    config: options.Config = None,
) -> None:
    """Print a card number's token. It asks for the number, or reads one a line from stdin.

    \b
    Examples:
      cardwatch token
      cardwatch token --state state/ < numbers.txt
    """
    from cardwatch.config import load_settings
    from cardwatch.files.state_folder import stored_secret
    from cardwatch.records.tokens import TOKEN, token_of

    if context.args:
        raise CardwatchError(
            "a number on the command line stays in the shell's history: run `cardwatch token` and type it"
        )
    secret = load_settings(config).secret or (stored_secret(state) if state else None)
    if not secret:
        raise CardwatchError("there is no key: set CARDWATCH_SECRET, or name a run's folder with --state")
    lines = [getpass.getpass("Card number: ")] if sys.stdin.isatty() else sys.stdin
    for position, line in enumerate(lines, 1):
        if text := line.strip().lstrip("\ufeff"):
            replaced = token_of(text, secret)
            if not TOKEN.search(replaced):
                raise CardwatchError(
                    f"line {position} is not a card number: check its digits (other ids pass unchanged)"
                )
            print(replaced)
