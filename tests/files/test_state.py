import os
import stat

import polars as pl
import pytest

from cardwatch.errors import CardwatchError
from cardwatch.files.state_folder import open_state_folder
from tests.support.cards import VISA
from tests.support.program import cardwatch, start_cardwatch
from tests.support.runs import at, habit, purchase

THEFT = [*habit(customer_id=VISA), purchase("big", at(30), 900, customer_id=VISA)]


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.mark.parametrize("case", ["plain", "label delay", "label file", "no ids", "dates", "fixed model"])
def test_parts_give_the_result_of_one_run(run, state, traffic, case):
    rows, labels, profiles = traffic
    flags = ["--profiles", run.file(profiles)]
    if case in ("label delay", "no ids", "dates"):
        flags += ["--label-delay", "3d"]
    if case in ("no ids", "dates"):
        rows = rows.drop("transaction_id")
    if case == "dates":
        rows = rows.with_columns(pl.col("timestamp").dt.date())
    if case == "label file":
        flags += ["--labels", run.file(labels)]
    if case == "fixed model":
        run(rows, "--save-model", run.folder / "model")
        flags += ["--model", run.folder / "model"]
    whole = run(rows, *flags)
    parts = [run(part, "--state", state, *flags) for part in (rows[:7001], rows[7001:7003], rows[7003:])]
    assert pl.concat(part.scores for part in parts).equals(whole.scores)
    assert on_cards(alert for part in parts for alert in part.alerts) == on_cards(whole.alerts)
    assert {alert["alert_id"] for part in parts for alert in part.alerts} == {
        alert["alert_id"] for alert in whole.alerts
    }


def on_cards(alerts):
    return [alert for alert in alerts if alert["customer_id"]]


def test_a_cut_between_identical_rows_loses_neither(run, state):
    rows = [purchase(None, at(0), 1), *[purchase(None, at(1), 5)] * 3, purchase(None, at(2), 1)]
    whole = run(rows).scores
    assert pl.concat(run(part, "--state", state).scores for part in (rows[:2], rows[2:])).equals(whole)
    assert run(rows[:2], rows[2:]).scores.equals(whole)
    assert [run(part, "--state", state).scores.height for part in (rows[2:], rows[:2], rows)] == [0, 0, 0]


def test_exports_that_overlap_count_each_row_once(run, state):
    rows = [purchase(None, at(day)[:10], amount) for day in range(4) for amount in (1, 2, 2)]
    parts = (rows[:6], rows[3:9], rows[3:])
    assert [run(part, "--state", state).scores.height for part in parts] == [6, 3, 3]


@pytest.mark.parametrize("dropped", [[], ["transaction_id"]])
def test_the_same_file_twice_counts_once(run, state, traffic, dropped):
    rows = traffic[0].drop(dropped)
    assert run(rows, "--state", state, "--label-delay", "3d").scores.height == rows.height
    before = (state / "state.bin").read_bytes()
    again = run(rows, "--state", state, "--label-delay", "3d")
    assert (again.scores.height, again.alerts) == (0, [])
    assert f"{rows.height:,} already counted" in again.stderr
    assert (state / "state.bin").read_bytes() == before


def test_the_folder_keeps_its_key_private_and_the_token_command_uses_it(run, state):
    run(THEFT[:-1], "--state", state)
    (alert,) = run(THEFT[-1:], "--state", state).alerts
    assert {stat.S_IMODE(path.stat().st_mode) for path in state.iterdir()} == {0o600}
    assert cardwatch("token", "--state", state, input=f"{VISA}\n").stdout == f"{alert['customer_id']}\n"


def test_a_changed_key_is_refused(run, state, tmp_path):
    run(THEFT, "--state", state)
    with pytest.raises(CardwatchError, match=r"another token key.*unset CARDWATCH_SECRET"):
        run(THEFT, "--state", state, secret="new")
    run(THEFT, "--state", tmp_path / "other", secret="first")
    for secret in ("second", None):
        with pytest.raises(CardwatchError, match=r"another token key.*: set CARDWATCH_SECRET"):
            run(THEFT, "--state", tmp_path / "other", secret=secret)
    assert not (tmp_path / "other/key").exists()


def test_damaged_or_newer_state_is_refused(run, state):
    run(THEFT, "--state", state)
    saved = (state / "state.bin").read_bytes()
    for changed, message in ((saved[:-1], "damaged"), (saved[:4] + b"\x63" + saved[5:], "format version 99")):
        (state / "state.bin").write_bytes(changed)
        with pytest.raises(CardwatchError, match=message):
            run(THEFT, "--state", state)


def test_two_runs_at_once_are_refused(run, state):
    with open_state_folder(state, None), pytest.raises(CardwatchError, match="another run is using"):
        run(THEFT, "--state", state)


def test_no_alert_is_lost_when_stdout_closes(run, state):
    reading, writing = os.pipe()
    os.close(reading)
    with start_cardwatch("run", run.file(THEFT), "--state", state, stdout=writing) as process:
        os.close(writing)
        assert "was left as it was" in process.communicate(timeout=300)[1]
    assert process.returncode != 0
    assert run(THEFT, "--state", state).alerted == {"big"}


def test_no_alert_is_lost_when_the_run_is_killed(run, state, traffic):
    source = run.file(traffic[0])
    whole = run(source)
    assert len(whole.stdout) > 20_000  # more than the pipe holds, so the run can't finish unread
    with start_cardwatch("run", source, "--state", state, pipesize=4096) as process:
        assert process.stdout.readline()
        process.kill()
    assert run(source, "--state", state).alerts == whole.alerts
