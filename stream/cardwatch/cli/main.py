"""The `cardwatch` program: one module per command, gathered here."""

import io
import os
import sys
import traceback
from typing import Annotated, NoReturn

import typer

from cardwatch.cli import (
    alerts,
    audit,
    control,
    demo,
    outliers,
    produce,
    run,
    schema,
    settings,
    simulate,
    token,
    topics,
    worker,
)
from cardwatch.errors import CardwatchError

# Plain help: drawing it with rich would take longer than everything else in `--help`.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

app.command()(demo.demo)
app.command(short_help="Score files, with no broker.")(run.run)
app.command()(worker.worker)
app.command(short_help="Write a file to Kafka.")(produce.produce)
app.command()(alerts.alerts)
app.command(short_help="Write seeded, labelled card traffic.")(simulate.simulate)
app.command()(outliers.outliers)
app.command(short_help="Find outliers among customer profiles.")(audit.audit)
app.command(short_help="Set a snooze, a travel notice or a merchant list.")(control.control)
app.command()(control.controls)
app.command(context_settings={"allow_extra_args": True})(token.token)
app.command(short_help="Print a script that creates the topics and ACLs.")(topics.topics)
app.command()(settings.settings)
app.command()(schema.schema)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"cardwatch {version('cardwatch')}")
        raise typer.Exit


@app.callback()
def cardwatch(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """A streaming credit-card fraud monitor: transactions in, graded alerts out.

    \b
    Examples:
      cardwatch demo
      cardwatch run transactions.csv > alerts.jsonl
      cardwatch worker --brokers 127.0.0.1:9092
      cardwatch produce transactions.csv
      cardwatch alerts --grade high
    """


def main() -> None:
    """Exit with 0 on success, 2 for what the user can fix, 1 for any other failure and 130 on Ctrl-C."""
    try:
        status = app(prog_name="cardwatch", standalone_mode=False)
        sys.stdout.flush()
        sys.exit(status)
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except CardwatchError as error:
        _fail(f"cardwatch: {error}", 2)
    except typer.TyperException as error:
        usage = io.StringIO()
        error.show(usage)  # type: ignore[attr-defined]
        _fail(usage.getvalue().rstrip(), error.exit_code)
    except OSError as error:
        _fail(f"cardwatch: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}", 2)
    except MemoryError:
        _fail("cardwatch: out of memory", 1)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception:
        _fail(f"{traceback.format_exc()}cardwatch: this is a fault in Cardwatch. Please report it.", 1)


def _fail(message: str, status: int) -> NoReturn:
    """A message may quote the input or the command line, so it is made safe first."""
    from cardwatch.records.display import printable

    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    sys.exit(status)
