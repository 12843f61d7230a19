import json
import re

import pytest

from tests.support.docs import ROOT, block, run_shell


def test_the_commands_give_the_alert_that_is_shown(tmp_path):
    run_shell(block("README.md", "sh", "cardwatch run"), tmp_path)
    shown = json.loads(block("README.md", "json"))
    alerts = map(json.loads, (tmp_path / "alerts.jsonl").read_text().splitlines())
    (alert,) = (
        each for each in alerts if all(each[name] == shown[name] for name in ("timestamp", "customer_id"))
    )
    assert [reason["text"] for reason in alert["reasons"]] == shown["reasons"]
    assert alert["degree"] == pytest.approx(shown["degree"], abs=0.2)
    assert (tmp_path / "report.html").stat().st_size > 10_000


@pytest.mark.parametrize("page", ["README.md", "docs/api.md"])
def test_the_python_example_alerts(page, tmp_path):
    (tmp_path / "example.py").write_text(block(page, "python"))
    printed = run_shell("python example.py", tmp_path).stdout
    assert re.fullmatch(r"(medium|high|critical) 900.00 is 90 times this card's usual 9.99\n", printed)


def test_the_make_targets_exist():
    named = set(re.findall(r"(?:^|`)make (\w+)", (ROOT / "README.md").read_text(), re.MULTILINE))
    assert (
        {"demo", "test"}
        <= named
        <= set(re.findall(r"^(\w+):", (ROOT / "Makefile").read_text(), re.MULTILINE))
    )
