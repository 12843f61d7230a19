import subprocess
import sys
import tomllib

import pytest
import typer

from cardwatch.cli import main
from cardwatch.errors import CardwatchError
from tests.support.docs import ROOT
from tests.support.program import cardwatch

CARD = "4111-1111-1111-1111"
COMMANDS = typer.main.get_command(main.app).commands


def test_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert cardwatch("--version").stdout == f"cardwatch {version}\n"


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_has_examples(command, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["cardwatch", *command.split(), "--help"])
    with pytest.raises(SystemExit, match="0"):
        main.main()
    assert f"cardwatch {command}" in capsys.readouterr().out.partition("Examples:\n")[2]


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cardwatch", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("| ")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "polars", "pydantic", "rich", "aiokafka", "kafka", "faust"}


@pytest.mark.parametrize(
    ("error", "status", "shown"),
    [
        (CardwatchError(f"bad {CARD}\x1b[2J"), 2, "cardwatch: bad [card number]\\x1b[2J\n"),
        (PermissionError(13, "Permission denied", f"{CARD}.csv"), 2, "[card number].csv: Permission denied"),
        (OSError(28, "No space left on device"), 2, "cardwatch: No space left on device\n"),
        (KeyError(CARD), 1, "KeyError: '[card number]'"),
        (MemoryError(), 1, "out of memory"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_failures_are_clean(error, status, shown, monkeypatch, capsys):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr("cardwatch.config.gather", fail)
    monkeypatch.setattr(sys, "argv", ["cardwatch", "settings"])
    with pytest.raises(SystemExit) as ended:
        main.main()
    stderr = capsys.readouterr().err
    assert ended.value.code == status and shown in stderr and "1111" not in stderr
    assert ("Traceback" in stderr) == isinstance(error, KeyError)


def test_a_usage_error_hides_card_numbers():
    stderr = cardwatch("alerts", "--grade", CARD, status=2).stderr
    assert "--grade" in stderr and "1111" not in stderr


def test_a_pipe_that_is_closed_before_any_output():
    reader = subprocess.Popen(["true"], stdin=subprocess.PIPE)
    reader.wait()
    with reader.stdin:
        assert cardwatch("settings", stdout=reader.stdin, status=1).stderr == ""
