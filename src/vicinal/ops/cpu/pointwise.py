"""Bias, activation and dropout in one pass over memory.

The dropout mask is a hash of a key and the position, so it is never stored and no thread waits for another.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.ops.cpu import threads
from vicinal.ops.cpu.jit import inlined, kernel
from vicinal.ops.cpu.memory import array, empty, flat

_RUN = 1024  # about this many elements, in whole rows, share a seed and one vectorised loop


@inlined
def _seed(key: int, run: int) -> np.uint32:
    """SplitMix64."""
    z = np.uint64(key) + np.uint64(run) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.uint32(z >> np.uint64(32))


@inlined
def _uniform(seed: np.uint32, position: int) -> np.uint32:
    """MurmurHash3's finaliser. Numba widens to 64 bits at every step; the casts keep it in 32."""
    z = np.uint32(seed + np.uint32(position) * np.uint32(0x9E3779B9))
    z = np.uint32(np.uint32(z ^ (z >> np.uint32(16))) * np.uint32(0x85EBCA6B))
    z = np.uint32(np.uint32(z ^ (z >> np.uint32(13))) * np.uint32(0xC2B2AE35))
    return np.uint32(z ^ (z >> np.uint32(16)))


def _threshold_and_scale(p: float) -> tuple[np.uint32, np.float32]:
    return np.uint32(p * 2**32), np.float32(1 / (1 - p))


def _runs(x: Tensor) -> tuple[int, list[int]]:
    """The length of a run, and ranges of runs for the threads."""
    width = max(x.shape[1], 1)
    length = width * max(_RUN // width, 1)
    return length, threads.split_evenly(-(-x.numel() // length), 2 * length)


def activate(x: Tensor, bias: Tensor | None, relu: bool, p: float, key: Tensor) -> Tensor:
    out, (length, bounds) = empty(*x.shape), _runs(x)
    shifts = np.zeros(length, np.float32)
    if bias is not None and x.numel():
        shifts.reshape(-1, x.shape[1])[:] = array(bias)
    floor = np.float32(0 if relu else -np.inf)
    threads.run(_activate, bounds, flat(x), shifts, floor, *_threshold_and_scale(p), int(key), out.reshape(-1))
    return torch.from_numpy(out)


@kernel
def _activate(
    start: int, stop: int, x: Any, shifts: Any, floor: float, threshold: int, scale: float, key: int, out: Any
) -> None:
    length = len(shifts)
    for run in range(start, stop):
        seed, source, result = _seed(key, run), x[run * length :], out[run * length :]
        for i in range(min(length, len(source))):
            value = source[i] + shifts[i]
            value = floor if value < floor else value  # NaN stays NaN
            result[i] = value * (scale if _uniform(seed, i) >= threshold else np.float32(0))


def relu_gradient(grad: Tensor, output: Tensor, scale: float) -> Tensor:
    out = empty(*grad.shape)
    bounds = threads.split_evenly(out.size, 2)
    threads.run(_relu_gradient, bounds, flat(grad), flat(output), np.float32(scale), out.reshape(-1))
    return torch.from_numpy(out)


@kernel
def _relu_gradient(start: int, stop: int, grad: Any, output: Any, scale: float, out: Any) -> None:
    grad, output, out = grad[start:stop], output[start:stop], out[start:stop]
    for i in range(len(out)):
        scaled = grad[i] * scale
        out[i] = scaled if output[i] > 0 else np.float32(0)


def thin(
    indptr: Tensor, indices: Tensor, values: Tensor, p: float, key: Tensor, transposed: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Dropout on a sparse matrix that removes the dropped entries. Its transpose loses the same ones."""
    kept = np.empty(indptr.shape[0], np.int64), empty(len(indices), dtype=np.int32), empty(len(indices))
    _thin(indptr.numpy(), indices.numpy(), flat(values), *_threshold_and_scale(p), int(key), transposed, *kept)
    return torch.from_numpy(kept[0]), torch.from_numpy(kept[1][: kept[0][-1]]), torch.from_numpy(kept[2][: kept[0][-1]])


@kernel
def _thin(
    indptr: Any,
    indices: Any,
    values: Any,
    threshold: int,
    scale: float,
    key: int,
    transposed: bool,
    kept_indptr: Any,
    kept_indices: Any,
    kept_values: Any,
) -> None:
    seed, count = _seed(key, 0), np.uint64(0)
    row_step, column_step = (1, 0x2C1B3C6D) if transposed else (0x2C1B3C6D, 1)
    kept_indptr[0] = 0
    for row in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            # Writing every entry and advancing only past the kept ones leaves no branch to mispredict.
            column = indices[entry]
            kept_indices[count], kept_values[count] = column, values[entry] * scale
            count += np.uint64(_uniform(seed, row * row_step + column * column_step) >= threshold)
        kept_indptr[row + 1] = count
