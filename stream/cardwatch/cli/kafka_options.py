"""What the Kafka commands share."""

import sys
from typing import Annotated

import typer

Brokers = Annotated[
    str | None,
    typer.Option("--brokers", metavar="HOST:PORT", help="Kafka's address.  [default: 127.0.0.1:9092]"),
]
Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The prefix of the topics.  [default: cardwatch]")
]


def notify(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
