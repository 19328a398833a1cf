"""Dense products in which one side has a row for every node.

BLAS first copies both sides into panels and clears the result, which for a narrow matrix costs as much as the
arithmetic; and on some processors it leaves the widest registers unused. Here six rows of the result stay in registers
from their first term to their last, while the small side stays in the cache.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import binding
from torch import Tensor

from vicinal.jit import inlined, kernel
from vicinal.ops.cpu import simd, threads
from vicinal.ops.cpu.memory import empty, flat
from vicinal.ops.cpu.simd import load, multiply_add, splat, store

_ROWS, _CHUNK = 6, 96
_BLOCK, _MOST_BLOCKS = 2048, 32  # of the rows that a Gram matrix is summed over
_MOST_CACHED = 1 << 18  # elements of the small side
_LANES = 64 if binding.get_host_cpu_features().get("avx512f") else 16  # six such sums nearly fill the registers


def _tile(lanes: int) -> Callable[..., None]:
    def tile(column: int, args: Any) -> None:
        """``out[i] = add[i] + the sum over k of a[at + i * across + k * along] * b[k]``, for six rows i or fewer."""
        row, last, a, at, across, along, b, n_terms, add, add_stride, out, width = args
        r1 = min(row + 1, last)
        r2 = min(row + 2, last)
        r3 = min(row + 3, last)
        r4 = min(row + 4, last)
        r5 = min(row + 5, last)
        s0, s1 = load(add, row * add_stride + column, lanes), load(add, r1 * add_stride + column, lanes)
        s2, s3 = load(add, r2 * add_stride + column, lanes), load(add, r3 * add_stride + column, lanes)
        s4, s5 = load(add, r4 * add_stride + column, lanes), load(add, r5 * add_stride + column, lanes)
        for k in range(n_terms):
            term, first = load(b, k * width + column, lanes), at + k * along
            s0 = multiply_add(splat(a[np.uint64(first + row * across)], lanes), term, s0)
            s1 = multiply_add(splat(a[np.uint64(first + r1 * across)], lanes), term, s1)
            s2 = multiply_add(splat(a[np.uint64(first + r2 * across)], lanes), term, s2)
            s3 = multiply_add(splat(a[np.uint64(first + r3 * across)], lanes), term, s3)
            s4 = multiply_add(splat(a[np.uint64(first + r4 * across)], lanes), term, s4)
            s5 = multiply_add(splat(a[np.uint64(first + r5 * across)], lanes), term, s5)
        store(out, row * width + column, s0)
        store(out, r1 * width + column, s1)
        store(out, r2 * width + column, s2)
        store(out, r3 * width + column, s3)
        store(out, r4 * width + column, s4)
        store(out, r5 * width + column, s5)

    return tile


_six_rows = simd.tiled(_tile, _LANES)


@kernel
def _matmul(
    start: int, stop: int, x: Any, weight: Any, n_terms: int, add: Any, stride: int, width: int, out: Any
) -> None:
    for row in range(start, stop, _ROWS):
        _six_rows(width, (row, stop - 1, x, 0, n_terms, 1, weight, n_terms, add, stride, out, width))


def _suits(height: int, width: int) -> bool:
    return width >= 8 and 0 < height * width <= _MOST_CACHED


def matmul(x: Tensor, weight: Tensor, add: Tensor | None) -> Tensor:
    (n_terms, width), out = weight.shape, empty(len(x), weight.shape[1])
    if not _suits(n_terms, width):
        x, weight, result = x.detach(), weight.detach(), torch.from_numpy(out)
        return torch.mm(x, weight, out=result) if add is None else torch.addmm(add.detach(), x, weight, out=result)
    start, stride = (np.zeros(width, np.float32), 0) if add is None else (flat(add), width * (add.dim() - 1))
    bounds = threads.split_evenly(len(x), n_terms * width // 8 + 1)
    threads.run(_matmul, bounds, flat(x), flat(weight), n_terms, start, stride, width, out.reshape(-1))
    return torch.from_numpy(out)


def gram(x: Tensor, y: Tensor) -> Tensor:
    """The blocks of rows don't depend on the thread count, and so neither does the result."""
    (n_rows, height), width = x.shape, y.shape[1]
    if width < 8 <= height:
        return gram(y, x).T.contiguous()
    if not _suits(height, width):
        return x.T @ y
    n_blocks = min(2 * -(-n_rows // (2 * _BLOCK)), _MOST_BLOCKS)
    blocks, (spare, sums) = np.arange(n_blocks + 1) * n_rows // max(n_blocks, 1), empty(2, n_blocks, height * width)
    threads.run(_gram, list(range(n_blocks + 1)), blocks, flat(x), height, flat(y), width, spare, sums)
    return torch.from_numpy(sums).sum(0).view(height, width)


@kernel
def _gram(start: int, stop: int, bounds: Any, x: Any, height: int, y: Any, width: int, spare: Any, out: Any) -> None:
    """A chunk of rows at a time, from one buffer into the other, as tiles may overlap. The last lands in ``out``."""
    for block in range(start, stop):
        first, end = bounds[block], bounds[block + 1]
        is_odd = (end - first + _CHUNK - 1) // _CHUNK % 2
        so_far, result = (spare[block], out[block]) if is_odd else (out[block], spare[block])
        for at in range(len(so_far)):
            so_far[at] = 0
        for row in range(first, end, _CHUNK):
            operands = x, row * height, 1, height, y[row * width :], min(_CHUNK, end - row)
            for at in range(0, height, _ROWS):
                _fetch(x, height, row + _CHUNK, at, height)
                _fetch(y, width, row + _CHUNK, at, height)
                _six_rows(width, (at, height - 1, *operands, so_far, width, result, width))
            so_far, result = result, so_far


@inlined
def _fetch(a: Any, width: int, row: int, done: int, height: int) -> None:
    """A share of the next chunk. The tiles read down its columns, which the processor would not foresee."""
    start, size = row * width, _CHUNK * width
    for at in range(start + size * done // height, min(start + size * (done + _ROWS) // height, len(a)), 16):
        simd.prefetch(a, at, 1)
