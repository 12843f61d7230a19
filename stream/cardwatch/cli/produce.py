"""`cardwatch produce`: write a file to an input topic."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cardwatch.cli.kafka_options import Brokers, Name, notify
from cardwatch.cli.options import Config, DateOrder, DecimalMark, Map, MinorUnits, Timezone, parse_map
from cardwatch.errors import CardwatchError


def produce(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Any file that `run` reads, or - for stdin.")],
    to: Annotated[
        Literal["transactions", "labels", "profiles"], typer.Option(help="What the file holds.")
    ] = "transactions",
    rate: Annotated[
        float | None, typer.Option(metavar="N", help="Records a second.  [default: as fast as possible]")
    ] = None,
    history: Annotated[
        bool, typer.Option("--history", help="Workers learn from these records, but never alert on them.")
    ] = False,
    mappings: Map = None,
    timezone: Timezone = None,
    date_order: DateOrder = None,
    decimal_mark: DecimalMark = None,
    minor_units: MinorUnits = None,
    brokers: Brokers = None,
    name: Name = None,
    config: Config = None,
) -> None:
    """Write a file to Kafka in time order, with each customer on one partition.

    \b
    Examples:
      cardwatch produce transactions.csv --rate 500
      cardwatch produce last-year.parquet --history
      cardwatch produce chargebacks.xlsx --to labels --map 'is_fraud=Confirmed'
    """
    from cardwatch.agents.publisher import prepare_input, publishing
    from cardwatch.agents.topics import HISTORY_HEADER
    from cardwatch.config import load_settings
    from cardwatch.files.payloads import read_payloads
    from cardwatch.files.summary import reject_lines
    from cardwatch.records.display import printable

    if rate is not None and not 0.001 <= rate <= 1e9:
        raise CardwatchError("--rate must be from 0.001 to 1e9 records a second. Leave it out for no limit.")
    settings = load_settings(
        config,
        brokers=brokers,
        name=name,
        map=parse_map(mappings),
        timezone=timezone,
        date_order=date_order,
        decimal_mark=decimal_mark,
        minor_units=minor_units,
    )
    headers = [(HISTORY_HEADER, b"1")] if history else []
    topic = prepare_input(settings, to, notify)
    with publishing(settings, topic, rate) as publisher:
        try:
            for batch in read_payloads(file, settings, to):
                if batch.rejects:
                    notify("\n".join(map(printable, reject_lines([batch.reading]))))
                publisher.send(batch.keys, batch.values, headers)
        except BaseException:
            if publisher.confirmed:
                notify(f"Stopped early. Kafka confirmed the first {publisher.confirmed:,} records.")
            raise
    notify(f"Sent {publisher.confirmed:,} {to} to {topic}.")
