"""`cardwatch outliers`: one outlier method on any table."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from cardwatch.cli.options import Config, DecimalMark
from cardwatch.errors import CardwatchError
from cardwatch.outliers import METHODS

_IN_DATA_UNITS = ("db", "nested-loop", "cells")


def outliers(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="Any file that `run` reads, or - for stdin.")
    ],
    method: Annotated[str, typer.Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")] = "knn",
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A parameter of the method. Repeatable."),
    ] = None,
    columns: Annotated[
        list[str] | None,
        typer.Option(
            "--columns", "--column", metavar="A,B", help="Use these.  [default: all numbers but ids]"
        ),
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Partial labels: 1 for an outlier, 0 for normal, or empty."),
    ] = None,
    scale: Annotated[
        Literal["none", "decimal", "minmax", "zscore", "robust"] | None,
        typer.Option(help=f"[default: robust, but none for {', '.join(_IN_DATA_UNITS)}]"),
    ] = None,
    limits: Annotated[
        str | None, typer.Option("--range", metavar="LOW,HIGH", help="Of --scale minmax.  [default: 0,1]")
    ] = None,
    digits: Annotated[
        int | None,
        typer.Option(
            "--round", min=-15, max=15, metavar="N", help="Smooth to N decimal places; -1 for tens."
        ),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Draw the rows, as .html or .svg.")
    ] = None,
    decimal_mark: DecimalMark = None,
    config: Config = None,
) -> None:
    """Score the rows of a table. Writes them in order as CSV, with `score` and `outlier` added.

    \b
    Examples:
      cardwatch outliers table.csv --method lof --set k=10 --plot plot.html
      cardwatch outliers table.csv --method db --set p=990 --set d=2.5 --columns age,income
      cardwatch outliers table.csv --method db --set p=980,990 --set d=1,2,4
      cardwatch outliers table.csv --method outliers-only --label is_fraud
    """
    from cardwatch.cli.outliers_method import choose_method, parse_range
    from cardwatch.cli.outliers_run import run_method
    from cardwatch.config import load_settings
    from cardwatch.files.atomic import check_writable
    from cardwatch.outliers import Preparer

    chosen = choose_method(method, assignments or [], label)
    scale = scale or ("minmax" if limits else "none" if chosen.name in _IN_DATA_UNITS else "robust")
    if limits and scale != "minmax":
        raise CardwatchError("--range needs --scale minmax")
    if plot:
        if plot.suffix.lower() not in (".html", ".htm", ".svg"):
            raise CardwatchError("--plot writes a page or a drawing: end its name with .html or .svg")
        if chosen.grid:
            raise CardwatchError("--plot needs one p and one d")
        check_writable(plot, "--plot")
    preparer = Preparer(scale, parse_range(limits or "0,1"), digits)
    settings = load_settings(config, decimal_mark=decimal_mark)
    run_method(table, settings, chosen, preparer, columns or [], label, plot)
