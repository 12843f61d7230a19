"""`cardwatch run`: score files."""

import gc
import sys
import time
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer

from cardwatch.cli import options
from cardwatch.cli.durations import parse_duration
from cardwatch.errors import CardwatchError

_LOG_SECONDS = 5


def _path(flag: str, meaning: str, metavar: str = "PATH") -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning)


def run(
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="CSV, TSV, JSON Lines, JSON, Parquet or Excel; - is stdin."),
    ] = None,
    mappings: options.Map = None,
    scores: Annotated[Path | None, _path("--scores", "Write every score: .parquet, .csv or .jsonl.")] = None,
    rejects: Annotated[Path | None, _path("--rejects", "Write each rejected row's line and cause.")] = None,
    report: Annotated[Path | None, _path("--report", "Write a backtest as one HTML page.")] = None,
    profiles: Annotated[Path | None, _path("--profiles", "Customer profiles, for peer groups.")] = None,
    labels: Annotated[Path | None, _path("--labels", "Verdicts, each dated when it became known.")] = None,
    label_delay: Annotated[
        str | None,
        _path("--label-delay", "Learn from the is_fraud column this long after, such as 7d.", "TIME"),
    ] = None,
    state: Annotated[
        Path | None, _path("--state", "Continue from this folder, and save to it.", "DIR")
    ] = None,
    model: options.Model = None,
    save_model: Annotated[Path | None, _path("--save-model", "Write the model at the end.")] = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
    decimal_mark: options.DecimalMark = None,
    minor_units: options.MinorUnits = None,
    config: options.Config = None,
) -> None:
    """Score files in time order: alerts as JSON Lines on stdout, a summary on stderr.

    \b
    Examples:
      cardwatch run transactions.csv > alerts.jsonl
      cardwatch run export.xlsx --map 'customer_id=CARD NUMBER' --map timestamp=Date
      cardwatch run today.parquet --state state/ --labels chargebacks.csv
      cardwatch run history.parquet --label-delay 7d --scores scores.parquet --report report.html
    """
    started = time.monotonic()
    if not files and sys.stdin.isatty():
        raise CardwatchError("name a file to score, such as: cardwatch run transactions.csv")
    if sys.stdout is None:
        raise CardwatchError("standard output is closed, so the alerts would be lost")
    delay = (
        None
        if label_delay is None
        else parse_duration(label_delay, "--label-delay") // timedelta(microseconds=1)
    )

    from cardwatch.config import load_settings

    settings = load_settings(
        config,
        map=options.parse_map(mappings),
        timezone=timezone,
        date_order=date_order,
        decimal_mark=decimal_mark,
        minor_units=minor_units,
    )

    # The libraries' many objects live to the end. Collecting them would take a fifth of a short run.
    gc.disable()
    from cardwatch.files.results import Outputs
    from cardwatch.files.runner import Job, Progress, run_files

    gc.freeze()
    gc.enable()

    job = Job(
        files or [Path("-")],
        profiles,
        labels,
        delay,
        state,
        model,
        Outputs(scores, rejects, report, save_model),
    )
    status = _Status()
    try:
        summary = run_files(job, settings, sys.stdout.buffer, Progress(status.note, status.step))
    except BrokenPipeError:
        if state:
            status.note("Standard output closed early, so the state folder was left as it was.")
        raise
    finally:
        status.clear()
        gc.freeze()
    for line in summary.lines(time.monotonic() - started):
        status.note(line)


class _Status:
    """Progress on stderr: one changing line at a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        # Alerts on the same screen would run into a changing line.
        self._live = sys.stderr.isatty() and not sys.stdout.isatty()
        self._logged = time.monotonic()

    def note(self, message: str) -> None:
        self.clear()
        print(message, file=sys.stderr, flush=True)

    def step(self, message: str) -> None:
        if self._live:
            print(f"\r\x1b[K{message}", end="", file=sys.stderr, flush=True)
        elif time.monotonic() - self._logged >= _LOG_SECONDS:
            self._logged = time.monotonic()
            self.note(message)

    def clear(self) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
