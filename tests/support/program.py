"""The `cardwatch` program, run as users run it."""

import subprocess
import sys

from pydantic import SecretStr

from tests.support.docs import shell_environment

PROGRAM = [sys.executable, "-m", "cardwatch"]


def variables_of(settings):
    """The `CARDWATCH_*` variables that give these settings."""
    given = {name: getattr(settings, name) for name in settings.model_fields_set} if settings else {}
    return {
        f"CARDWATCH_{name.upper()}": value.get_secret_value() if isinstance(value, SecretStr) else str(value)
        for name, value in given.items()
        if value is not None
    }


def start_cardwatch(*arguments, settings=None, variables=None, **options):
    """The running process, with text pipes unless `options` say otherwise."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = shell_environment(**variables_of(settings) | (variables or {}))
    return subprocess.Popen([*PROGRAM, *map(str, arguments)], env=environment, **pipes | options)


def cardwatch(*arguments, status=0, input=None, **options):
    """The finished process, which must have ended with this status and no traceback."""
    with start_cardwatch(*arguments, **options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout=300)
        finally:
            process.kill()
    assert process.returncode == status and "Traceback" not in stderr, stderr
    return subprocess.CompletedProcess(process.args, status, stdout, stderr)
