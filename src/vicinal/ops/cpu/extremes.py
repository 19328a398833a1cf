"""The largest messages into each row, and their gradient."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.jit import kernel
from vicinal.ops.cpu import simd, threads
from vicinal.ops.cpu.memory import array, empty, flat
from vicinal.ops.cpu.products import ahead, value_at


def spmm_top(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    starts, shape = indptr.numpy(), (indptr.shape[0] - 1, k, x.shape[1])
    out, winners = empty(*shape), empty(*shape, dtype=np.int32)
    bounds = threads.split_by_entries(starts, k * x.shape[1])
    threads.run(_largest if k == 1 else _top, bounds, starts, indices.numpy(), flat(values), array(x), winners, out)
    return torch.from_numpy(out), torch.from_numpy(winners)


def _largest_tile(lanes: int) -> Callable[..., None]:
    """One running best fits in registers."""

    def tile(column: int, args: Any) -> None:
        row, indptr, indices, values, x, winners, out = args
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


def _top_tile(lanes: int) -> Callable[..., None]:
    """An insertion sort of every column at once, in the output."""

    def tile(column: int, args: Any) -> None:
        row, indptr, indices, values, x, winners, out = args
        (_, k, width), first = out.shape, indptr[row]
        start = row * k * width + column
        for entry in range(first, indptr[row + 1]):
            simd.prefetch(x, ahead(indices, entry) * width + column, lanes)
            source = simd.load(x, indices[entry] * width + column, lanes)
            message = simd.multiply(simd.splat(value_at(values, entry), lanes), source)
            carried, carrier = message, simd.splat(np.int32(entry), lanes)
            for rank in range(min(entry - first, k)):
                at = start + rank * width
                held, holder = simd.load(out, at, lanes), simd.load(winners, at, lanes)
                simd.store(out, at, simd.where_greater(message, held, carried, held))
                simd.store(winners, at, simd.where_greater(message, held, carrier, holder))
                carried = simd.where_greater(message, held, held, carried)
                carrier = simd.where_greater(message, held, holder, carrier)
            if entry - first < k:
                simd.store(out, start + (entry - first) * width, carried)
                simd.store(winners, start + (entry - first) * width, carrier)
        for rank in range(indptr[row + 1] - first, k):
            simd.store(out, start + rank * width, simd.splat(np.float32(0), lanes))
            simd.store(winners, start + rank * width, simd.splat(np.int32(-1), lanes))

    return tile


_largest_row, _top_row = simd.tiled(_largest_tile, 32), simd.tiled(_top_tile, 16)


@kernel
def _largest(start: int, stop: int, indptr: Any, indices: Any, values: Any, x: Any, winners: Any, out: Any) -> None:
    for row in range(start, stop):
        _largest_row(x.shape[1], (row, indptr, indices, values, x, winners, out))


@kernel
def _top(start: int, stop: int, indptr: Any, indices: Any, values: Any, x: Any, winners: Any, out: Any) -> None:
    for row in range(start, stop):
        _top_row(x.shape[1], (row, indptr, indices, values, x, winners, out))


def route_to_winners(indptr: Tensor, indices: Tensor, grad: Tensor, winners: Tensor, n_sources: int) -> Tensor:
    """Each thread owns some whole cache lines of columns, so that no two add to one element."""
    out = empty(n_sources, grad.shape[2])
    lines = threads.split_evenly(-(-grad.shape[2] // 16), 64 * grad.shape[0] * grad.shape[1], per_thread=1)
    threads.run(_route, lines, indptr.numpy(), indices.numpy(), array(grad), array(winners), out)
    return torch.from_numpy(out)


@kernel
def _route(start: int, stop: int, indptr: Any, indices: Any, grad: Any, winners: Any, out: Any) -> None:
    width = out.shape[1]
    first, last = np.uint64(16 * start), np.uint64(min(16 * stop, width))
    for source in range(len(out)):
        for column in range(first, last):
            out[source, column] = 0
    for row in range(len(grad)):
        for entry in range(indptr[row], indptr[row + 1]):
            for line in range(start, stop):
                simd.prefetch(out, ahead(indices, entry) * width + 16 * line, 1)
        for rank in range(min(grad.shape[1], indptr[row + 1] - indptr[row])):
            for column in range(first, last):
                out[np.uint64(indices[np.uint64(winners[row, rank, column])]), column] += grad[row, rank, column]
