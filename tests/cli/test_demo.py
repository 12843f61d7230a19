import io
import re
import socket
from urllib.request import urlopen

import pytest
from prometheus_client import CollectorRegistry
from rich.console import Console

from cardwatch.cli.demo_session import Session
from cardwatch.cli.demo_view import dashboard
from cardwatch.engine.settings import EngineSettings
from cardwatch.metrics.recorder import Metrics
from cardwatch.metrics.server import MetricsServer
from cardwatch.metrics.settings import MetricsSettings
from cardwatch.simulate.traffic import Simulator
from tests.support.docs import blocks, run_shell
from tests.support.program import cardwatch, start_cardwatch


def test_off_a_terminal_with_the_default_port_taken_it_serves_metrics_and_sums_up():
    with (
        MetricsServer(CollectorRegistry(), MetricsSettings()) as other,
        start_cardwatch("demo", "--customers", 300, "--days", 20, "--seconds", 4) as demo,
    ):
        url = demo.stdout.readline().split()[-1]
        assert url != other.url
        next(line for line in demo.stdout if line.startswith("Day "))
        with urlopen(url, timeout=30) as response:
            assert re.search(r"^cardwatch_transactions_total [1-9]", response.read().decode(), re.MULTILINE)
        output = demo.stdout.read()
    assert demo.returncode == 0
    assert f"{len(Simulator(300).take(20).transactions):,} transactions over 20 days" in output
    assert "takeover" in output and "\x1b" not in output


def test_one_card_on_an_ascii_terminal():
    arguments = ("--customers", 1, "--days", 3, "--seconds", 0)
    done = cardwatch("demo", *arguments, variables={"PYTHONIOENCODING": "ascii", "TTY_INTERACTIVE": "1"})
    assert "over 3 days" in done.stdout


def test_a_chosen_port_that_is_taken_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in cardwatch("demo", "--metrics-port", taken.getsockname()[1], status=2).stderr


@pytest.mark.parametrize(("width", "height"), [(80, 24), (140, 50)])
def test_the_live_view_fits_the_screen_and_gives_the_latest_reason(width, height):
    session = Session(EngineSettings(), Simulator(500), Metrics(CollectorRegistry()))
    for _ in range(25):
        session.score_day()
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(dashboard(session, 25, 1000, console))
    shown = console.file.getvalue()
    assert len(shown.splitlines()) <= height
    assert session.latest[-1].alert.reasons[0].text[:40] in shown


def test_the_simulator_pages_commands_run(tmp_path):
    for script in blocks("docs/simulator.md", "sh"):
        run_shell(script, tmp_path)
    assert '"reasons"' in (tmp_path / "alerts.jsonl").read_text()
