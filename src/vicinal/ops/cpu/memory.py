"""Memory for results."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

_SMALL = 1 << 16  # elements; aligning fewer costs more than it saves
_ALIGNMENT = 64


def empty(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """An array that starts on a cache line if it is large.

    First touching a large ``torch.empty`` costs several times what filling it does; NumPy's huge pages avoid that.
    """
    size = math.prod(shape)
    if size < _SMALL:
        return np.empty(shape, dtype)
    itemsize = np.dtype(dtype).itemsize
    padded: np.ndarray = np.empty(size + _ALIGNMENT // itemsize, dtype)
    skip = -padded.ctypes.data % _ALIGNMENT // itemsize
    return padded[skip : skip + size].reshape(shape)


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
