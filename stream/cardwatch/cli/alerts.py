"""`cardwatch alerts`: follow the alerts topic."""

import sys
from contextlib import closing
from typing import Annotated, Literal

import typer

from cardwatch.cli.kafka_options import Brokers, Name, notify
from cardwatch.cli.options import Config


def alerts(
    grade: Annotated[
        Literal["low", "medium", "high", "critical"],
        typer.Option(case_sensitive=False, help="Show this grade and higher ones."),
    ] = "low",
    output: Annotated[
        Literal["table", "jsonl"] | None,
        typer.Option("--format", help="A table in a terminal and JSON Lines elsewhere, unless given."),
    ] = None,
    from_beginning: Annotated[
        bool, typer.Option("--from-beginning/--new", help="Start at the oldest alert, or show only new ones.")
    ] = True,
    follow: Annotated[bool, typer.Option(help="Wait for more alerts, or stop at the end.")] = True,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Stop after N alerts.")] = None,
    brokers: Brokers = None,
    name: Name = None,
    config: Config = None,
) -> None:
    """Print the committed alerts, and wait for more.

    \b
    Examples:
      cardwatch alerts --grade high --new
      cardwatch alerts --no-follow > alerts.jsonl
    """
    from cardwatch.agents.follower import read_topic
    from cardwatch.cli.alert_lines import HEADING, AlertLines
    from cardwatch.config import load_settings

    settings = load_settings(config, brokers=brokers, name=name)
    as_table = output == "table" if output else sys.stdout.isatty()
    lines_of = AlertLines(grade, as_table)
    heading = [HEADING] if as_table else []
    left = limit or sys.maxsize
    fetches = read_topic(
        settings, settings.topic("alerts"), follow=follow, only_new=not from_beginning, notify=notify
    )
    with closing(fetches):
        for values in fetches:
            lines, unreadable = lines_of(values)
            if unreadable:
                notify(f"Skipped records that are not alerts: {unreadable:,}.")
            if lines:
                print("\n".join(heading + lines[:left]), flush=True)
                heading, left = [], left - len(lines)
            if left <= 0:
                break
