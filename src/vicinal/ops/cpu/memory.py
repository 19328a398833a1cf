"""Memory for results."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

_SMALL = 1 << 16  # elements; aligning fewer costs more than it saves
_ALIGNMENT = 64
_MOST_REUSED, _MOST_IDLE = 16 << 20, 192 << 20  # bytes in a block, and in all that wait to be used again
_idle: dict[int, list[np.ndarray]] = {}


def empty(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """An array that starts on a cache line if it is large.

    First touching fresh memory costs several times what filling it does. NumPy's huge pages avoid that for the largest
    arrays, and middling ones are used again.
    """
    size = math.prod(shape)
    if size < _SMALL:
        return np.empty(shape, dtype)
    n_bytes = size * np.dtype(dtype).itemsize
    block = np.asarray(_Lease(n_bytes)) if n_bytes <= _MOST_REUSED else _aligned(n_bytes)
    return block[:n_bytes].view(dtype).reshape(shape)


def _aligned(n_bytes: int) -> np.ndarray:
    padded = np.empty(n_bytes + _ALIGNMENT, np.uint8)
    skip = -padded.ctypes.data % _ALIGNMENT
    return padded[skip : skip + n_bytes]


def _idle_bytes(idle: dict[int, list[np.ndarray]] = _idle) -> int:
    return sum(size * len(blocks) for size, blocks in list(idle.items()))


class _Lease:
    """Lends a block to an array, and takes it back when the last view of that has gone."""

    def __init__(self, n_bytes: int) -> None:
        grain = 1 << (n_bytes.bit_length() - 3)
        size = -(-n_bytes // grain) * grain
        self.home = _idle.setdefault(size, [])
        try:
            self.block = self.home.pop()
        except IndexError:
            if _idle_bytes() > _MOST_IDLE / 4:
                _release()  # the work has changed its shape
            self.block = _aligned(size)
        self.__array_interface__ = self.block.__array_interface__

    def __del__(self, most: int = _MOST_IDLE, idle_bytes: Callable[[], int] = _idle_bytes) -> None:
        """The module's names may be gone when Python exits, so they come as defaults."""
        if hasattr(self, "block") and idle_bytes() < most:
            self.home.append(self.block)


def _release() -> None:
    for blocks in list(_idle.values()):
        blocks.clear()


def array(tensor: Tensor) -> np.ndarray:
    """A contiguous view of a tensor, or else a copy."""
    view = (tensor.detach() if tensor.requires_grad else tensor).numpy()
    if view.flags.c_contiguous:
        return view
    copy = empty(*view.shape, dtype=view.dtype.type)
    torch.from_numpy(copy).copy_(tensor.detach())
    return copy


_NOTHING = {dtype: np.empty(0, dtype) for dtype in (np.float32, np.float64)}


def flat(tensor: Tensor | None, dtype: Any = np.float32) -> np.ndarray:
    """For an optional argument of a kernel, which is left empty so that one compiled version serves."""
    return _NOTHING[dtype] if tensor is None else array(tensor).reshape(-1)
