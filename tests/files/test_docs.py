import json
import re
import tomllib

import polars as pl

from cardwatch.records.fields import ALL_FIELDS
from cardwatch.records.intake import Intake
from cardwatch.records.rejects import CAUSES
from cardwatch.records.settings import InputSettings
from tests.support.docs import ROOT, block, blocks, run_shell

INPUT = (ROOT / "docs/input.md").read_text("utf-8")


def test_the_commands_for_files(tmp_path):
    done = run_shell("\n".join(blocks("docs/files.md", "bash")), tmp_path)
    assert pl.read_parquet(tmp_path / "scores.parquet").height == pl.read_csv(tmp_path / "traffic.csv").height
    assert pl.read_csv(tmp_path / "rejects.csv")["line"].to_list() == [5]
    assert "5,000 already counted" in done.stderr
    assert all((tmp_path / name).read_text() for name in ("alerts.jsonl", "first.jsonl", "rest.jsonl"))


def test_the_token_command(tmp_path):
    assert f"`{run_shell(block('docs/input.md', 'bash'), tmp_path).stdout.strip()}`" in INPUT


def test_the_sample_records():
    plain, nested = map(json.loads, blocks("docs/input.md", "json"))
    expected = Intake(InputSettings()).one(plain)
    mapped = Intake(InputSettings(**tomllib.loads(block("docs/input.md", "toml")))).one(nested)
    assert mapped.rows[["time", "customer", "currency"]] == expected.rows[["time", "customer", "currency"]]
    assert mapped.rows[["amount", "value"]].tolist() == [(50, 46)]


def test_the_spellings_of_time():
    rows = [
        line for line in INPUT.partition("## Time")[2].partition("##")[0].splitlines() if line.startswith("|")
    ]
    read = Intake(InputSettings()).rules.read["timestamp"]
    times = {read(spelling) for spelling in re.findall("`(.*?)`", "".join(rows))}
    assert times == {(1738315800_000_000, False), (1738281600_000_000, True)}


def test_every_field_and_cause_is_documented():
    assert [name for name in (*ALL_FIELDS, *CAUSES) if f"`{name}`" not in INPUT] == []
