"""What the demo shows: a live view on a terminal, plain lines elsewhere, and a summary on both."""

import time
from collections import Counter
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from cardwatch.cli.demo_session import Finding, Session
from cardwatch.records.alert import GRADES, Alert

_STYLES = {"low": "yellow", "medium": "dark_orange", "high": "red", "critical": "bold magenta"}
_BLOCKS = "▁▂▃▄▅▆▇█"
_HEAD_LINES = 12  # of the live view, above its alerts
_REASONS = 2
_PLAIN_LINES = 10


def watch(session: Session, days: int, seconds: float) -> None:
    console = Console(highlight=False, markup=False)
    try:
        if console.is_interactive:
            with Live(console=console, auto_refresh=False, screen=True) as live:
                for rate in _paced(session, days, seconds):
                    live.update(dashboard(session, days, rate, console), refresh=True)
        else:
            for day, _ in enumerate(_paced(session, days, seconds), 1):
                if day % -(-days // _PLAIN_LINES) == 0:
                    print(_progress_line(session, days), flush=True)
    finally:
        if session.transactions:
            console.print(_summary(session))


def _paced(session: Session, days: int, seconds: float) -> Iterator[float]:
    """Score the days at even intervals, giving the transactions a second after each."""
    began = time.perf_counter()
    for day in range(1, days + 1):
        session.score_day()
        time.sleep(max(0, began + seconds * day / days - time.perf_counter()))
        yield session.transactions / (time.perf_counter() - began)


def dashboard(session: Session, days: int, rate: float, console: Console) -> RenderableType:
    day = len(session.daily_alerts)
    head = Table.grid(Column(width=16, style="dim"), Column(ratio=1, no_wrap=True), expand=True)
    head.add_row(f"Day {day} of {days}", ProgressBar(days, day))
    head.add_row("Transactions", f"{session.transactions:,} at {rate:,.0f} a second")
    head.add_row("Alerts a day", _sparkline(session.daily_alerts[-max(console.width - 17, 1) :], console))
    room = max((console.height - _HEAD_LINES) // (1 + _REASONS), 1)
    return Group(
        Text.assemble(("Cardwatch", "bold"), (f"  simulated traffic, model {session.model_version}", "dim")),
        head,
        "",
        _grades(session),
        "",
        Text("Each day's highest alert, newest first", "bold"),
        *(_finding(finding, _REASONS, wrap=False) for finding in session.latest[: -room - 1 : -1]),
    )


def _sparkline(counts: list[int], console: Console) -> Text:
    blocks = "_.-=+*#@" if console.options.ascii_only else _BLOCKS
    return Text("".join(blocks[count * len(blocks) // (max(counts) + 1)] for count in counts), "cyan")


def _grades(session: Session) -> Table:
    table = _table("Grade", "Alerts", "Of transactions", "Really fraud")
    for grade in reversed(GRADES):
        count = session.alerts[grade]
        share, right = _share(count, session.transactions, 3), _share(session.right[grade], count)
        table.add_row(Text(grade, _STYLES[grade]), f"{count:,}", share, right)
    return table


def _finding(finding: Finding, reasons: int, wrap: bool) -> RenderableType:
    alert = finding.alert
    title = Text.assemble(
        (f"{alert.grade:<8} {alert.degree:4.1f}", _STYLES[alert.grade]),
        (f"  {alert.timestamp:%d %b %H:%M}  ", "dim"),
        _about(alert),
        ("  really fraud", "green") if finding.fraud else ("  false alarm", "dim"),
    )
    lines = [Text(reason.text, no_wrap=not wrap, overflow="ellipsis") for reason in alert.reasons[:reasons]]
    return Group(title, Padding(Group(*lines), (0, 0, 0, 2), expand=False))


def _about(alert: Alert) -> str:
    if alert.customer_id is None:
        return f"{alert.subject}, {len(alert.members)} cards"
    return f"card {alert.customer_id}, {alert.amount:,.2f}"


def _progress_line(session: Session, days: int) -> str:
    line = (
        f"Day {len(session.daily_alerts)} of {days}: {session.transactions:,} transactions, "
        f"{session.alerts.total():,} alerts"
    )
    if not session.latest:
        return line
    alert = session.latest[-1].alert
    return f"{line}\n  {alert.grade}, {_about(alert)}: {alert.reasons[0].text}"


def _summary(session: Session) -> RenderableType:
    scenarios, caught = _table("Planted fraud", "Transactions", "Alerted"), session.caught()
    for scenario, count in sorted(Counter(session.scenario_of.values()).items()):
        scenarios.add_row(scenario.replace("_", " "), f"{count:,}", _share(caught[scenario], count))
    parts: list[RenderableType] = [
        Text("\nSummary", "bold"),
        f"{session.transactions:,} transactions over {len(session.daily_alerts)} days raised "
        f"{session.alerts.total():,} alerts.",
        f"Reading and scoring took {session.busy_seconds:.1f} s: "
        f"{session.transactions / session.busy_seconds:,.0f} a second.\n",
        _grades(session),
        "",
        scenarios,
    ]
    if session.latest:
        highest = max(session.latest, key=lambda finding: finding.alert.degree)
        parts += [Text("\nThe highest alert", "bold"), _finding(highest, 5, wrap=True)]
    return Group(*parts, "\nNext, your own data: cardwatch run FILE --report report.html")


def _table(first: str, *figures: str) -> Table:
    columns = [Column(name, justify="right") for name in figures]
    return Table(Column(first, min_width=12), *columns, box=None, header_style="dim", pad_edge=False)


def _share(part: int, whole: int, places: int = 0) -> str:
    return f"{part / whole:.{places}%}" if whole else "-"
