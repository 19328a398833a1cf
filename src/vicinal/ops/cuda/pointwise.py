"""Bias, activation and dropout in one pass. The mask is a hash of the position and of a key on the device."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from vicinal.ops.cuda.launch import blocks, launch

_BLOCK = 2048


def activate(x: Tensor, bias: Tensor | None, relu: bool, p: float, key: Tensor | None) -> Tensor:
    options = bias, key, float(p), relu, 1 if bias is None else x.shape[1]
    return launch(_activate, (blocks(x.numel(), _BLOCK),), x.new_empty(x.shape), x, x.numel(), *options, _BLOCK)


@triton.jit
def _mixed(z):
    """MurmurHash3's finaliser."""
    z = (z ^ (z >> 16)) * 0x85EBCA6B
    z = (z ^ (z >> 13)) * 0xC2B2AE35
    return z ^ (z >> 16)


@triton.jit
def _activate(out, x, size, bias, key, p, RELU: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * BLOCK
    at = start + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < size)
    if bias is not None:
        value += tl.load(bias + at % WIDTH)
    if RELU:
        value = tl.where(value < 0, 0.0, value)  # NaN stays NaN
    if key is not None:
        seed = tl.load(key)
        uniform = _mixed(_mixed(at.to(tl.uint32) + seed.to(tl.uint32)) ^ ((seed + start) >> 32).to(tl.uint32))
        value *= tl.where((uniform >> 8).to(tl.float32) >= p * 16777216.0, 1 / (1 - p), 0.0)
    tl.store(out + at, value, at < size)


def positive_bits(x: Tensor) -> Tensor:
    bits = x.new_empty(blocks(x.numel(), 8), dtype=torch.uint8)
    return launch(_positive_bits, (blocks(x.numel(), _BLOCK),), bits, x, x.numel(), _BLOCK // 8)


@triton.jit
def _positive_bits(bits, x, size, BYTES: tl.constexpr):
    byte, bit = tl.program_id(0).to(tl.int64) * BYTES + tl.arange(0, BYTES), tl.arange(0, 8)[None, :]
    at = byte[:, None] * 8 + bit
    tl.store(bits + byte, tl.sum((tl.load(x + at, at < size, 0) > 0).to(tl.int32) << bit, 1), byte * 8 < size)


def keep_where(x: Tensor, bits: Tensor, scale: float) -> Tensor:
    grid = (blocks(x.numel(), _BLOCK),)
    return launch(_keep_where, grid, x.new_empty(x.shape), x, x.numel(), bits, float(scale), _BLOCK // 8)


@triton.jit
def _keep_where(out, x, size, bits, scale, BYTES: tl.constexpr):
    byte, bit = tl.program_id(0).to(tl.int64) * BYTES + tl.arange(0, BYTES)[:, None], tl.arange(0, 8)[None, :]
    at, is_kept = byte * 8 + bit, (tl.load(bits + byte, byte * 8 < size, 0).to(tl.int32) >> bit) & 1
    tl.store(out + at, tl.where(is_kept != 0, scale * tl.load(x + at, at < size), 0.0), at < size)
