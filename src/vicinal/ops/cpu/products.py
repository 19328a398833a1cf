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


def spmm(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor, add: Tensor | None, scale: float) -> Tensor:
    starts, out = indptr.numpy(), empty(indptr.shape[0] - 1, x.shape[1])
    add_stride = out.shape[1] if add is not None and add.dim() == 2 else 0
    bounds = threads.split_by_entries(starts, out.shape[1])
    threads.run(
        _spmm, bounds, starts, indices.numpy(), flat(values), array(x), flat(add), add_stride, np.float32(scale), out
    )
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
        row, indptr, indices, values, x, add, add_stride, scale, out = args
        width = x.shape[1]
        total = simd.load(add, row * add_stride + column, lanes) if len(add) else simd.splat(np.float32(0), lanes)
        for entry in range(indptr[row], indptr[row + 1]):
            if x.size > _CACHED:
                simd.prefetch(x, ahead(indices, entry) * width + column, lanes)
            source = simd.load(x, indices[entry] * width + column, lanes)
            total = simd.multiply_add(simd.splat(scale * value_at(values, entry), lanes), source, total)
        simd.store(out, row * width + column, total)

    return tile


_sum_row = simd.tiled(_sum_tile)


@kernel
def _spmm(
    start: int,
    stop: int,
    indptr: Any,
    indices: Any,
    values: Any,
    x: Any,
    add: Any,
    add_stride: int,
    scale: float,
    out: Any,
) -> None:
    for row in range(start, stop):
        _sum_row(x.shape[1], (row, indptr, indices, values, x, add, add_stride, scale, out))
