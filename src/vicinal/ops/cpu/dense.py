"""Dense products in which one side has a row for every node.

NumPy's BLAS, one block of rows to a thread, matches PyTorch's on square shapes and beats it on narrow ones.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from vicinal.ops.cpu import threads
from vicinal.ops.cpu.memory import empty
from vicinal.ops.replay import taped

_BLOCK = 2048  # rows
_LEAST_WORK = 1 << 23  # multiply-adds in a block
_MOST_PARTIAL_SUMS = 32


class _SerialBlas:
    """Holds BLAS to one thread for as long as any caller is inside."""

    def __init__(self) -> None:
        self.lock, self.callers, self.limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self.lock:
            if self.callers == 0:
                self.limit.enter_context(_blas().limit(limits=1))
            self.callers += 1
        try:
            yield
        finally:
            with self.lock:
                self.callers -= 1
                if self.callers == 0:
                    self.limit.close()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


_serial_blas = _SerialBlas()


@taped
def _run(block: Callable[..., None], bounds: list[int], out: np.ndarray) -> None:
    with _serial_blas():
        threads.run(block, bounds, out)


def matmul(x: Tensor, weight: Tensor, add: Tensor | None) -> Tensor:
    left, right = x.numpy(force=True), weight.contiguous().numpy(force=True)
    out = empty(len(left), right.shape[1])
    extra = None if add is None else np.broadcast_to(add.numpy(force=True), out.shape)

    @np.errstate(all="ignore")
    def block(start: int, stop: int, out: np.ndarray) -> None:
        np.matmul(left[start:stop], right, out=out[start:stop])
        if extra is not None:
            out[start:stop] += extra[start:stop]

    _run(block, _blocks(len(left), max(_BLOCK, _LEAST_WORK // max(right.size, 1))), out)
    return torch.from_numpy(out)


def gram(x: Tensor, y: Tensor) -> Tensor:
    left, right = x.numpy(force=True), y.numpy(force=True)
    bounds = _blocks(len(left), max(_BLOCK, -(-len(left) // _MOST_PARTIAL_SUMS)))
    partial = np.empty((len(bounds) - 1, left.shape[1], right.shape[1]), np.float32)

    @np.errstate(all="ignore")
    def block(start: int, stop: int, out: np.ndarray) -> None:
        np.matmul(left[start:stop].T, right[start:stop], out=out[bounds.index(start)])

    _run(block, bounds, partial)
    return torch.from_numpy(partial).sum(0)


def _blocks(n_rows: int, most: int) -> list[int]:
    """An even number of equal blocks. They don't depend on the thread count, and so neither does the result."""
    n_blocks = min(n_rows, 2 * -(-n_rows // (2 * most)))
    return [n_rows * block // max(n_blocks, 1) for block in range(n_blocks + 1)]
