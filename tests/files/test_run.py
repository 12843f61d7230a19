import gzip
import json
from datetime import timedelta

import polars as pl
import pytest

from cardwatch.engine.features import SCORERS
from cardwatch.errors import CardwatchError
from cardwatch.files import timeline
from cardwatch.records.tokens import token_of
from tests.support.cards import VISA, leaks, spaced, with_check_digit
from tests.support.program import cardwatch, start_cardwatch
from tests.support.runs import at, habit, purchase

THEFT = [*habit(), purchase("big", at(30), 900)]


@pytest.mark.parametrize("flags", [[], ["--label-delay", "3d"]])
def test_cutting_off_the_end_changes_no_earlier_score(run, traffic, flags):
    whole = run(traffic[0], *flags).scores
    for rows in (1, 4321, 15_000):
        assert run(traffic[0].head(rows), *flags).scores.equals(whole.head(rows))


@pytest.mark.parametrize("source", ["column", "file"])
def test_labels_that_have_not_arrived_change_no_score(run, traffic, source):
    rows, labels, _ = traffic
    arrival = rows["timestamp"][15_000]

    def scores(flipped):
        delay = timedelta(days=3 if source == "column" else 0)
        flip = (
            pl.col("is_fraud").cast(pl.Boolean) ^ ((pl.col("timestamp") + delay >= arrival) & flipped)
        ).alias("is_fraud")
        if source == "column":
            return run(rows.with_columns(flip), "--label-delay", "3d").scores
        return run(rows, "--labels", labels.with_columns(flip)).scores

    true, flipped = scores(False), scores(True)
    assert true.head(15_001).equals(flipped.head(15_001))
    assert not true.equals(flipped)


def test_an_is_fraud_column_needs_a_delay_to_affect_scores(run, traffic):
    rows = traffic[0]
    assert run(rows).scores.equals(run(rows.drop("is_fraud")).scores)
    assert "--map is_fraud=COLUMN" in run(THEFT, "--label-delay", "7d").stderr


def test_a_delayed_column_is_a_label_file(run, traffic):
    rows = traffic[0]
    labels = rows.select("transaction_id", "customer_id", "is_fraud", pl.col("timestamp") + timedelta(days=3))
    assert run(rows, "--label-delay", "3d").scores.equals(run(rows, "--labels", labels).scores)


def test_batch_size_changes_no_score(run, traffic, monkeypatch):
    whole = run(traffic[0], "--label-delay", "3d")
    monkeypatch.setattr(timeline, "BATCH_ROWS", 777)
    assert run(traffic[0], "--label-delay", "3d").scores.equals(whole.scores)


def test_scores_do_not_depend_on_the_random_key(run, traffic):
    rows = traffic[0].drop("transaction_id")
    cards = {
        name: with_check_digit(f"4{number:014}") for number, name in enumerate(rows["customer_id"].unique())
    }
    source = run.file(rows.with_columns(pl.col("customer_id").replace(cards)))
    first, second = run(source, "--label-delay", "3d"), run(source, "--label-delay", "3d")
    assert first.scores.equals(second.scores)
    assert not {alert["customer_id"] for alert in first.alerts} & {
        alert["customer_id"] for alert in second.alerts
    } - {None}


def test_files_merge_in_time_order_and_ties_keep_input_order(run):
    first = [purchase("z", at(1), 1), purchase("y", at(1), 1), purchase("last", at(2), 1)]
    second = run.file(
        f"transaction_id,timestamp,customer_id,amount\nx,{at(1)},c1,1\nfirst,{at(0)},c1,1", ".csv"
    )
    assert run(first, second).scores["transaction_id"].to_list() == ["first", "z", "y", "x", "last"]


def test_scores_in_each_format(run, tmp_path):
    expected = run(THEFT)
    assert expected.scores.columns == ["transaction_id", "degree", "grade", *SCORERS]
    assert expected.scores["grade"].to_list() == [None] * 30 + [expected.alerts[0]["grade"]]
    for suffix, read in ((".csv", pl.read_csv), (".jsonl", pl.read_ndjson)):
        run(THEFT, "--scores", tmp_path / f"out{suffix}")
        assert read(tmp_path / f"out{suffix}", schema=expected.scores.schema).equals(expected.scores)


def test_a_fixed_model_does_not_learn(run, tmp_path, traffic):
    run(traffic[0], "--save-model", tmp_path / "model")
    outcome = run(traffic[0], "--model", tmp_path / "model", "--save-model", tmp_path / "again")
    assert len({alert["model_version"] for alert in outcome.alerts}) == 1
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_the_report_gets_the_labels_without_a_delay(run, tmp_path, traffic):
    run(traffic[0], "--report", tmp_path / "labelled.html")
    run(traffic[0].drop("is_fraud"), "--report", tmp_path / "plain.html")
    labelled, plain = ((tmp_path / name).read_text().lower() for name in ("labelled.html", "plain.html"))
    assert labelled.count("precision") > plain.count("precision")


def test_mistakes_are_refused_before_any_work(run, tmp_path):
    source = run.file(THEFT)
    for arguments, message in [
        ([tmp_path / "absent.csv"], "No such file"),
        ([source, "--scores", source], "would overwrite"),
        ([source, "--scores", tmp_path / "scores.xls"], "use one of .parquet"),
        ([source, "--report", tmp_path / "absent/report.html"], "does not exist"),
        ([source, "--model", source], "not a Cardwatch model"),
        ([source, "--map", "amount"], "FIELD=COLUMN"),
        ([source, "--label-delay", "7"], "such as 12h or 7d"),
        ([[purchase("a", "never", 1)] * 2], "all 2 rows were rejected.*line 1: timestamp"),
    ]:
        with pytest.raises(CardwatchError, match=message):
            run(*arguments)


def test_gzipped_csv_on_stdin(run, tmp_path):
    (tmp_path / "in").write_bytes(gzip.compress(pl.DataFrame(THEFT).write_csv().encode()))
    with (tmp_path / "in").open("rb") as stream:
        done = cardwatch("run", "-", stdin=stream)
    assert [json.loads(line) for line in done.stdout.splitlines()] == run(THEFT).alerts
    assert "Scored 31 transactions" in done.stderr


def test_rejects_sent_to_stderr_join_its_log(run, tmp_path):
    with (tmp_path / "log").open("a") as log:
        source = run.file([*THEFT, purchase("bad", "never", 1)])
        assert start_cardwatch("run", source, "--rejects", "/dev/stderr", stderr=log).communicate(
            timeout=300
        )[0]
    assert all(words in (tmp_path / "log").read_text() for words in ('"line":32', "Scored 31"))


def test_the_token_command():
    key = {"CARDWATCH_SECRET": "key"}
    assert cardwatch("token", input=f"{spaced(VISA)}\n", variables=key).stdout == token_of(VISA, "key") + "\n"
    assert "CARDWATCH_SECRET" in cardwatch("token", input=VISA, status=2).stderr
    assert "not a card number" in cardwatch("token", input=VISA[:-1] + "2", variables=key, status=2).stderr
    refused = cardwatch("token", VISA, variables=key, status=2)
    assert "history" in refused.stderr and not leaks(VISA, refused.stderr)
