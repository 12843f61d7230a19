"""How kernels are compiled."""

from typing import Any

from numba import njit

# Sums may be reordered, so that loops vectorise; NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}
# Kernels allocate nothing, so they do without numba's reference counts, which cost more than many of them.
_OPTIONS: dict[str, Any] = {
    "fastmath": _FAST_MATH,
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
    # Or a process that has just compiled would call other copies than one that loads the cache,
    # optimised differently, and their scores would differ in the last bit.
    "forceinline": True,
}
_HELPER_OPTIONS: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}

kernel: Any = njit(cache=True, nogil=True, **_OPTIONS)
"""A loop that Python calls."""

helper: Any = njit(**_HELPER_OPTIONS)
"""A function that only other compiled code calls. It compiles faster than a kernel."""
