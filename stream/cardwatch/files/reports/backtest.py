"""The page that `cardwatch run --report` writes."""

from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from markupsafe import Markup

from cardwatch.engine.features import SCORERS
from cardwatch.engine.settings import EngineSettings
from cardwatch.engine.sheet import Scored
from cardwatch.files.reports.axes import Axis, percent
from cardwatch.files.reports.charts import Series, bars, lines
from cardwatch.files.reports.evaluation import Ranking, card_precision
from cardwatch.files.reports.incidents import card_incidents, group_incidents
from cardwatch.files.reports.page import write_page
from cardwatch.files.reports.record import Recorder, Run
from cardwatch.records.alert import GRADE_DEGREES, GRADES, grade_of
from cardwatch.records.events import DAY, SECOND

Row = dict[str, Any]

_ROUND_NUMBERS = [first * 10**power for power in range(7) for first in (1, 2, 5)]
_MOST_BARS = 370
_RAISED = 0.01  # a scorer is raised on the top share of its own values


class Backtest:
    """Give it every scored batch, then write the page."""

    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings
        self._recorder = Recorder()

    def add(self, scored: Scored) -> None:
        self._recorder.add(scored)

    def write(self, path: Path, frauds: np.ndarray | None) -> None:
        """`frauds` holds the id keys of the known frauds, or is None if the run had no labels."""
        run = self._recorder.finish()
        if run is None:
            write_page(path, "backtest.html", study=None)
            return
        study = Study(run, frauds)
        write_page(
            path,
            "backtest.html",
            study=study,
            cards=card_incidents(run, study.fraud, self._settings.window),
            groups=group_incidents(run, study.fraud),
        )


