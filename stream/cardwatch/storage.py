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
    return b"".join(pack_parts(kind, state))


def pack_parts(kind: str, state: State) -> list[bytes | memoryview]:
    """The pieces that `pack` joins, which holds the GIL for as long as it takes to copy them."""
    buffers: list[memoryview] = []

    def describe(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        start = sum(len(buffer) for buffer in buffers)
        buffers.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        place = (np.lib.format.dtype_to_descr(value.dtype), value.shape, start)
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(place))

    header = msgspec.msgpack.encode((kind, state), enc_hook=describe)
    checksum = zlib.crc32(header, len(header))
    for buffer in buffers:
        checksum = zlib.crc32(buffer, checksum)
    return [_PREFIX.pack(_MAGIC, FORMAT_VERSION, checksum, len(header)), header, *buffers]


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
