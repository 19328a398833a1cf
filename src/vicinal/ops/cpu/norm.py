"""Batch normalisation and ReLU in two passes each way. The backward ones find ReLU's mask again from the input."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.jit import kernel
from vicinal.ops.cpu import simd, threads
from vicinal.ops.cpu.memory import array, empty

_BLOCK = 128  # rows that are summed in float32
_MEAN, _INVERSE_SPREAD, _SCALE, _BIAS, _SHARE = range(5)  # the rows of the statistics


def _blocks(x: Tensor) -> tuple[list[int], np.ndarray]:
    """Ranges of blocks for the threads, and room for three sums of each column in each block."""
    n_blocks = -(-x.shape[0] // _BLOCK)
    return threads.split_evenly(n_blocks, 4 * _BLOCK * x.shape[1], per_thread=1), empty(n_blocks, 3, x.shape[1])


def batch_norm(
    x: Tensor,
    counts: Tensor,
    mean: Tensor,
    variance: Tensor,
    gain: Tensor,
    bias: Tensor,
    relu: bool,
    momentum: float,
    epsilon: float,
) -> tuple[Tensor, Tensor]:
    (bounds, sums), rows, out, statistics = _blocks(x), array(x), empty(*x.shape), empty(5, x.shape[1])
    threads.run(_moments, bounds, rows, array(counts), sums)
    running = mean.numpy(), variance.numpy(), momentum
    threads.run(_pool_moments, [0, x.shape[1]], sums, *running, array(gain), array(bias), epsilon, statistics)
    threads.run(_normalise, bounds, rows, statistics, np.float32(0 if relu else -np.inf), out)
    return torch.from_numpy(out), torch.from_numpy(statistics)


def _moments_tile(lanes: int) -> Callable[..., None]:
    """Each block's mean, its sum of squares about that mean, and its number of rows."""

    def tile(column: int, args: Any) -> None:
        block, x, counts, sums = args
        width, first, stop = x.shape[1], block * _BLOCK, min((block + 1) * _BLOCK, len(x))
        total = squares = n_rows = simd.splat(np.float32(0), lanes)
        for row in range(first, stop):
            count = simd.splat(counts[row], lanes)
            total = simd.multiply_add(count, simd.load(x, row * width + column, lanes), total)
            n_rows = simd.add(n_rows, count)
        mean = simd.divide(total, n_rows)
        for row in range(first, stop):
            centred = simd.subtract(simd.load(x, row * width + column, lanes), mean)
            squares = simd.multiply_add(simd.multiply(simd.splat(counts[row], lanes), centred), centred, squares)
        simd.store(sums, 3 * block * width + column, mean)
        simd.store(sums, (3 * block + 1) * width + column, squares)
        simd.store(sums, (3 * block + 2) * width + column, n_rows)

    return tile


_moments_of_block = simd.tiled(_moments_tile, 32)


@kernel
def _moments(start: int, stop: int, x: Any, counts: Any, sums: Any) -> None:
    for block in range(start, stop):
        _moments_of_block(x.shape[1], (block, x, counts, sums))


@kernel
def _pool_moments(
    start: int,
    stop: int,
    sums: Any,
    running_mean: Any,
    running_variance: Any,
    momentum: float,
    gain: Any,
    bias: Any,
    epsilon: float,
    statistics: Any,
) -> None:
    for column in range(start, stop):
        mean = squares = n_rows = 0.0
        for block in sums:
            mean += float(block[2, column]) * block[0, column]
            n_rows += block[2, column]
        mean /= n_rows
        for block in sums:
            squares += block[1, column] + block[2, column] * (block[0, column] - mean) ** 2
        statistics[_SHARE, column] = 1 / n_rows
        running_mean[column] += momentum * (mean - running_mean[column])
        running_variance[column] += momentum * (squares / (n_rows - 1) - running_variance[column])
        inverse = 1 / np.sqrt(squares / n_rows + epsilon)
        statistics[_MEAN, column], statistics[_INVERSE_SPREAD, column] = mean, inverse
        statistics[_SCALE, column], statistics[_BIAS, column] = inverse * gain[column], bias[column]


@kernel
def _normalise(start: int, stop: int, x: Any, statistics: Any, floor: float, out: Any) -> None:
    mean, scale, bias = statistics[_MEAN], statistics[_SCALE], statistics[_BIAS]
    for at in range(start * _BLOCK, min(stop * _BLOCK, len(x))):
        row, result = x[at], out[at]
        for column in range(len(row)):
            value = (row[column] - mean[column]) * scale[column] + bias[column]
            result[column] = floor if value < floor else value


def batch_norm_gradients(
    grad: Tensor, x: Tensor, counts: Tensor, statistics: Tensor, relu: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Those of the input, the gain and the bias."""
    (bounds, sums), out = _blocks(x), empty(*x.shape)
    operands = array(x), statistics.numpy()
    threads.run(_pass_and_sum, bounds, *operands, array(grad), np.float32(0 if relu else -np.inf), sums, out)
    totals = torch.from_numpy(sums)[:, :2].sum(0)
    threads.run(_project, bounds, *operands, array(counts), totals.numpy(), out)
    return torch.from_numpy(out), totals[0], totals[1]


@kernel
def _pass_and_sum(start: int, stop: int, x: Any, statistics: Any, grad: Any, floor: float, sums: Any, out: Any) -> None:
    mean, scale, bias = statistics[_MEAN], statistics[_SCALE], statistics[_BIAS]
    for block in range(start, stop):
        for_gain, for_bias = sums[block, 0], sums[block, 1]
        for column in range(len(mean)):
            for_gain[column] = for_bias[column] = 0
        for at in range(block * _BLOCK, min((block + 1) * _BLOCK, len(x))):
            row, arriving, passed = x[at], grad[at], out[at]
            for column in range(len(row)):
                is_cut, value = (row[column] - mean[column]) * scale[column] + bias[column] <= floor, arriving[column]
                passed[column] = np.float32(0) if is_cut else value
            for column in range(len(row)):
                for_gain[column] += passed[column] * (row[column] - mean[column])
                for_bias[column] += passed[column]
        for column in range(len(mean)):
            for_gain[column] *= statistics[_INVERSE_SPREAD, column]


@kernel
def _project(start: int, stop: int, x: Any, statistics: Any, counts: Any, totals: Any, out: Any) -> None:
    mean, inverse, scale = statistics[_MEAN], statistics[_INVERSE_SPREAD], statistics[_SCALE]
    for_gain, for_bias = totals[0], totals[1]
    for at in range(start * _BLOCK, min(stop * _BLOCK, len(x))):
        row, result, share = x[at], out[at], counts[at] * statistics[_SHARE, 0]
        for column in range(len(row)):
            common = for_bias[column] + for_gain[column] * (row[column] - mean[column]) * inverse[column]
            result[column] = scale[column] * (result[column] - share * common)
