"""`cardwatch run` in this process, through its command line, on rows that a test makes up."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count

import polars as pl
from typer.testing import CliRunner

from cardwatch.cli.main import app

START = datetime(2025, 1, 1, 12, tzinfo=UTC)


def at(days=0, **more):
    return (START + timedelta(days=days, **more)).isoformat()


def purchase(name, timestamp, amount, **fields):
    row = {"transaction_id": name, "timestamp": timestamp, "customer_id": "c1", "amount": amount}
    return row | {"merchant_id": "grocer"} | fields


def habit(days=30, amount=40, **fields):
    """A card's quiet history: one purchase a day, of about the same amount."""
    return [purchase(f"h{day}", at(day), amount + day * 7 % 5 - 2, **fields) for day in range(days)]


@dataclass
class Outcome:
    alerts: list[dict]
    scores: pl.DataFrame
    rejects: list[dict]
    stdout: str
    stderr: str

    @property
    def alerted(self):
        return {alert["transaction_id"] for alert in self.alerts}

    @property
    def codes(self):
        return {reason["code"] for alert in self.alerts for reason in alert["reasons"]}

    def score(self, name):
        return self.scores.row(by_predicate=pl.col("transaction_id") == name, named=True)


class Runs:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = count()

    def file(self, content, suffix=".jsonl"):
        """A file of this text, frame or list of rows."""
        path = self.folder / f"file{next(self._numbers)}{suffix}"
        if isinstance(content, pl.DataFrame):
            content.write_parquet(path := path.with_suffix(".parquet"))
        else:
            path.write_text(
                content if isinstance(content, str) else "\n".join(map(json.dumps, content)), "utf-8"
            )
        return path

    def __call__(self, *arguments, **variables):
        """Frames and lists of rows among the arguments become files. Keywords are settings."""
        words = [self.file(each) if isinstance(each, list | pl.DataFrame) else each for each in arguments]
        scores, rejects = self.folder / "scores.parquet", self.folder / "rejects.jsonl"
        environment = dict.fromkeys(name for name in os.environ if name.startswith("CARDWATCH_"))
        environment |= {f"CARDWATCH_{name.upper()}": value for name, value in variables.items()}
        command = ["run", "--scores", scores, "--rejects", rejects, *words]
        result = CliRunner().invoke(app, list(map(str, command)), env=environment, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
        alerts, refused = (
            [*map(json.loads, text.splitlines())] for text in (result.stdout, rejects.read_text())
        )
        return Outcome(alerts, pl.read_parquet(scores), refused, result.stdout, result.stderr)
