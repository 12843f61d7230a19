"""The page behind `cardwatch audit --report`."""

from collections import Counter
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl
from markupsafe import Markup

from cardwatch.audit.finding import Finding, label
from cardwatch.audit.run import Audit
from cardwatch.files.reports.axes import Axis
from cardwatch.files.reports.charts import Series, scatter
from cardwatch.files.reports.page import write_page
from cardwatch.outliers.base import sample_rows
from cardwatch.records.alert import GRADES, AlertKind

_MOST_OTHERS, _MOST_DOTS, _MOST_LISTED = 2500, 500, 25
_COLOURS = {"global": "high", "contextual": "medium", "collective": "main"}
_SIZE = (540, 340)


def write_report(path: Path, audit: Audit) -> None:
    profiles, names = audit.population.profiles, audit.population.names
    found = {kind: [one for one in audit.findings if one.kind == kind] for kind in get_args(AlertKind)}
    rows = {kind: _rows_of(profiles, findings) for kind, findings in found.items()}
    flagged = np.unique(np.concatenate(list(rows.values())))
    others = sample_rows(np.delete(np.arange(len(profiles)), flagged), _MOST_OTHERS, seed=0)

    def chart(x: pl.Series, y: pl.Series, *kinds: str) -> Markup:
        series = [Series("other customers", x[others], y[others], "faint", radius=1.8)]
        for kind in kinds:
            shown = sample_rows(rows[kind], _MOST_DOTS, seed=0)
            series.append(Series(kind, x[shown], y[shown], _COLOURS[kind], audit.population.ids(shown)))
        return scatter(series, _axis(x), _axis(y), _SIZE)

    charts = {}
    if len(names) > 1:
        x, y = sorted(names, key=lambda name: name == "age")[:2]
        charts["Among all customers"] = chart(profiles[x], profiles[y], "global", "collective")
    if audit.contextual and audit.contextual.judged:
        usual = pl.Series("usual among peers", audit.contextual.usual, nan_to_null=True)
        charts["Beside their peers"] = chart(usual, profiles[audit.contextual.behaviour], "contextual")
    if profiles["home_latitude"].count() and profiles["home_longitude"].count():
        charts["Where they live"] = chart(profiles["home_longitude"], profiles["home_latitude"], "collective")

    write_page(
        path,
        "audit.html",
        audit=audit,
        customers=len(profiles),
        figures=[label(name) for name in names],
        flagged=len(flagged),
        found=found,
        people={kind: len(members) for kind, members in rows.items()},
        suggestions=Counter(finding.suggestion for finding in found["contextual"]),
        grades={kind: Counter(finding.grade for finding in findings) for kind, findings in found.items()},
        grade_names=GRADES,
        charts=charts,
        most=_MOST_LISTED,
    )


def _rows_of(profiles: pl.DataFrame, findings: list[Finding]) -> np.ndarray:
    ids = [name for finding in findings for name in (*finding.members, finding.customer_id)]
    return np.flatnonzero(profiles["customer_id"].is_in(ids).to_numpy())


def _axis(values: pl.Series) -> Axis:
    """Money is drawn on a logarithmic axis, unless it is often zero or owed."""
    money = not values.name.startswith(("age", "home_"))
    return Axis(label(values.name), log=money and (values <= 0).sum() <= 0.01 * values.count())
