"""`cardwatch simulate`: seeded, labelled traffic and customer profiles."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer

from cardwatch.cli.kafka_options import Brokers, Name
from cardwatch.cli.options import Config
from cardwatch.errors import CardwatchError

_FIRST_YEAR, _LAST_YEAR = 1990, 2069  # of the timestamps that intake accepts


def simulate(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="PATH", help="A .csv, .parquet or .jsonl file.  [default: JSON Lines on stdout]"
        ),
    ] = None,
    customers: Annotated[int, typer.Option(min=1, max=5_000_000, metavar="N", help="How many cards.")] = 1000,
    days: Annotated[int, typer.Option(min=1, max=3650, metavar="N", help="How many days.")] = 60,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed gives the same data.")] = 0,
    start: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="DATE", help="The first day.  [default: 2025-01-01]"),
    ] = None,
    profiles: Annotated[Path | None, typer.Option(metavar="PATH", help="Write the customers too.")] = None,
    odd_profiles: Annotated[
        float,
        typer.Option(
            min=0, max=0.1, metavar="SHARE", help="In --profiles, plant each kind that `audit` finds."
        ),
    ] = 0,
    labels: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Write a report of each fraud, dated days later.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Send it all to Kafka without end, starting --days ago.")
    ] = False,
    rate: Annotated[
        int,
        typer.Option(min=1, metavar="N", help="With --live: transactions a second, until it is up to date."),
    ] = 300,
    resume: Annotated[
        Path | None, typer.Option(metavar="PATH", help="With --live: keep the place here, and go on from it.")
    ] = None,
    brokers: Brokers = None,
    name: Name = None,
    config: Config = None,
) -> None:
    """Write seeded card traffic, labelled with is_fraud and the scenario behind each row.

    \b
    Examples:
      cardwatch simulate traffic.csv --profiles customers.csv --labels labels.csv
      cardwatch simulate traffic.parquet --customers 20000 --days 180 --seed 7
      cardwatch simulate --live --brokers 127.0.0.1:9092
    """
    if live and (path or profiles or labels):
        raise CardwatchError("--live sends everything to Kafka, so it takes no PATH, --profiles or --labels")
    if odd_profiles and not profiles:
        raise CardwatchError("--odd-profiles needs --profiles")
    if not live and (brokers or name or resume):
        raise CardwatchError("--brokers, --name and --resume need --live")
    first = (start or (datetime.now(UTC) - timedelta(days) if live else datetime(2025, 1, 1))).date()
    if not _FIRST_YEAR <= first.year <= _LAST_YEAR or (first + timedelta(days)).year > _LAST_YEAR:
        raise CardwatchError(f"choose a --start that keeps all --days within {_FIRST_YEAR} to {_LAST_YEAR}")

    if live:
        from cardwatch.cli.simulate_live import send_live
        from cardwatch.config import load_settings
        from cardwatch.simulate.live import Place

        send_live(
            load_settings(config, brokers=brokers, name=name), Place(customers, seed, first), rate, resume
        )
    else:
        from cardwatch.audit.planting import plant_outliers
        from cardwatch.cli.simulate_files import check_outputs, write_traffic
        from cardwatch.files.writers import write_table
        from cardwatch.simulate.traffic import Simulator

        path = None if path == Path("-") else path
        check_outputs(customers * days, path, profiles, labels)
        simulator = Simulator(customers, seed, first)
        if profiles:
            people = (
                plant_outliers(simulator.profiles, seed, odd_profiles) if odd_profiles else simulator.profiles
            )
            write_table(people, profiles)
        write_traffic(simulator, days, path, labels)
