"""A checksum of the sources that the scoring kernel is compiled from."""

import zlib
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_FOLDERS = ("engine", "engine/scoring", "outliers/kernels")


def sources_checksum() -> int:
    paths = [path for folder in _FOLDERS for path in sorted((_PACKAGE / folder).glob("*.py"))]
    return zlib.crc32(b"".join(path.read_bytes() for path in [*paths, _PACKAGE / "records/events.py"]))
