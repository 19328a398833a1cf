"""Sparse times dense."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.jit import inlined, kernel
from vicinal.ops.cpu import simd, threads
from vicinal.ops.cpu.memory import array, empty, flat

LOOKAHEAD = 24  # entries between asking for a source's row and using it
_CACHED = 1 << 17  # elements that stay near the core anyway
_PANEL = 256  # columns of many signals on a small graph that are taken at a time
_BLOCK = 1 << 16  # elements of x that a fairly dense matrix works through at a time


def spmm(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor, add: Tensor | None, scale: float) -> Tensor:
    """The only kernel that takes float64 too, for the filters."""
    real = np.float64 if x.dtype == torch.float64 else np.float32
    starts, out = indptr.numpy(), empty(indptr.shape[0] - 1, x.shape[1], dtype=real)
    (n_rows, width), block = out.shape, max(_BLOCK // max(out.shape[1], 1), 1)
    args = indices.numpy(), flat(values, real), array(x), real(scale)
    start = flat(add, real), width if add is not None and add.dim() == 2 else 0
    bounds, n_blocks = threads.split_by_entries(starts, width), -(-x.shape[0] // block)
    # Blocks add to the output, which overlapping tiles would do twice.
    if n_blocks > 2 and width % 32 == 0 and starts[-1] > 16 * n_rows * n_blocks:
        cursors = np.empty(n_rows, np.int64)
        threads.run(_spmm_by_blocks, bounds, starts, *args, *start, block, cursors, out.reshape(-1), out)
    elif width >= 2 * _PANEL and x.shape[0] * _PANEL <= 2 * _CACHED:
        threads.run(
            _spmm_by_panels, threads.split_evenly(width // _PANEL, int(starts[-1]) * _PANEL), starts, *args, *start, out
        )
    else:
        threads.run(_spmm, bounds, starts, *args, *start, out)
    return torch.from_numpy(out)


@inlined
def ahead(indices: Any, entry: int) -> int:
    """The column that will be needed soon."""
    return indices[min(entry + LOOKAHEAD, len(indices) - 1)]


@inlined
def value_at(values: Any, entry: int) -> np.float32:
    return values[entry] if len(values) else np.float32(1)


def _sum_tile(lanes: int) -> Callable[..., None]:
    def tile(column: int, args: Any) -> None:
        row, first, stop, is_far, indices, values, x, scale, add, add_stride, out, skip = args
        width, column = x.shape[1], column + skip
        total = simd.load(add, row * add_stride + column, lanes) if len(add) else simd.splat(x.dtype.type(0), lanes)
        for entry in range(first, stop):
            if is_far:
                simd.prefetch(x, ahead(indices, entry) * width + column, lanes)
            source = simd.load(x, indices[entry] * width + column, lanes)
            total = simd.multiply_add(simd.splat(scale * value_at(values, entry), lanes), source, total)
        simd.store(out, row * width + column, total)

    return tile


_sum_row = simd.tiled(_sum_tile)


@kernel
def _spmm(
    start: int, stop: int, indptr: Any, indices: Any, values: Any, x: Any, scale: float, add: Any, stride: int, out: Any
) -> None:
    for row in range(start, stop):
        entries = row, indptr[row], indptr[row + 1], x.size > _CACHED
        _sum_row(x.shape[1], (*entries, indices, values, x, scale, add, stride, out, 0))


@kernel
def _spmm_by_panels(
    start: int, stop: int, indptr: Any, indices: Any, values: Any, x: Any, scale: float, add: Any, stride: int, out: Any
) -> None:
    for panel in range(start, stop):
        left = x.shape[1] - panel * _PANEL
        for row in range(len(out)):
            entries = row, indptr[row], indptr[row + 1], left < 0
            _sum_row(
                left if left < 2 * _PANEL else _PANEL,
                (*entries, indices, values, x, scale, add, stride, out, panel * _PANEL),
            )


@kernel
def _spmm_by_blocks(
    start: int,
    stop: int,
    indptr: Any,
    indices: Any,
    values: Any,
    x: Any,
    scale: float,
    add: Any,
    stride: int,
    block: int,
    cursors: Any,
    so_far: Any,
    out: Any,
) -> None:
    """With many entries in a row, as features have, it pays to finish with one block of x while it is in the cache."""
    width, is_far = x.shape[1], block * x.shape[1] > _CACHED
    for row in range(start, stop):
        cursors[row] = indptr[row]
        _sum_row(width, (row, indptr[row], indptr[row], is_far, indices, values, x, scale, add, stride, out, 0))
    for limit in range(block, len(x) + block, block):
        for row in range(start, stop):
            first = last = cursors[row]
            while last < indptr[row + 1] and indices[last] < limit:
                last += 1
            cursors[row] = last
            _sum_row(width, (row, first, last, is_far, indices, values, x, scale, so_far, width, out, 0))
