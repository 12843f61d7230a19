"""`cardwatch outliers` and `cardwatch audit`, in this process: each start would load scikit-learn again."""

import csv
import io
import json
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from cardwatch.cli.main import app
from cardwatch.errors import CardwatchError
from cardwatch.outliers import METHODS
from tests.support.banks import planted_bank
from tests.support.docs import blocks, run_shell

SEVEN = "x,y\n2,4\n3,2\n1,1\n4,3\n1,6\n5,3\n4,2\n"
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(table, options="", command="outliers"):
        (tmp_path / "table.csv").write_text(table if isinstance(table, str) else table.write_csv())
        result = CliRunner().invoke(app, [command, "table.csv", *options.split()], catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        result.rows = list(csv.DictReader(io.StringIO(result.stdout))) if command == "outliers" else None
        return result

    return run


def cloud():
    X = np.vstack([np.random.default_rng(0).normal(size=(150, 2)) * [1, 1000], [[15, 15_000]]])
    return pl.DataFrame(X, ["x", "y"]).with_columns(label=pl.Series([0] * 5 + [None] * 145 + [1]))


def flagged(result):
    return [number for number, row in enumerate(result.rows) if row["outlier"] == "true"]


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_a_plain_outlier_despite_gaps_and_draws_it(run, tmp_path, method):
    table = cloud()
    table[7, "x"] = table[9, "y"] = None
    result = run(table, f"--method {method} --label label --plot plot.html")
    scores = [float(row["score"]) for row in result.rows]
    assert len(scores) == 151 and np.isfinite(scores).all() and scores[150] == max(scores)
    assert 150 in flagged(result) and len(flagged(result)) < 12
    assert "row 151: score" in (tmp_path / "plot.html").read_text()


def test_db_on_the_seven_points_is_unscaled(run):
    result = run(SEVEN, "--method db --set d=3 --set p=4")
    assert [row["score"] for row in result.rows] == list("2152532") and flagged(result) == [2, 4]


def test_lists_of_p_and_d_give_counts(run):
    result = run(SEVEN, "--method db --set d=3,10 --set p=[2,4]")
    assert result.stdout == "p,d,outliers\n2,3,6\n2,10,0\n4,3,2\n4,10,0\n"


@pytest.mark.parametrize(
    ("options", "score"),
    [
        ("", 70 / 20),
        ("--scale none", 70),
        ("--scale none --round -2", 100),
        ("--scale decimal", 0.07),
        ("--scale minmax --range=-5,5", 7),
        ("--scale zscore", 70 / 1256**0.5),
    ],
)
def test_scaling_and_rounding(run, options, score):
    result = run("x\n0\n10\n20\n30\n100\n", f"--set k=1 {options}")
    assert float(result.rows[-1]["score"]) == pytest.approx(score)


def test_cells_are_written_back_as_they_were_but_never_as_formulas(run):
    result = run('id,note,x,score\n007,"a, b",-1.50,1\n008,=1+1,2e0,2\n900,,3,3\n', "--set k=1")
    assert [list(row.values())[:4] for row in result.rows] == [
        ["007", "a, b", "-1.50", "1"],
        ["008", "'=1+1", "2e0", "2"],
        ["900", "", "3", "3"],
    ]
    assert list(result.rows[0]) == ["id", "note", "x", "input_score", "score", "outlier"]
    assert "Columns: x, score." in result.stderr


def test_a_tiny_table_with_a_list_column(tmp_path):
    pl.DataFrame({"x": [1, 3, 4, 5, 100], "tags": [[1, 2]] * 5}).write_parquet(path := tmp_path / "t.parquet")
    lines = CliRunner().invoke(app, ["outliers", str(path), "--scale", "none"]).stdout.splitlines()
    assert lines[-1] == '100,"[1, 2]",96.0,true'


def test_a_choice_of_columns(run):
    result = run("a,b\n1,0\n2,0\n3,500\n4,0\n", "--columns a --scale none --set k=1")
    assert {row["score"] for row in result.rows} == {"1.0"}


@pytest.mark.parametrize(
    ("column", "known", "rest", "option"),
    [
        ("label", "0", "-1", "label"),
        ("label", "Normal", "", "label"),
        ("checked", "1", "", "checked"),
        ("is_normal", "true", "false", "is_normal"),
        ("verdict", "cleared", "open", "verdict=cleared"),
    ],
)
def test_labels_as_people_write_them(run, column, known, rest, option):
    lines = [f"{x},{known if x == 3 else rest}" for x in [*range(40), *range(500, 520)]]
    result = run("\n".join([f"x,{column}", *lines]), f"--method normal-only --label {option}")
    assert flagged(result) == list(range(40, 60))


def test_methods_name_what_they_found(run):
    X = np.random.default_rng(0).normal(size=(200, 20))
    X[:5, [2, 9]] += 7
    table = pl.DataFrame(X, [f"f{column}" for column in range(20)]).with_columns(y=np.arange(200) < 5)
    assert "apart: f2, f9." in run(table, "--method outliers-only --label y").stderr
    pairs = "city,coin\n" + "Paris,EUR\nLeeds,GBP\n" * 50 + "Paris,GBP\n"
    assert run(pairs, "--method categorical").rows[-1]["because"] == "city + coin"
    assert run(cloud().drop("label"), "--method hierarchy").rows[-1]["level"] == "1"


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (SEVEN, "--method lfo", "Did you mean lof"),
        (SEVEN, "--method lof --set epsilom=1", "Did you mean epsilon"),
        (SEVEN, "--set k", "KEY=VALUE"),
        (SEVEN, "--set k=0", "k should be greater than or equal to 1"),
        (SEVEN, "--method clusters --set algorithm=kmeans", "'dbscan' or 'birch'"),
        (SEVEN, "--method cells --set d=1,2", "need --method db"),
        (SEVEN, "--method nested-loop --set n=2 --set d=1", "not both"),
        (SEVEN, "--method normal-only", "--label"),
        (SEVEN, "--method outliers-only --label x", "label '2' in row 1"),
        (SEVEN, "--columns x,z", "'z' is not a column"),
        (SEVEN, "--scale minmax --range 3,1", "lower number first"),
        (SEVEN, "--plot plot.png", ".html or .svg"),
        ("x\n1\n", "", "at least two rows"),
        ("2,4\n3,2\n1,1\n", "", "add a header line"),
        ("x\na\nb\n", "", "--method categorical"),
        ("x,y\n1,1\n2,inf\n", "", "'y' is infinite or too large in row 2"),
        ("x,y\n" + "1,1\n" * 20 + "2,1o\n", "", "row 21 has '1o'"),
    ],
)
def test_errors_name_the_cause(run, table, options, message):
    with pytest.raises(CardwatchError, match=re.escape(message)):
        run(table, options)


