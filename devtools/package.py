"""Installs Cardwatch as a user would and tries it: `python -m devtools.package PYTHON...`.

Each Python gets two fresh environments outside the checkout, one from a wheel of the working tree and
one from the last commit by `git+file://`. Dependencies are resolved anew, without constraints.txt.
"""

import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from devtools.broker import Broker

ROOT = Path(__file__).parents[1]
TIMEOUT = 900

_SHIPPED = (
    "from importlib.resources import files; root = files('cardwatch');"
    "assert 'site-packages' in str(root) and (root / 'py.typed').is_file()"
)


def check(python: str, requirement: str, brokers: str) -> None:
    with tempfile.TemporaryDirectory(prefix="cardwatch-install-") as folder:
        programs = Path(folder, "venv/bin")
        variables = {
            name: value for name, value in os.environ.items() if not name.startswith(("CARDWATCH_", "PYTHON"))
        }
        variables |= {
            "CARDWATCH_BROKERS": brokers,
            "CARDWATCH_NAME": Path(folder).name,
            "CARDWATCH_SECRET": secrets.token_urlsafe(32),
            "CARDWATCH_METRICS_PORT": "0",
        }

        def run(*command: str | Path) -> str:
            return subprocess.check_output(command, cwd=folder, env=variables, text=True, timeout=TIMEOUT)

        run(python, "-m", "venv", "venv")
        run(programs / "pip", "install", "--quiet", "--disable-pip-version-check", requirement)
        run(programs / "python", "-c", _SHIPPED)
        cardwatch = programs / "cardwatch"
        assert run(cardwatch, "--version").startswith("cardwatch ")
        assert json.loads(run(cardwatch, "schema", "alert"))["title"] == "Alert"
        assert "alerts" in run(cardwatch, "demo", "--seconds", "0", "--customers", "300").lower()

        rows = [f"2025-01-{day:02}T09:00:00Z,c-1,{900 if day == 31 else 9.99}" for day in range(1, 32)]
        Path(folder, "card.csv").write_text("\n".join(["timestamp,customer_id,amount", *rows]))
        run(cardwatch, "run", "card.csv", "--report", "report.html")
        run(cardwatch, "produce", "card.csv")
        with subprocess.Popen([cardwatch, "worker"], cwd=folder, env=variables) as worker:
            try:
                assert json.loads(run(cardwatch, "alerts", "--limit", "1"))["amount"] == 900
            finally:
                worker.terminate()
        assert worker.returncode == 0


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="cardwatch-wheel-") as wheels, Broker() as broker:
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", wheels, ROOT], check=True
        )
        (wheel,) = Path(wheels).glob("*.whl")
        for python in sys.argv[1:] or [sys.executable]:
            for requirement in (str(wheel), f"git+{ROOT.as_uri()}"):
                check(python, requirement, broker.address)
                print(f"passed: {python}, pip install {requirement}", flush=True)


if __name__ == "__main__":
    main()
