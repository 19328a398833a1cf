"""Sparse products with several values on each entry, one for each head."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.jit import inlined, kernel
from vicinal.ops.cpu import simd, threads
from vicinal.ops.cpu.memory import array, empty, flat
from vicinal.ops.cpu.products import ahead

_NO_ORIGINS = np.empty(0, np.int32)


@inlined
def _start_of(x: Any, row: int, head: int) -> int:
    """Where a head's features start. An array with one head serves them all."""
    return (row * x.shape[1] + min(head, x.shape[1] - 1)) * x.shape[2]


def spmm_heads(
    indptr: Tensor, indices: Tensor, origins: Tensor | None, values: Tensor, x: Tensor, own: Tensor | None, slope: float
) -> Tensor:
    starts, out = indptr.numpy(), empty(indptr.shape[0] - 1, values.shape[1], x.shape[2])
    matrix = starts, indices.numpy(), _NO_ORIGINS if origins is None else origins.numpy(), array(values)
    bounds = threads.split_by_entries(starts, values.shape[1] * x.shape[2])
    threads.run(_spmm_heads, bounds, *matrix, array(x), flat(own), np.float32(slope), out)
    return torch.from_numpy(out)


def _sum_tile(lanes: int) -> Callable[..., None]:
    def tile(column: int, args: Any) -> None:
        row, head, indptr, indices, origins, values, x, own, slope, out = args
        n_heads, at = values.shape[1], _start_of(out, row, head) + column
        total = zero = simd.splat(np.float32(0), lanes)
        for entry in range(indptr[row], indptr[row + 1]):
            if head < x.shape[1]:
                simd.prefetch(x, _start_of(x, ahead(indices, entry), head) + column, lanes)
            if len(origins) and head == 0:
                simd.prefetch(values, ahead(origins, entry) * n_heads, 1)
            source = simd.load(x, _start_of(x, indices[entry], head) + column, lanes)
            if len(own):
                joined, one = simd.add(source, simd.load(own, at, lanes)), simd.splat(np.float32(1), lanes)
                source = simd.where_greater(joined, zero, one, simd.splat(slope, lanes))
            value = values[np.uint64(origins[entry] if len(origins) else entry), head]
            total = simd.multiply_add(simd.splat(value, lanes), source, total)
        simd.store(out, at, total)

    return tile


_sum_head = simd.tiled(_sum_tile)


@kernel
def _spmm_heads(
    start: int, stop: int, indptr: Any, indices: Any, origins: Any, values: Any, x: Any, own: Any, slope: Any, out: Any
) -> None:
    for row in range(start, stop):
        for head in range(out.shape[1]):
            _sum_head(out.shape[2], (row, head, indptr, indices, origins, values, x, own, slope, out))


def sddmm(
    indptr: Tensor, indices: Tensor, by_row: Tensor, by_column: Tensor, vector: Tensor | None, slope: float
) -> Tensor:
    starts, out = indptr.numpy(), empty(indices.shape[0], max(by_row.shape[1], by_column.shape[1]))
    bounds = threads.split_by_entries(starts, out.shape[1] * by_row.shape[2])
    operands = array(by_row), array(by_column), flat(vector), np.float32(slope)
    threads.run(_sddmm, bounds, starts, indices.numpy(), *operands, out)
    return torch.from_numpy(out)


def _score_step(lanes: int) -> Any:
    @inlined
    def step(total: Any, column: int, args: Any) -> Any:
        by_row, row_at, by_column, column_at, vector, head_at, slope = args
        left, right = simd.load(by_row, row_at + column, lanes), simd.load(by_column, column_at + column, lanes)
        if len(vector):
            left, right = simd.leaky_relu(simd.add(left, right), slope), simd.load(vector, head_at + column, lanes)
        return simd.multiply_add(left, right, total)

    return step


_score_eight, _score_one = _score_step(8), _score_step(1)


@kernel
def _sddmm(
    start: int, stop: int, indptr: Any, indices: Any, by_row: Any, by_column: Any, vector: Any, slope: Any, out: Any
) -> None:
    width, row_size = by_row.shape[2], by_column.shape[1] * by_column.shape[2]
    whole = width - width % 8
    for row in range(start, stop):
        for entry in range(indptr[row], indptr[row + 1]):
            source, soon = indices[entry], ahead(indices, entry)
            for column in range(0, row_size, 16):
                simd.prefetch(by_column, soon * row_size + column, 1)
            for head in range(out.shape[1]):
                row_at, column_at = _start_of(by_row, row, head), _start_of(by_column, source, head)
                args = by_row, row_at, by_column, column_at, vector, head * width, slope
                eights = simd.splat(np.float32(0), 8)
                for column in range(0, whole, 8):
                    eights = _score_eight(eights, column, args)
                ones = simd.splat(simd.total(eights), 1)
                for column in range(whole, width):
                    ones = _score_one(ones, column, args)
                simd.store(out, entry * out.shape[1] + head, ones)
