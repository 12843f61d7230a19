"""The audit: three kinds of finding from one table of profiles."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from cardwatch.audit.areas import Areas
from cardwatch.audit.collective import describe, find_groups
from cardwatch.audit.contextual import Contextual
from cardwatch.audit.finding import Finding, label
from cardwatch.audit.overall import Overall
from cardwatch.audit.population import FEWEST, FIGURES, Population, is_usable
from cardwatch.errors import CardwatchError
from cardwatch.records.alert import GRADE_DEGREES, GRADES, Grade

_CONTEXT = ("annual_income", "annual_expense")
_TYPES = dict.fromkeys(("customer_id", "job", "region"), pl.String()) | dict.fromkeys(
    (*FIGURES, "home_latitude", "home_longitude"), pl.Float64()
)
# Each kind gets a third of the false alarms that a degree allows.
_ALLOWANCE = 1 / 3


@dataclass
class Audit:
    """`findings` go from the strongest down. `notes` say what the profiles didn't allow."""

    population: Population
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    contextual: Contextual | None = None


def audit(
    profiles: pl.DataFrame,
    behaviour: str = "average_balance",
    context: Sequence[str] | None = None,
    grade: Grade = "low",
) -> Audit:
    """Audit a table with `customer_id` and any of `Profile`'s other columns, reporting from `grade` up.

    The members of a group get no global findings of their own.
    """
    context = choose_context(behaviour, context)
    least = GRADE_DEGREES[GRADES.index(grade)]
    population = Population(_one_row_each(profiles))
    if not population.names:
        raise CardwatchError(
            f"nothing to audit: at least {FEWEST} customers must have one of {', '.join(FIGURES)}, "
            "and not all the same value"
        )
    result, ordinary = Audit(population), np.ones(len(population), bool)

    # Who is in a group or unlike everyone doesn't depend on the grade asked for.
    lowest, areas = GRADE_DEGREES[0], Areas(population.profiles)
    if not areas.known:
        result.notes.append("No collective findings: they need region, or home latitude and longitude.")
    for group in find_groups(population, areas, lowest) if areas.known else ():
        result.findings.append(describe(group, population, areas))
        ordinary[group.rows] = False

    overall = Overall(population, behaviour, _ALLOWANCE)
    strange = np.flatnonzero(ordinary & (overall.degrees >= lowest))
    result.findings += overall.findings(strange, lowest)
    # An extreme behaviour is not ordinary overall, and a very extreme context has no peers.
    comparable = (overall.of([behaviour]) < lowest) & (overall.of(context) < 2 * lowest)
    comparable &= ordinary | (overall.degrees < lowest)
    ordinary[strange] = False

    usable = [name for name in context if is_usable(population.profiles[name])]
    lacking = " and ".join(
        label(name) for name in (behaviour, *context) if name not in (*usable, *population.names)
    )
    if behaviour in population.names and usable:
        result.contextual = Contextual(population, behaviour, usable, ordinary, comparable, _ALLOWANCE)
        result.findings += result.contextual.findings(np.flatnonzero(result.contextual.degrees >= lowest))
        if lacking:
            result.notes.append(
                f"Peers were chosen without {lacking}: too few customers have differing values."
            )
    else:
        result.notes.append(f"No contextual findings: too few customers have {lacking}.")

    result.findings = sorted(
        (found for found in result.findings if found.degree >= least), key=lambda found: -found.degree
    )
    return result


def choose_context(behaviour: str, context: Sequence[str] | None) -> Sequence[str]:
    """Check both. The default context is income and expense, less the behaviour if it is one of them."""
    if behaviour not in FIGURES:
        raise CardwatchError(f"the behaviour must be one of {', '.join(FIGURES)}, not {behaviour!r}")
    allowed = [name for name in _TYPES if name not in ("customer_id", behaviour)]
    if wrong := [name for name in context or () if name not in allowed]:
        raise CardwatchError(f"the context of {behaviour} takes {', '.join(allowed)}, not {wrong[0]!r}")
    return list(dict.fromkeys(context or (name for name in _CONTEXT if name != behaviour)))


def _one_row_each(profiles: pl.DataFrame) -> pl.DataFrame:
    """Every column, each customer's last profile, and an order that doesn't depend on the file's."""
    if "customer_id" not in profiles.columns:
        raise CardwatchError("profiles need a customer_id column")
    table = profiles.with_columns(pl.lit(None).alias(name) for name in _TYPES if name not in profiles.columns)
    table = table.select(pl.col(name).cast(dtype) for name, dtype in _TYPES.items())
    numbers = pl.col(pl.Float64)
    table = table.with_columns(pl.when(numbers.is_finite()).then(numbers).name.keep())
    return table.unique("customer_id", keep="last").sort("customer_id")
