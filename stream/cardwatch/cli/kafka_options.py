"""The options that the Kafka commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option("--config", metavar="PATH", help="A TOML file of settings.")]
Brokers = Annotated[
    str | None,
    typer.Option("--brokers", metavar="HOST:PORT", help="Kafka's address.  [default: 127.0.0.1:9092]"),
]
Name = Annotated[
    str | None, typer.Option("--name", metavar="NAME", help="The prefix of the topics.  [default: cardwatch]")
]
