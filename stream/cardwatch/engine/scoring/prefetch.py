"""Asking memory early for the next events' records. With many customers, none of them is in the cache."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic

from cardwatch.engine.scoring.outbox import ledger_key
from cardwatch.engine.table import find, home_of
from cardwatch.outliers.kernels.compiler import helper

_CACHE_LINE = 64


@helper
def look_ahead(events: np.ndarray, row: int, memory: Any) -> None:
    """Fetch index entries some events ahead, and the card that they lead to one event ahead."""
    if row + 3 < len(events):
        event = events[row + 3]
        _fetch(memory.cards.slots, home_of(memory.cards.slots, event.customer))
        _fetch(memory.ledger.slots, home_of(memory.ledger.slots, ledger_key(event)))
        _fetch(memory.ledger.rows, memory.ledger.size[0] + 2)
        _fetch(memory.cards.rows, max(find(memory.cards.slots, events[row + 1].customer), 0))


@helper
def _fetch(array: np.ndarray, position: int) -> None:
    start = np.int64(array.ctypes.data) + position * array.itemsize
    for address in range(start, start + array.itemsize, _CACHE_LINE):
        _prefetch(address)  # type: ignore[call-arg]  # numba supplies the context


@intrinsic
def _prefetch(_context: Any, address: Any) -> Any:
    """LLVM's prefetch. It is only a hint: an address past the end of an array does no harm."""

    def generate(_target: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
        for_reading, into_every_cache, as_data = number(0), number(3), number(1)
        builder.call(
            function, [builder.inttoptr(arguments[0], pointer), for_reading, into_every_cache, as_data]
        )

    return types.void(address), generate
