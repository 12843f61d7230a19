"""`cardwatch audit`: strange customers and groups among profiles."""

import sys
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

import typer

from cardwatch.cli.kafka_options import notify
from cardwatch.cli.options import Config, DecimalMark, Map, parse_map


def audit(
    customers: Annotated[
        Path, typer.Argument(metavar="CUSTOMERS", help="A file of profiles, or - for stdin.")
    ],
    report: Annotated[Path | None, typer.Option(metavar="PATH", help="Write an HTML report too.")] = None,
    behaviour: Annotated[
        str, typer.Option("--behaviour", "--behavior", metavar="FIELD", help="What to compare with peers.")
    ] = "average_balance",
    context: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="What makes peers.  [default: annual_income,annual_expense]"),
    ] = None,
    grade: Annotated[
        Literal["low", "medium", "high", "critical"], typer.Option(help="The lowest grade to report.")
    ] = "low",
    mappings: Map = None,
    decimal_mark: DecimalMark = None,
    config: Config = None,
) -> None:
    """Find global, contextual and collective outliers among customer profiles. Writes JSON Lines.

    \b
    Examples:
      cardwatch audit customers.csv --report audit.html > findings.jsonl
      cardwatch audit customers.csv --behaviour credit_limit --context annual_income,age --grade high
    """
    import msgspec

    from cardwatch.audit import run
    from cardwatch.config import load_settings
    from cardwatch.files.atomic import check_writable
    from cardwatch.files.reader import read_profiles
    from cardwatch.files.summary import reject_lines

    fields = run.choose_context(behaviour, [name.strip() for name in context.split(",")] if context else None)
    if report:
        check_writable(report, "--report")
    settings = load_settings(config, map=parse_map(mappings), decimal_mark=decimal_mark)
    profiles, reading = read_profiles(customers, settings)
    for line in reject_lines([reading]):
        notify(line)
    result = run.audit(profiles, behaviour, fields, grade)
    if report:
        from cardwatch.files.reports.audit import write_report

        write_report(report, result)
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(result.findings))
    kinds = Counter(finding.kind for finding in result.findings)
    members = sum(len(finding.members) for finding in result.findings)
    notify(
        f"Audited {len(result.population):,} customers. Findings: {kinds['global']:,} global, "
        f"{kinds['contextual']:,} contextual, {kinds['collective']:,} collective with {members:,} members."
    )
    for note in result.notes:
        notify(note)
