"""How the kernels are compiled."""

from collections.abc import Callable
from typing import Any

import numba

# Kernels allocate nothing, so reference counting (Numba's "nrt") would only slow their inner calls.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, release the GIL, and cache on disk.

    Numba's cache watches only the kernel's own file: after editing a helper in another, delete ``__pycache__``.
    """
    try:
        return numba.njit(function, nogil=True, cache=True, **_OPTIONS)
    except RuntimeError:  # neither the install nor the home folder can be written
        return numba.njit(function, nogil=True, **_OPTIONS)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that only kernels call."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
