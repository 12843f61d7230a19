"""The system programs that the tests run. `python -m devtools.programs` installs the missing ones."""

import os
import shlex
import shutil
import subprocess
import sys
from typing import NamedTuple


class Packages(NamedTuple):
    debian: str
    homebrew: str


PROGRAMS = {
    "docker-compose": Packages("docker-compose", "docker-compose"),
    "java": Packages("default-jre-headless", "openjdk"),
    "mvn": Packages("maven", "maven"),
    "openssl": Packages("openssl", "openssl"),
    "prometheus": Packages("prometheus", "prometheus"),
    "promtool": Packages("prometheus", "prometheus"),
    "wget": Packages("wget", "wget"),
}


def require(program: str) -> str:
    """The program's path. A missing one is installed if that needs no password."""
    if not shutil.which(program):
        _install(program)
    path = shutil.which(program)
    if not path:
        raise SystemExit(f"{program} was installed, but is not on PATH.")
    return path


def _install(program: str) -> None:
    packages = PROGRAMS[program]
    if shutil.which("apt-get"):
        sudo = [] if os.geteuid() == 0 else ["sudo", "--non-interactive"]
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "--quiet", "--yes"]
        commands = [[*apt, "update"], [*apt, "install", "--no-install-recommends", packages.debian]]
    else:
        commands = [["brew", "install", packages.homebrew]]
    try:
        for command in commands:
            print(f"Installing {program}: {shlex.join(command)}", file=sys.stderr)
            # One unreachable source fails an update, though the others may have the package.
            subprocess.run(command, stdout=sys.stderr, check="update" not in command)
    except (OSError, subprocess.CalledProcessError):
        raise SystemExit(
            f"{program} is missing and could not be installed. Install it, then try again:\n"
            f"  Debian, Ubuntu:  sudo apt-get install {packages.debian}\n"
            f"  macOS:           brew install {packages.homebrew}"
        ) from None


if __name__ == "__main__":
    for name in PROGRAMS:
        require(name)
