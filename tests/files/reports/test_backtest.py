import html
import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score

from cardwatch.engine.features import SCORERS
from cardwatch.engine.local import Engine
from cardwatch.engine.settings import EngineSettings
from cardwatch.files.reports.backtest import Backtest, Study
from cardwatch.files.reports.record import Recorder
from cardwatch.simulate.traffic import Simulator
from tests.support.docs import block, run_shell
from tests.support.simulated import events_of

HOSTILE = "<script>alert(1)</script>"
TABLE = Simulator(400, seed=2).take(30).transactions


def scored_in_batches(table):
    engine, events = Engine(EngineSettings()), events_of(table)
    batches = [engine.score(events[start : start + 5000]) for start in range(0, len(events), 5000)]
    return batches, events.rows["id"][table["is_fraud"].to_numpy() == 1]


def page_of(batches, frauds, folder):
    report = Backtest(EngineSettings())
    for scored in batches:
        report.add(scored)
    report.write(folder / "report.html", frauds)
    page = (folder / "report.html").read_text(encoding="utf-8")
    assert not re.search(r"\b(nan|inf|None)\b|<script|<link|src=|href=|url\(", page)
    return page


def study_of(batches, frauds):
    recorder = Recorder()
    for scored in batches:
        recorder.add(scored)
    return Study(recorder.finish(), frauds)


@pytest.fixture(scope="module")
def run():
    return scored_in_batches(TABLE)


def test_the_figures_equal_a_plain_count(run):
    study = study_of(*run)
    rows = TABLE.with_columns(degree=np.concatenate([scored.degree for scored in run[0]]))
    for ranking, column in [(study.by_degree, "degree"), (study.by_amount, "amount")]:
        expected = average_precision_score(rows["is_fraud"], rows[column])
        assert ranking.average_precision() == pytest.approx(expected)

    def loss(rows):
        return rows.filter(is_fraud=1, status="approved", kind="purchase")["amount"].sum()

    medium, flagged = study.grades()[1], rows.filter(pl.col("degree") >= 3)
    assert medium["precision"] == pytest.approx(flagged["is_fraud"].mean())
    assert medium["money"] == pytest.approx(loss(flagged) / loss(rows))
    assert medium["alerts"] == sum(alert.grade == "medium" for scored in run[0] for alert in scored.alerts)
    assert [row["daily"] for row in study.budgets()] == [1, 2, 5, 10, 20, 50]
    for row in study.budgets():
        wanted = row["daily"] * 30
        assert (rows["degree"] > row["degree"]).sum() < wanted <= (rows["degree"] >= row["degree"]).sum()


def test_with_labels_it_has_every_section_and_the_top_incident_first(run, tmp_path):
    page = page_of(*run, tmp_path)
    sections = [
        "Alerts per day",
        "Precision and recall",
        "Money caught",
        "Card precision at k",
        "threshold for",
    ]
    assert all(words in page for words in [*sections, *(f"<code>{name}</code>" for name in SCORERS)])
    alerts = [alert for scored in run[0] for alert in scored.alerts if alert.customer_id]
    top = max(alert.degree for alert in alerts)
    first = html.unescape(page.split("<article")[1])
    assert any(alert.degree == top and alert.reasons[0].text in first for alert in alerts)
    assert f"degree {top:.1f}</title>" in first


def test_an_incident_across_cards_lists_its_members(run, tmp_path):
    groups = [alert for scored in run[0] for alert in scored.alerts if alert.customer_id is None]
    top = max(groups, key=lambda alert: alert.degree)
    section = page_of(*run, tmp_path).split("Top incidents across cards")[1]
    assert all(text in section for text in [top.subject, *top.members])


def test_without_labels_or_without_frauds_it_says_so(run, tmp_path):
    unlabelled = page_of(run[0], None, tmp_path)
    assert (
        "Precision" not in unlabelled and "--labels" in unlabelled and "What each scorer adds" in unlabelled
    )
    assert "No label marks" in page_of(run[0], np.array([], np.uint64), tmp_path)


def test_without_alerts_or_transactions_it_says_so(run, tmp_path):
    assert "no alerts" in page_of([replace(scored, alerts=[]) for scored in run[0]], run[1], tmp_path)
    assert "No transaction was scored" in page_of([], None, tmp_path)


@pytest.mark.parametrize("size", [1, 2, 10])
@pytest.mark.parametrize("amount", [0.0, 9.99, -5.0])
def test_a_few_rows_that_are_all_fraud(size, amount, tmp_path):
    table = TABLE.head(size).with_columns(is_fraud=1, amount=amount)
    assert "Card precision at k" in page_of(*scored_in_batches(table), tmp_path)


def test_money_is_not_added_across_currencies():
    table = TABLE.head(3).with_columns(
        is_fraud=1,
        kind=pl.lit("purchase"),
        status=pl.lit("approved"),
        amount=pl.Series([40.0, 6000, 2]),
        currency=pl.Series(["EUR", "JPY", "EUR"]),
    )
    study = study_of(*scored_in_batches(table))
    assert (study.loss, study.currency, study.other_currencies) == (42, "EUR", 1)


def test_one_stray_date_does_not_thin_out_the_daily_figures():
    stray = TABLE.head(1).with_columns(pl.col("timestamp").dt.offset_by("-20y"), transaction_id=pl.lit("old"))
    assert study_of(*scored_in_batches(pl.concat([stray, TABLE.head(100)]))).days == 2


def test_input_text_stays_text(tmp_path):
    fields = pl.col("customer_id", "merchant_id", "category", "transaction_id")
    table = TABLE.head(8000).with_columns(fields + HOSTILE)
    assert html.escape(HOSTILE) in page_of(*scored_in_batches(table), tmp_path)


def test_the_docs_example_writes_a_report(tmp_path):
    run_shell(block("docs/backtest.md", "sh"), tmp_path)
    assert "Precision and recall" in (tmp_path / "report.html").read_text(encoding="utf-8")
