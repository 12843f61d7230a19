"""The container for all that Cardwatch stores: a versioned, checksummed tree of values and arrays.

Layout: magic, format version, CRC-32 of the rest seeded with the header size, header size,
 a MessagePack header, the arrays' bytes.
"""

import struct
import zlib
from typing import Any

import msgspec
import numpy as np

from cardwatch.errors import CardwatchError

FORMAT_VERSION = 1
State = dict[str, Any]

_MAGIC = b"CWAT"
_PREFIX = struct.Struct("<4sHII")
_ARRAY = 1


class DamagedError(CardwatchError):
    """The bytes are not what was written."""


def pack(kind: str, state: State) -> bytes:
    """Serialise plain values and numpy arrays, nested in dicts and lists."""
    body = _body(kind, state)
    return b"".join([_prefix(len(body[0]), body), *body])


class Packer:
    """`pack` in three steps, for a large state that may stand still only briefly: during `copy`.

    No step holds the GIL for long.
    """

    def __init__(self, expected_size: int) -> None:
        # The first write to a page can cost twenty times the copy, so it is made here, with room to grow.
        self._room = np.ones(expected_size + expected_size // 16, np.uint8)
        self._header_size = 0

    def copy(self, kind: str, state: State) -> None:
        body = _body(kind, state)
        size = _PREFIX.size + sum(map(len, body))
        self._room = self._room[:size] if size <= len(self._room) else np.empty(size, np.uint8)
        np.concatenate([np.frombuffer(part, np.uint8) for part in body], out=self._room[_PREFIX.size :])
        self._header_size = len(body[0])

    def seal(self) -> memoryview:
        data = self._room.data
        data[: _PREFIX.size] = _prefix(self._header_size, [data[_PREFIX.size :]])
        return data


def packed_size(kind: str, state: State) -> int:
    return _PREFIX.size + sum(map(len, _body(kind, state)))


def _body(kind: str, state: State) -> list[memoryview]:
    """The header, and then the arrays' own memory."""
    buffers: list[memoryview] = []
    start = 0

    def describe(value: Any) -> Any:
        nonlocal start
        if isinstance(value, np.generic):
            return value.item()
        buffers.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        place = (np.lib.format.dtype_to_descr(value.dtype), value.shape, start)
        start += value.nbytes
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(place))

    header = msgspec.msgpack.encode((kind, state), enc_hook=describe)
    return [memoryview(header), *buffers]


def _prefix(header_size: int, body: list[memoryview]) -> bytes:
    checksum = header_size
    for part in body:
        checksum = zlib.crc32(part, checksum)
    return _PREFIX.pack(_MAGIC, FORMAT_VERSION, checksum, header_size)


def unpack(kind: str, data: bytes) -> State:
    """Undo `pack`. The arrays are writable copies."""
    if len(data) < _PREFIX.size or data[: len(_MAGIC)] != _MAGIC:
        raise DamagedError(f"this is not a Cardwatch {kind}")
    _, version, checksum, header_size = _PREFIX.unpack_from(data)
    if version != FORMAT_VERSION:
        raise CardwatchError(
            f"this {kind} has format version {version}, and this release reads {FORMAT_VERSION}: "
            "upgrade Cardwatch"
        )
    body = memoryview(data)[_PREFIX.size :]
    if zlib.crc32(body, header_size) != checksum:
        raise DamagedError(f"this {kind} is damaged: its checksum does not match")

    def load(_code: int, place: memoryview) -> np.ndarray:
        description, shape, start = msgspec.msgpack.decode(place)
        dtype = _dtype(description)
        size = dtype.itemsize * int(np.prod(shape))
        raw = np.frombuffer(body, np.uint8, size, header_size + start)
        array = np.empty(shape, dtype)
        array.reshape(-1).view(np.uint8)[:] = raw
        return array

    found, state = msgspec.msgpack.decode(body[:header_size], ext_hook=load)
    if found != kind:
        raise CardwatchError(f"expected a {kind}, but this is a {found}")
    return state


def _dtype(description: str | list[Any]) -> np.dtype:
    if isinstance(description, str):
        return np.dtype(description)
    return np.dtype([(name, _dtype(base), *map(tuple, shape)) for name, base, *shape in description])
