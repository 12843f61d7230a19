"""The fenced blocks of the docs, so that tests run the very text that readers copy."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    """Every block in this language on a page such as "docs/input.md"; there must be some."""
    found = [text for name, text in _FENCE.findall((ROOT / page).read_text("utf-8")) if name == language]
    assert found, f"{page} has no {language} block"
    return found


def block(page, language, containing=""):
    """The one block in this language that holds these words."""
    found = [text for text in blocks(page, language) if containing in text]
    assert len(found) == 1, f"{page} has {len(found)} {language} blocks with {containing!r}"
    return found[0]


def shell_environment(**variables):
    """This environment's `cardwatch` and `python` on the path, and none of the caller's settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CARDWATCH_")}
    return inherited | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | variables


def run_shell(script, folder, timeout=300, **variables):
    """Run a block with bash in a folder, stopping at the first failure. Returns the finished process."""
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=folder,
        env=shell_environment(**variables),
        capture_output=True,
        text=True,
        timeout=timeout,
    )
    assert done.returncode == 0, f"{script}\nended with {done.returncode}:\n{done.stderr}"
    return done