def test_names_stay_text_in_plots_and_in_the_terminal(run, tmp_path):
    table = cloud().rename({"x": SCRIPT, "y": "y\x1b[2J"}).drop("label")
    for name in ("plot.html", "plot.svg"):
        assert "\x1b" not in run(table, f"--plot {name}").stderr
        assert "<script" not in (tmp_path / name).read_text()
    assert SCRIPT in "".join(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())


def test_audit_writes_findings_and_a_report_and_reports_bad_rows(run, tmp_path):
    profiles = planted_bank("simulated", 2000).with_columns(pl.col("customer_id", "region") + SCRIPT)
    text = profiles.drop("planted").rename({"annual_income": "Salary"}).write_csv() + "bad,old\n"
    result = run(text, "--report audit.html --map annual_income=Salary", "audit")
    findings = [json.loads(line) for line in result.stdout.splitlines()]
    assert {finding["kind"] for finding in findings} == {"global", "contextual", "collective"}
    assert all(bool(finding["customer_id"]) != bool(finding["members"]) for finding in findings)
    assert "1 rejected" in result.stderr and "Audited 2,000 customers" in result.stderr
    page = (tmp_path / "audit.html").read_text()
    assert page.count("<svg") == 3 and "&lt;script" in page and "<script" not in page


@pytest.mark.parametrize("columns", [["age"], ["region", "annual_income", "average_balance"]])
def test_audit_reports_on_few_columns(run, tmp_path, columns):
    run(planted_bank("simulated", 300).select("customer_id", *columns), "--report audit.html", "audit")
    assert "too few customers have" in (tmp_path / "audit.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"), [("--behaviour job", "one of age"), ("--context pets", "pets")]
)
def test_audit_checks_its_choices(run, options, message):
    with pytest.raises(CardwatchError, match=message):
        run("customer_id\na\n", options, "audit")


@pytest.mark.parametrize("page", ["docs/methods.md", "docs/audit.md"])
def test_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = "".join(run_shell(script, tmp_path).stdout for script in blocks(page, "sh"))
    assert all(text in printed for text in blocks(page, "text"))
    for code in blocks(page, "python"):
        exec(code, {})
