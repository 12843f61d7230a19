"""`cardwatch control` and `cardwatch controls`: what analysts tell the running workers."""

from datetime import UTC, datetime
from typing import Annotated, Literal

import typer

from cardwatch.cli.durations import parse_duration
from cardwatch.cli.kafka_options import Brokers, Name, notify
from cardwatch.cli.options import Config
from cardwatch.errors import CardwatchError

# The first and last days that any timestamp may have.
LIFTED, FOR_GOOD = datetime(1990, 1, 1, tzinfo=UTC), datetime(2069, 12, 31, tzinfo=UTC)


def control(
    action: Annotated[Literal["snooze", "travel", "allow", "watch"], typer.Argument(metavar="ACTION")],
    subjects: Annotated[list[str], typer.Argument(metavar="ID", help="Customers, or merchants.")],
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="From now, such as 90m, 12h or 7d.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="The end, such as 2031-05-01T18:00:00Z.")
    ] = None,
    lift: Annotated[bool, typer.Option("--lift", help="End an earlier control.")] = False,
    brokers: Brokers = None,
    name: Name = None,
    config: Config = None,
) -> None:
    """Snooze a customer, note their travel, or allow or watch a merchant.

    \b
      snooze  withholds a customer's alerts
      travel  excuses a customer's new places
      allow   withholds alerts at a merchant
      watch   alerts on every transaction at a merchant

    Workers need no restart. A customer's control must have an end; a merchant's lasts until lifted.

    \b
    Examples:
      cardwatch control snooze c-1042 --for 12h
      cardwatch control travel c-1042 --until 2031-05-01
      cardwatch control watch m-77 m-78
      cardwatch control watch m-77 --lift
    """
    from cardwatch.agents.controls import send_controls
    from cardwatch.config import load_settings
    from cardwatch.records.control import CUSTOMER_ACTIONS

    ends = sum([duration is not None, until is not None, lift])
    if ends > 1 or (action in CUSTOMER_ACTIONS and not ends):
        raise CardwatchError(f"Give {action} exactly one of --for, --until and --lift, such as --for 7d.")
    end: datetime | str = LIFTED if lift else FOR_GOOD
    if duration is not None:
        now = datetime.now(UTC).replace(microsecond=0)
        end = now + min(parse_duration(duration, "--for"), FOR_GOOD - now)
    settings = load_settings(config, brokers=brokers, name=name)
    for sent in send_controls(settings, action, subjects, end if until is None else until, notify):
        _show(sent.action, sent.subject, sent.until)


def controls(brokers: Brokers = None, name: Name = None, config: Config = None) -> None:
    """List the controls in force.

    \b
    Examples:
      cardwatch controls
    """
    from cardwatch.agents.controls import latest_controls
    from cardwatch.config import load_settings

    now = datetime.now(UTC)
    for latest in latest_controls(load_settings(config, brokers=brokers, name=name)):
        if latest.until > now:
            _show(latest.action, latest.subject, latest.until)


def _show(action: str, subject: str, until: datetime) -> None:
    from cardwatch.records.display import printable

    end = {LIFTED: "lifted", FOR_GOOD: "until lifted"}.get(until, f"until {until:%Y-%m-%dT%H:%M:%SZ}")
    print(printable(f"{action:<6}  {subject}  {end}"))
