import io

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from cardwatch.simulate.traffic import Simulator
from tests.support.program import cardwatch


def test_stdout_and_files_hold_the_same_seeded_rows(tmp_path):
    options = ("--customers", 100, "--days", 12, "--seed", 4)
    outputs = ("t.parquet", "--profiles", "p.csv", "--labels", "l.jsonl")
    cardwatch("simulate", *outputs, *options, cwd=tmp_path)
    expected = Simulator(100, 4).take(12)
    assert_frame_equal(pl.read_parquet(tmp_path / "t.parquet"), expected.transactions)
    assert len(pl.read_csv(tmp_path / "p.csv")) == 100
    assert pl.read_ndjson(tmp_path / "l.jsonl")["transaction_id"].equals(expected.labels["transaction_id"])
    printed = io.StringIO(cardwatch("simulate", *options).stdout)
    assert_frame_equal(pl.read_ndjson(printed, schema=expected.transactions.schema), expected.transactions)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["t.xlsx"], "must end in one of"),
        (["nowhere/t.csv"], "does not exist"),
        (["t.csv", "--labels", "t.csv"], "different files"),
        (["t.csv", "--customers", 1_000_000], "redirect stdout"),
        (["t.csv", "--live"], "takes no PATH"),
        (["--name", "other"], "need --live"),
        (["--start", "2069-12-01"], "1990 to 2069"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_written(tmp_path, arguments, message):
    assert message in cardwatch("simulate", *arguments, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())
