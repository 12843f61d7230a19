"""A file or standard input as a stream of bytes, and which format it is in."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Literal, cast

from cardwatch.errors import CardwatchError
from cardwatch.records.display import printable

STDIN = Path("-")
MAX_HELD_BYTES = 2 * 1024**3
BLOCK_BYTES = 4 * 1024**2

Format = Literal["parquet", "excel", "json", "delimited"]

_GZIP = b"\x1f\x8b"
_MAGIC: dict[bytes, Format] = {b"PAR1": "parquet", b"PK\x03\x04": "excel", b"\xd0\xcf\x11\xe0": "excel"}
_JSON = re.compile(rb'[\s\xef\xbb\xbf]*(\{|\[\s*[][{])|(.*\n)+?\{"\w')
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}


@dataclass(frozen=True)
class Source:
    name: str
    format: Format
    stream: BinaryIO

    def read_all(self, convert: Callable[[bytes], bytes] = bytes) -> bytes:
        """`convert` is given whole lines, a block at a time."""
        self.stream.seek(0)
        return _hold(self.stream, self.name, convert)

    def error(self, problem: str) -> CardwatchError:
        return CardwatchError(f"{self.name}: {problem}")


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """Open `path`, or standard input for "-". The content decides the format, since names often mislead."""
    name = "standard input" if path == STDIN else printable(str(path))
    try:
        with ExitStack() as stack:
            stream = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            if path == STDIN or not stream.seekable():
                # In memory, not in a temporary file, which would put card numbers on disk.
                stream = io.BytesIO(_hold(stream, name))
            if _head(stream).startswith(_GZIP):
                stream = cast(BinaryIO, stack.enter_context(gzip.GzipFile(fileobj=stream, mode="rb")))
            head = _head(stream)
            if head[:4] not in _MAGIC and not (encoding := json.detect_encoding(head)).startswith("utf-8"):
                stream = io.BytesIO(_hold(stream, name).decode(encoding, "replace").encode())
            yield Source(name, _format(_head(stream), path), stream)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise CardwatchError(f"{name}: the gzip data is damaged or cut short") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise CardwatchError(f"{name}: {error.strerror}") from None


def _head(stream: BinaryIO) -> bytes:
    head = stream.read(4096)
    stream.seek(0)
    return head


def _format(head: bytes, path: Path) -> Format:
    if head[:4] in _MAGIC:
        return _MAGIC[head[:4]]
    if _JSON.match(head) or Path(path.name.lower().removesuffix(".gz")).suffix in _JSON_SUFFIXES:
        return "json"
    return "delimited"


def _hold(stream: BinaryIO, name: str, convert: Callable[[bytes], bytes] = bytes) -> bytes:
    held = io.BytesIO()
    while block := stream.read(BLOCK_BYTES) + stream.readline(BLOCK_BYTES):
        held.write(convert(block))
        if held.tell() > MAX_HELD_BYTES:
            raise CardwatchError(
                f"{name}: larger than {MAX_HELD_BYTES / 1024**3:g} GB; split it, or use a Parquet file"
            )
    return held.getvalue()
