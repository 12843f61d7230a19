"""`cardwatch worker`."""

from typing import Annotated

import typer

from cardwatch.cli.kafka_options import Brokers, Name
from cardwatch.cli.options import Config, Map, MinorUnits, Model, Timezone, parse_map


def worker(
    brokers: Brokers = None,
    name: Name = None,
    shards: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="How many workers can score at once. Set for good at the first start."
        ),
    ] = None,
    model: Model = None,
    metrics_port: Annotated[
        int | None,
        typer.Option(metavar="PORT", help="For /metrics.  [default: the first free one from 9464]"),
    ] = None,
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on after a refusal that names this flag. Give it once.")
    ] = False,
    mappings: Map = None,
    timezone: Timezone = None,
    minor_units: MinorUnits = None,
    config: Config = None,
) -> None:
    """Score transactions from Kafka and publish alerts. Start more workers to scale out.

    It needs CARDWATCH_SECRET, the key for card-number tokens, and creates any missing topics.

    \b
    Examples:
      cardwatch worker --brokers 127.0.0.1:9092
      cardwatch worker --name cards --shards 16 --metrics-port 9500
      cardwatch worker --model model.bin
    """
    from cardwatch.agents.process import run_worker
    from cardwatch.config import load_settings

    settings = load_settings(
        config,
        brokers=brokers,
        name=name,
        shards=shards,
        metrics_port=metrics_port,
        map=parse_map(mappings),
        timezone=timezone,
        minor_units=minor_units,
    )
    run_worker(settings, model, accept_loss)
