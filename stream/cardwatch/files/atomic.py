"""Files that are written whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from cardwatch.errors import CardwatchError


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete and on disk."""
    if _is_stream(path):
        with path.open("ab") as device:
            yield device
        return
    path = path.resolve()
    unfinished = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    descriptor = os.open(unfinished, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def _is_stream(path: Path) -> bool:
    """A pipe or a device, or a name such as /dev/stderr, which may lead to a file that others are writing."""
    return path.exists() and (not path.is_file() or str(path.parent) in ("/dev", "/dev/fd"))


def check_writable(path: Path, flag: str) -> None:
    """Fail before the work, not after it."""
    if path.is_dir():
        raise CardwatchError(f"{flag} needs a file's name, and {path} is a folder")
    if not path.parent.is_dir():
        raise CardwatchError(f"{flag}: the folder {path.parent} does not exist")
    if not os.access(path if _is_stream(path) else path.parent, os.W_OK):
        raise CardwatchError(f"{flag}: no permission to write in {path.parent}")
