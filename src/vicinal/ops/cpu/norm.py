"""Batch normalisation and ReLU in two passes each way. The backward ones find ReLU's mask again from the input."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.jit import kernel
from vicinal.ops.cpu import threads
from vicinal.ops.cpu.memory import array, empty

_BLOCK = 128  # rows that are summed in float32
_MEAN, _INVERSE_SPREAD, _SCALE, _BIAS = range(4)  # the rows of the statistics


def _blocks(x: Tensor) -> tuple[list[int], np.ndarray]:
    """Ranges of blocks for the threads, and room for two sums of each column in each block."""
    n_blocks = -(-x.shape[0] // _BLOCK)
    return threads.split_evenly(n_blocks, 2 * _BLOCK * x.shape[1], per_thread=1), empty(n_blocks, 2, x.shape[1])


def batch_norm(
    x: Tensor, mean: Tensor, variance: Tensor, gain: Tensor, bias: Tensor, relu: bool, momentum: float, epsilon: float
) -> tuple[Tensor, Tensor]:
    (bounds, sums), rows, out, statistics = _blocks(x), array(x), empty(*x.shape), empty(4, x.shape[1])
    threads.run(_moments, bounds, rows, sums)
    running = mean.numpy(), variance.numpy(), momentum
    threads.run(
        _pool_moments, [0, x.shape[1]], len(rows), sums, *running, array(gain), array(bias), epsilon, statistics
    )
    threads.run(_normalise, bounds, rows, statistics, np.float32(0 if relu else -np.inf), out)
    return torch.from_numpy(out), torch.from_numpy(statistics)


@kernel
def _moments(start: int, stop: int, x: Any, sums: Any) -> None:
    """Each block's mean, and its sum of squares about that mean."""
    for block in range(start, stop):
        rows, mean, squares = x[block * _BLOCK : (block + 1) * _BLOCK], sums[block, 0], sums[block, 1]
        for column in range(len(mean)):
            mean[column] = squares[column] = 0
        for row in rows:
            for column in range(len(mean)):
                mean[column] += row[column]
        for column in range(len(mean)):
            mean[column] /= len(rows)
        for row in rows:
            for column in range(len(mean)):
                squares[column] += (row[column] - mean[column]) * (row[column] - mean[column])


@kernel
def _pool_moments(
    start: int,
    stop: int,
    n_rows: int,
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
        mean = squares = 0.0
        for block in range(len(sums)):
            mean += min(_BLOCK, n_rows - block * _BLOCK) * sums[block, 0, column] / n_rows
        for block in range(len(sums)):
            squares += (
                sums[block, 1, column] + min(_BLOCK, n_rows - block * _BLOCK) * (sums[block, 0, column] - mean) ** 2
            )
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


def batch_norm_gradients(grad: Tensor, x: Tensor, statistics: Tensor, relu: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Those of the input, the gain and the bias."""
    (bounds, sums), out = _blocks(x), empty(*x.shape)
    operands = array(x), statistics.numpy()
    threads.run(_pass_and_sum, bounds, *operands, array(grad), np.float32(0 if relu else -np.inf), sums, out)
    totals = torch.from_numpy(sums).sum(0)
    threads.run(_project, bounds, *operands, totals.numpy(), out)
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
def _project(start: int, stop: int, x: Any, statistics: Any, totals: Any, out: Any) -> None:
    mean, inverse, scale = statistics[_MEAN], statistics[_INVERSE_SPREAD], statistics[_SCALE]
    for_gain, for_bias, share = totals[0], totals[1], np.float32(1 / len(x))
    for at in range(start * _BLOCK, min(stop * _BLOCK, len(x))):
        row, result = x[at], out[at]
        for column in range(len(row)):
            common = for_bias[column] + for_gain[column] * (row[column] - mean[column]) * inverse[column]
            result[column] = scale[column] * (result[column] - share * common)
