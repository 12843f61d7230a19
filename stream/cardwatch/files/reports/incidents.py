"""The top incidents, each with a plot of the transactions around it."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from cardwatch.files.reports.axes import Axis
from cardwatch.files.reports.charts import Series, scatter
from cardwatch.files.reports.record import Run
from cardwatch.records.alert import GRADE_DEGREES, GRADES, Alert
from cardwatch.records.events import DAY, SECOND, key_of

_CARDS, _GROUPS = 10, 2
_SIZE = (540, 210)
_MOST_POINTS = 300


class Incident(NamedTuple):
    peak: Alert
    alerts: int
    plot: Markup
    frauds: int  # in the plot, within a day of the peak


def card_incidents(run: Run, fraud: np.ndarray, window: int) -> list[Incident]:
    peaks = [peak for peak in run.peaks if peak.customer_id is not None][:_CARDS]
    return [_card_incident(run, fraud, peak, window) for peak in peaks]


def group_incidents(run: Run, fraud: np.ndarray) -> list[Incident]:
    """The highest few for each reason, so that many card tests don't crowd out a breach."""
    by_reason: defaultdict[str, list[Alert]] = defaultdict(list)
    for peak in run.peaks:
        if peak.customer_id is None:
            by_reason[peak.reasons[0].code].append(peak)
    return [_group_incident(run, fraud, peak) for peaks in by_reason.values() for peak in peaks[:_GROUPS]]


def _card_incident(run: Run, fraud: np.ndarray, peak: Alert, window: int) -> Incident:
    """The card's window up to the peak, and the day after it."""
    rows, moment = run.rows, _microseconds(peak)
    own = np.flatnonzero(rows["customer"] == np.uint64(key_of(peak.customer_id or "")))
    named = np.flatnonzero(rows["id"][own] == np.uint64(key_of(peak.transaction_id or "")))
    end = named[0] + 1 if len(named) else int((rows["time"][own] <= moment).sum())
    after = own[end:][rows["time"][own[end:]] <= moment + DAY][:window]
    shown = np.concatenate([own[max(end - 1 - window, 0) : end], after])
    if end:
        shown = shown[rows["currency"][shown] == rows["currency"][own[end - 1]]]
    reached = np.searchsorted(GRADE_DEGREES, rows["degree"][shown], side="right")
    series = [_series(run, shown[reached == 0], "ordinary", "faint", 3)]
    series += [_series(run, shown[reached == n], grade, grade, 4.5) for n, grade in enumerate(GRADES, 1)]
    series.append(_series(run, shown[fraud[shown]], "fraud", "ring", 7))
    frauds = int((fraud[shown] & (abs(rows["time"][shown] - moment) <= DAY)).sum())
    return _incident(run, peak, series, frauds)


def _group_incident(run: Run, fraud: np.ndarray, peak: Alert) -> Incident:
    """The members' last month, with their payments to the subject picked out if it is a merchant."""
    rows, moment = run.rows, _microseconds(peak)
    recent = np.flatnonzero((rows["time"] > moment - 30 * DAY) & (rows["time"] <= moment))
    theirs = recent[np.isin(rows["customer"][recent], np.array(list(map(key_of, peak.members)), np.uint64))]
    there = rows["merchant"][theirs] == np.uint64(key_of(peak.subject or ""))
    series = [
        _series(run, _thinned(theirs[~there]), "the members' transactions", "faint", 2),
        _series(run, _thinned(theirs[there]), "at this merchant", peak.grade, 3.5),
    ]
    return _incident(run, peak, series, int(fraud[theirs].sum()))


def _incident(run: Run, peak: Alert, series: list[Series], frauds: int) -> Incident:
    plot = scatter(series, Axis("time (UTC)", time=True), Axis("amount", log=True), _SIZE)
    return Incident(peak, run.incident_sizes[peak.incident_id], plot, frauds)


def _series(run: Run, shown: np.ndarray, name: str, colour: str, radius: float) -> Series:
    seconds, values = run.rows["time"][shown] / SECOND, run.rows["value"][shown]
    tips = [
        f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M}: {value:,.2f}, degree {degree:.1f}"
        for at, value, degree in zip(seconds, values, run.rows["degree"][shown], strict=True)
    ]
    return Series(name, seconds, abs(values), colour, tips, radius)


def _thinned(shown: np.ndarray) -> np.ndarray:
    return shown[:: len(shown) // _MOST_POINTS + 1]


def _microseconds(alert: Alert) -> int:
    return round(alert.timestamp.timestamp() * SECOND)
