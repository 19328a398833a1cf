"""Softmax over each row's entries, fused with the scores of graph attention. The lanes are heads."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.jit import inlined, kernel
from vicinal.ops.cpu import simd, threads
from vicinal.ops.cpu.memory import array, empty, flat
from vicinal.ops.cpu.products import ahead

_LOWEST = np.finfo(np.float32).min


def softmax(indptr: Tensor, indices: Tensor, scores: Tensor, own: Tensor | None, slope: float) -> Tensor:
    return _over_rows(_softmax, indptr, indices, scores, own, slope)


def softmax_gradient(
    indptr: Tensor, indices: Tensor, scores: Tensor, own: Tensor | None, slope: float, shares: Tensor, grad: Tensor
) -> Tensor:
    return _over_rows(_gradient, indptr, indices, scores, own, slope, shares, grad)


def _over_rows(
    rows: Any, indptr: Tensor, indices: Tensor, scores: Tensor, own: Tensor | None, slope: float, *more: Tensor
) -> Tensor:
    starts, out = indptr.numpy(), empty(indices.shape[0], scores.shape[1])
    args = starts, indices.numpy(), array(scores), flat(own), np.float32(slope), *map(array, more)
    threads.run(rows, threads.split_by_entries(starts, 16 * scores.shape[1]), args, out)
    return torch.from_numpy(out)


def _pair_sum(lanes: int) -> Any:
    @inlined
    def pair_sum(indices: Any, scores: Any, own: Any, row: int, entry: int, head: int) -> Any:
        n_heads = scores.shape[1]
        simd.prefetch(scores, ahead(indices, entry) * n_heads + head, 1)
        source = simd.load(scores, indices[entry] * n_heads + head, lanes)
        return simd.add(source, simd.load(own, row * n_heads + head, lanes))

    return pair_sum


def _softmax_tile(lanes: int) -> Callable[..., None]:
    pair_sum = _pair_sum(lanes)

    def tile(head: int, args: Any) -> None:
        row, (indptr, indices, scores, own, slope), out = args
        n_heads, peak, total = out.shape[1], simd.splat(_LOWEST, lanes), simd.splat(np.float32(0), lanes)
        first, stop = indptr[row], indptr[row + 1]
        for entry in range(first, stop):
            if len(own):
                score = simd.leaky_relu(pair_sum(indices, scores, own, row, entry, head), slope)
            else:
                score = simd.load(scores, entry * n_heads + head, lanes)
            simd.store(out, entry * n_heads + head, score)
            peak = simd.where_greater(score, peak, score, peak)
        for entry in range(first, stop):
            share = simd.exp_of_negative(simd.subtract(simd.load(out, entry * n_heads + head, lanes), peak))
            simd.store(out, entry * n_heads + head, share)
            total = simd.add(total, share)
        one = simd.splat(np.float32(1), lanes)
        scale = simd.divide(one, simd.where_greater(total, one, total, one))  # below 1 only if every score is -inf
        for entry in range(first, stop):
            simd.store(out, entry * n_heads + head, simd.multiply(simd.load(out, entry * n_heads + head, lanes), scale))

    return tile


def _gradient_tile(lanes: int) -> Callable[..., None]:
    pair_sum = _pair_sum(lanes)

    def tile(head: int, args: Any) -> None:
        row, (indptr, indices, scores, own, slope, shares, grad), out = args
        n_heads, zero = out.shape[1], simd.splat(np.float32(0), lanes)
        mean = zero
        for entry in range(indptr[row], indptr[row + 1]):
            at = entry * n_heads + head
            mean = simd.multiply_add(simd.load(shares, at, lanes), simd.load(grad, at, lanes), mean)
        for entry in range(indptr[row], indptr[row + 1]):
            at = entry * n_heads + head
            result = simd.multiply(simd.load(shares, at, lanes), simd.subtract(simd.load(grad, at, lanes), mean))
            if len(own):
                leaked = simd.multiply(result, simd.splat(slope, lanes))
                result = simd.where_greater(pair_sum(indices, scores, own, row, entry, head), zero, result, leaked)
            simd.store(out, at, result)

    return tile


_softmax_row, _gradient_row = simd.tiled(_softmax_tile, 8), simd.tiled(_gradient_tile, 8)


@kernel
def _softmax(start: int, stop: int, args: Any, out: Any) -> None:
    for row in range(start, stop):
        _softmax_row(out.shape[1], (row, args, out))


@kernel
def _gradient(start: int, stop: int, args: Any, out: Any) -> None:
    for row in range(start, stop):
        _gradient_row(out.shape[1], (row, args, out))