class Study:
    """The page's figures, for the template to call."""

    def __init__(self, run: Run, frauds: np.ndarray | None) -> None:
        self.run, rows = run, run.rows
        self.has_labels = frauds is not None
        known = pl.Series([] if frauds is None else frauds, dtype=pl.UInt64)
        self.fraud = pl.Series(rows["id"]).is_in(known.implode()).to_numpy()
        self.frauds = int(self.fraud.sum())
        self._cards = pl.Series(rows["customer"]).unique(maintain_order=True)
        self.customers = len(self._cards)
        self._day = rows["time"] // DAY
        self._first, last = int(self._day.min()), int(self._day.max())
        self._span = last - self._first + 1
        # Only days with traffic, so that one stray date or a gap doesn't thin out every daily figure.
        self.days = int(np.count_nonzero(np.bincount(self._day - self._first)))
        self.first_day, self.last_day = _date(self._first), _date(last)

        # Money is never added up across currencies.
        commonest = pl.Series(rows["currency"]).mode().sort()[0]
        comparable = rows["currency"] == np.uint64(commonest)
        self.currency = run.currencies[commonest]
        self.other_currencies = int((~comparable).sum())
        self._loss = np.where(rows["spent"] & comparable, rows["value"], 0)
        self._amount = np.where(comparable, rows["value"], 0)
        self.loss = float(self._loss[self.fraud].sum())
        self.by_degree = Ranking(rows["degree"], self.fraud, self._loss)
        self.by_amount = Ranking(self._amount, self.fraud, self._loss)

    def daily_chart(self) -> Markup:
        """Over a long run, each bar is the mean of several days."""
        step = -(-self._span // _MOST_BARS)
        starts = np.arange(0, self._span, step)
        lengths = np.minimum(self._span - starts, step)
        bar = np.clip(self.run.alert_days - self._first, 0, self._span - 1) // step
        series = []
        for place, grade in enumerate(GRADES):
            daily = np.bincount(bar[self.run.alert_grades == place], minlength=len(starts)) / lengths
            tips = [
                f"{_date(self._first + start)}: {round(count, 1):g} {grade}"
                for start, count in zip(starts.tolist(), daily.tolist(), strict=True)
            ]
            series.append(Series(grade, (self._first + starts) * (DAY // SECOND), daily, grade, tips))
        label = "day (UTC)" if step == 1 else f"day (UTC); each bar is the mean of {step} days"
        return bars(series[::-1], Axis(label, time=True), Axis("alerts a day"), step * DAY // SECOND)

    def precision_chart(self) -> Markup:
        series = [Series(name, *ranking.curve(200), colour) for name, ranking, colour in self._rivals()]
        return lines(series, _share("recall"), _share("precision"))

    def money_chart(self) -> Markup:
        series = []
        for name, ranking, colour in self._rivals():
            thresholds = ranking.threshold(
                np.geomspace(1 + self.frauds // 100, len(self.run), 150).astype(int)
            )
            daily = ranking.flagged(thresholds) / self.days
            series.append(Series(name, daily, ranking.money_share(thresholds), colour))
        return lines(series, Axis("transactions flagged a day", log=True), _share("fraud money caught"))

    def grades(self) -> list[Row]:
        return [
            {"grade": grade, "alerts": int((self.run.alert_grades == place).sum())} | self._at(degree)
            for place, (grade, degree) in enumerate(zip(GRADES, GRADE_DEGREES, strict=True))
        ]

    def budgets(self) -> list[Row]:
        """For round numbers of alerts a day, up to a tenth of the traffic."""
        affordable = [n for n in _ROUND_NUMBERS if n * self.days <= len(self.run) / 10][-9:]
        degrees = [float(self.by_degree.threshold(n * self.days)) for n in affordable]
        return [
            {"daily": n, "grade": grade_of(degree)} | self._at(degree)
            for n, degree in zip(affordable, degrees, strict=True)
        ]

    def card_precisions(self) -> list[Row]:
        rows = self.run.rows
        columns = {"degree": rows["degree"], "amount": self._amount, "fraud": self.fraud}
        card_days = (
            pl.DataFrame({"day": self._day, "card": rows["customer"], **columns})
            .group_by("day", "card")
            .max()
            .with_columns(pl.col("card").replace_strict(self._cards, np.arange(self.customers)))
            .sort(pl.col("day") * self.customers + pl.col("card"))
        )
        usual = len(card_days) / card_days["day"].n_unique()
        ks = [k for k in (1, 5, 10, 20, 50, 100) if k <= usual]
        ours, plain = (card_precision(card_days, score, ks) for score in ("degree", "amount"))
        return [{"k": k, "degree": a, "amount": b} for k, a, b in zip(ks, ours, plain, strict=True)]

    def scorers(self) -> list[Row]:
        """Of the frauds, or else of what reached `low`: the share on which each is raised, and alone."""
        judged = self.fraud if self.frauds else self.run.rows["degree"] >= GRADE_DEGREES[0]
        precisions, raised = [], np.empty((len(SCORERS), judged.sum()), bool)
        for place in range(len(SCORERS)):
            score = np.nan_to_num(self.run.scores[:, place], nan=-np.inf)
            ranking = Ranking(score, self.fraud, self._loss)
            precisions.append(ranking.average_precision())
            raised[place] = ranking.among_top(score[judged], _RAISED)
        shares = raised.sum(axis=1) / max(judged.sum(), 1)
        alone = (raised & (raised.sum(axis=0) == 1)).sum(axis=1) / max(judged.sum(), 1)
        return [
            {"name": SCORERS[n], "precision": precisions[n], "raised": shares[n], "alone": alone[n]}
            for n in np.argsort(-shares, kind="stable")
        ]

    def _rivals(self) -> list[tuple[str, Ranking, str]]:
        return [("amount rule", self.by_amount, "plain"), ("Cardwatch", self.by_degree, "main")]

    def _at(self, degree: float) -> Row:
        """What a threshold gives, and what the amount rule catches with as many alerts."""
        ours, threshold = self.by_degree, np.asarray(degree)
        flagged = int(ours.flagged(threshold))
        plain = self.by_amount.threshold(flagged) if flagged else np.asarray(np.inf)
        return {
            "degree": degree,
            "flagged": flagged,
            "precision": ours.precision(threshold),
            "recall": ours.recall(threshold),
            "money": ours.money_share(threshold),
            "amount_recall": self.by_amount.recall(plain),
            "amount_money": self.by_amount.money_share(plain),
        }


def _share(label: str) -> Axis:
    return Axis(label, limits=(0, 1), format=percent)


def _date(day: int) -> date:
    return date(1970, 1, 1) + timedelta(day)
