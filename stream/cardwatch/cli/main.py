"""The `cardwatch` program: one module per command, gathered here."""

import sys

import typer

from cardwatch.errors import CardwatchError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def cardwatch() -> None:
    """A streaming credit-card fraud monitor."""


def main() -> None:
    try:
        app()
    except CardwatchError as error:
        print(f"cardwatch: {error}", file=sys.stderr)
        sys.exit(2)
