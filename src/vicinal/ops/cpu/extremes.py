"""The largest message into each row, and its gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.ops.cpu import simd, threads
from vicinal.ops.cpu.jit import kernel
from vicinal.ops.cpu.memory import array, empty, flat
from vicinal.ops.cpu.products import ahead, value_at


def spmm_max(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
    starts, shape = indptr.numpy(), (indptr.shape[0] - 1, x.shape[1])
    out, winners = empty(*shape), empty(*shape, dtype=np.int32)
    bounds = threads.split_by_entries(starts, x.shape[1])
    threads.run(_spmm_max, bounds, starts, indices.numpy(), flat(values), array(x), out, winners)
    return torch.from_numpy(out), torch.from_numpy(winners)


def _max_tile(lanes: int) -> Callable[..., None]:
    def tile(column: int, args: Any) -> None:
        row, indptr, indices, values, x, out, winners = args
        width, first, stop = x.shape[1], indptr[row], indptr[row + 1]
        best = simd.splat(np.float32(-np.inf if first < stop else 0), lanes)
        winner = simd.splat(np.int32(first if first < stop else -1), lanes)
        for entry in range(first, stop):
            simd.prefetch(x, ahead(indices, entry) * width + column, lanes)
            source = simd.load(x, indices[entry] * width + column, lanes)
            message = simd.multiply(simd.splat(value_at(values, entry), lanes), source)
            winner = simd.where_greater(message, best, simd.splat(np.int32(entry), lanes), winner)
            best = simd.where_greater(message, best, message, best)
        simd.store(out, row * width + column, best)
        simd.store(winners, row * width + column, winner)

    return tile


_max_row = simd.tiled(_max_tile)


@kernel
def _spmm_max(start: int, stop: int, indptr: Any, indices: Any, values: Any, x: Any, out: Any, winners: Any) -> None:
    for row in range(start, stop):
        _max_row(x.shape[1], (row, indptr, indices, values, x, out, winners))


def route_to_winners(indptr: Tensor, indices: Tensor, origins: Tensor, grad: Tensor, winners: Tensor) -> Tensor:
    starts, out = indptr.numpy(), empty(indptr.shape[0] - 1, grad.shape[1])
    bounds = threads.split_by_entries(starts, grad.shape[1])
    threads.run(_route, bounds, starts, indices.numpy(), origins.numpy(), array(grad), array(winners), out)
    return torch.from_numpy(out)


def _route_tile(lanes: int) -> Callable[..., None]:
    def tile(column: int, args: Any) -> None:
        row, indptr, indices, origins, grad, winners, out = args
        width = grad.shape[1]
        total, one = simd.splat(np.float32(0), lanes), simd.splat(np.float32(1), lanes)
        for entry in range(indptr[row], indptr[row + 1]):
            at, soon = indices[entry] * width + column, ahead(indices, entry) * width + column
            simd.prefetch(grad, soon, lanes)
            simd.prefetch(winners, soon, lanes)
            added = simd.multiply_add(one, simd.load(grad, at, lanes), total)
            total = simd.where_equal(simd.load(winners, at, lanes), simd.splat(origins[entry], lanes), added, total)
        simd.store(out, row * width + column, total)

    return tile


_route_row = simd.tiled(_route_tile)


@kernel
def _route(start: int, stop: int, indptr: Any, indices: Any, origins: Any, grad: Any, winners: Any, out: Any) -> None:
    for row in range(start, stop):
        _route_row(grad.shape[1], (row, indptr, indices, origins, grad, winners, out))
