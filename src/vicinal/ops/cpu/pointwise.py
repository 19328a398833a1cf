"""Bias, activation and dropout in one pass over memory.

The dropout mask is a hash of a key and the position, so it is never stored and no thread waits for another.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.jit import inlined, kernel
from vicinal.ops.cpu import simd, threads
from vicinal.ops.cpu.memory import array, empty, flat
from vicinal.ops.replay import is_recording

_RUN = 1024  # about this many elements, in whole rows, share a seed and one vectorised loop


@inlined
def _seed(key: Any, run: int) -> np.uint32:
    """SplitMix64."""
    z = np.uint64(key[0]) + np.uint64(run) * np.uint64(0x9E3779B97F4A7C15)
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


@lru_cache
def _threshold_and_scale(p: float) -> tuple[np.uint32, np.float32]:
    return np.uint32(p * 2**32), np.float32(1 / (1 - p))


def _runs(x: Tensor) -> tuple[int, list[int]]:
    """The length of a run, and ranges of runs for the threads."""
    width = max(x.shape[1], 1)
    length = width * max(_RUN // width, 1)
    return length, threads.split_evenly(-(-x.numel() // length), 2 * length)


def activate(x: Tensor, bias: Tensor | None, relu: bool, p: float, key: Tensor | None) -> Tensor:
    out, (length, bounds) = empty(*x.shape), _runs(x)
    shifts = np.zeros(length, np.float32) if bias is None else array(bias.repeat(length // max(x.shape[1], 1)))
    floor, seed = np.float32(0 if relu else -np.inf), np.zeros(1, np.int64) if key is None else key.numpy()
    threads.run(_activate, bounds, flat(x), shifts, floor, *_threshold_and_scale(p), seed, out.reshape(-1))
    return torch.from_numpy(out)


@kernel
def _activate(
    start: int, stop: int, x: Any, shifts: Any, floor: float, threshold: int, scale: float, key: Any, out: Any
) -> None:
    length = len(shifts)
    for run in range(start, stop):
        seed, source, result = _seed(key, run), x[run * length :], out[run * length :]
        for i in range(min(length, len(source))):
            value = source[i] + shifts[i]
            value = floor if value < floor else value  # NaN stays NaN
            result[i] = value * (scale if _uniform(seed, i) >= threshold else np.float32(0))


def positive_bits(x: Tensor) -> Tensor:
    values, bits = flat(x), np.empty(-(-x.numel() // 8), np.uint8)
    threads.run(_positive_bits, threads.split_evenly(len(bits), 8), values, bits)
    return torch.from_numpy(bits)


@kernel
def _positive_bits(start: int, stop: int, x: Any, bits: Any) -> None:
    whole = min(stop, len(x) // 8)
    for byte in range(start, whole):
        bits[np.uint64(byte)] = simd.positive_lanes(simd.load(x, 8 * byte, 8))
    if whole < stop:
        bits[whole] = 0
        for at in range(8 * whole, len(x)):
            bits[whole] |= (x[at] > 0) << at % 8


def keep_where(x: Tensor, bits: Tensor, scale: float) -> Tensor:
    out, mask = empty(*x.shape), bits.numpy()
    threads.run(_keep_where, threads.split_evenly(len(mask), 16), flat(x), mask, np.float32(scale), out.reshape(-1))
    return torch.from_numpy(out)


@kernel
def _keep_where(start: int, stop: int, x: Any, bits: Any, scale: float, out: Any) -> None:
    whole = min(stop, len(x) // 8)
    for byte in range(start, whole):
        scaled = simd.multiply(simd.load(x, 8 * byte, 8), simd.splat(scale, 8))
        simd.store(out, 8 * byte, simd.keep_lanes(bits[np.uint64(byte)], scaled))
    for at in range(8 * whole, min(8 * stop, len(x))):
        out[at] = x[at] * scale if bits[whole] >> at % 8 & 1 else 0


def thin(
    indptr: Tensor, indices: Tensor, values: Tensor, origins: Tensor, p: float, key: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Dropout on a sparse matrix that removes the dropped entries. An entry's fate follows from its origin."""
    n_entries, (threshold, scale) = indices.shape[0], _threshold_and_scale(p)
    kept = np.empty(indptr.shape[0], np.int64), np.empty(n_entries, np.int32), np.empty(n_entries, np.float32)
    matrix = indptr.numpy(), indices.numpy(), values.numpy(), origins.numpy()
    threads.run(_thin, [0, n_entries], *matrix, threshold, scale, key.numpy(), *kept)
    count = n_entries if is_recording() else kept[0][-1]  # a replayed step may keep more
    return torch.from_numpy(kept[0]), torch.from_numpy(kept[1][:count]), torch.from_numpy(kept[2][:count])


@kernel
def _thin(
    first: int,
    n_entries: int,
    indptr: Any,
    indices: Any,
    values: Any,
    origins: Any,
    threshold: int,
    scale: float,
    key: Any,
    kept_indptr: Any,
    kept_indices: Any,
    kept_values: Any,
) -> None:
    """The fates of 64 entries are drawn at once, as the bits of a word, which leaves few branches to mispredict."""
    one = np.uint64(1)
    seed, count, row = _seed(key, 0), np.uint64(0), 0
    for start in range(first, n_entries + 1, 64):
        word, numbers = np.uint64(0), origins[start:]
        for bit in range(min(64, len(numbers))):
            word |= np.uint64(_uniform(seed, numbers[bit]) >= threshold) << np.uint64(bit)
        while row < len(indptr) and indptr[row] < start + 64:
            kept_indptr[row] = count + simd.count_ones(word & ((one << np.uint64(indptr[row] - start)) - one))
            row += 1
        while word:
            entry = np.uint64(start) + simd.count_ones(~word & (word - one))
            kept_indices[count], kept_values[count] = indices[entry], values[entry] * scale
            count, word = count + one, word & (word - one)
