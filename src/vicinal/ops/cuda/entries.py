"""Kernels whose result has a row for each entry: dot products, and the steps of a softmax."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from vicinal.ops.cuda.launch import blocks, launch, rows_of, tile
from vicinal.ops.cuda.rows import reduce

_BLOCK = 1024


def sddmm(
    indptr: Tensor, indices: Tensor, by_row: Tensor, by_column: Tensor, vector: Tensor | None, slope: float
) -> Tensor:
    heads, depth = (by_row.shape[1], by_column.shape[1]), by_row.shape[2]
    out, (height, width) = by_row.new_empty(indices.shape[0], max(heads)), tile(depth, 128, 2 * _BLOCK)
    operands = rows_of(indptr, len(out)), indices, by_row, by_column, vector, float(slope)
    sizes = out.numel(), max(heads), *heads, depth, height, width
    return launch(_sddmm, (blocks(out.numel(), height),), out, *operands, *sizes)


@triton.jit(do_not_specialize=["n_tasks"])
def _sddmm(
    out,
    rows,
    indices,
    by_row,
    by_column,
    vector,
    slope,
    n_tasks,
    HEADS: tl.constexpr,
    ROW_HEADS: tl.constexpr,
    COLUMN_HEADS: tl.constexpr,
    DEPTH: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
):
    task, head, row, is_task = _tasks(rows, n_tasks, HEADS, HEIGHT)
    source = tl.load(indices + task // HEADS, is_task, 0).to(tl.int64)
    left_at = ((row * ROW_HEADS + head % ROW_HEADS) * DEPTH)[:, None]
    right_at = ((source * COLUMN_HEADS + head % COLUMN_HEADS) * DEPTH)[:, None]
    total = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for start in range(0, DEPTH, WIDTH):
        column = start + tl.arange(0, WIDTH)[None, :]
        inside = is_task[:, None] & (column < DEPTH)
        left, right = tl.load(by_row + left_at + column, inside, 0), tl.load(by_column + right_at + column, inside, 0)
        if vector is not None:
            left, right = _leaky(left + right, slope), tl.load(vector + head[:, None] * DEPTH + column, inside, 0)
        total += left * right
    tl.store(out + task, tl.sum(total, 1), is_task)


@triton.jit
def _tasks(rows, n_tasks, HEADS: tl.constexpr, SIZE: tl.constexpr):
    """This program's places in an array of entries by heads; each one's head and row; and whether it exists."""
    task = tl.program_id(0).to(tl.int64) * SIZE + tl.arange(0, SIZE)
    return task, task % HEADS, tl.load(rows + task // HEADS, task < n_tasks, 0).to(tl.int64), task < n_tasks


@triton.jit
def _leaky(value, slope):
    return tl.where(value > 0, value, slope * value)


@triton.jit
def _pair_sum(indices, scores, own, task, head, row, is_task, HEADS: tl.constexpr):
    source = tl.load(indices + task // HEADS, is_task, 0).to(tl.int64)
    return tl.load(scores + source * HEADS + head, is_task, 0) + tl.load(own + row * HEADS + head, is_task, 0)


def _for_entries(kernel: Any, indptr: Tensor, n_entries: int, like: Tensor, *args: Any) -> Tensor:
    out = like.new_empty(n_entries, like.shape[1])
    rows, grid = rows_of(indptr, n_entries), (blocks(out.numel(), _BLOCK),)
    return launch(kernel, grid, out, rows, out.numel(), like, *args, out.shape[1], _BLOCK)


def softmax(indptr: Tensor, indices: Tensor, scores: Tensor, own: Tensor | None, slope: float) -> Tensor:
    n_entries, peak = indices.shape[0], scores.new_empty(indptr.shape[0] - 1, scores.shape[1])
    if own is not None:
        scores = _for_entries(_scores, indptr, n_entries, scores, indices, own, float(slope))
    reduce(peak, indptr, n_entries, scores, winners=torch.empty_like(peak, dtype=torch.int32))
    total = reduce(
        torch.empty_like(peak), indptr, n_entries, _for_entries(_shares, indptr, n_entries, scores, peak, None)
    )
    return _for_entries(_shares, indptr, n_entries, scores, peak, total)


@triton.jit(do_not_specialize=["n_tasks"])
def _scores(out, rows, n_tasks, scores, indices, own, slope, HEADS: tl.constexpr, SIZE: tl.constexpr):
    task, head, row, is_task = _tasks(rows, n_tasks, HEADS, SIZE)
    tl.store(out + task, _leaky(_pair_sum(indices, scores, own, task, head, row, is_task, HEADS), slope), is_task)


@triton.jit(do_not_specialize=["n_tasks"])
def _shares(out, rows, n_tasks, scores, peak, total, HEADS: tl.constexpr, SIZE: tl.constexpr):
    task, head, row, is_task = _tasks(rows, n_tasks, HEADS, SIZE)
    highest = tl.load(peak + row * HEADS + head, is_task, 0)
    share = tl.exp(tl.load(scores + task, is_task, 0) - tl.where(highest == -float("inf"), 0.0, highest))
    if total is not None:
        divisor = tl.load(total + row * HEADS + head, is_task, 1)
        share /= tl.where(divisor == 0, 1.0, divisor)
    tl.store(out + task, share, is_task)


def softmax_gradient(
    indptr: Tensor, indices: Tensor, scores: Tensor, own: Tensor | None, slope: float, shares: Tensor, grad: Tensor
) -> Tensor:
    n_entries, mean = indices.shape[0], grad.new_empty(indptr.shape[0] - 1, grad.shape[1], 1)
    reduce(mean, indptr, n_entries, grad[:, :, None], values=shares)
    return _for_entries(_gradient, indptr, n_entries, grad, shares, mean, indices, scores, own, float(slope))


@triton.jit(do_not_specialize=["n_tasks"])
def _gradient(
    out, rows, n_tasks, grad, shares, mean, indices, scores, own, slope, HEADS: tl.constexpr, SIZE: tl.constexpr
):
    task, head, row, is_task = _tasks(rows, n_tasks, HEADS, SIZE)
    excess = tl.load(grad + task, is_task, 0) - tl.load(mean + row * HEADS + head, is_task, 0)
    result = tl.load(shares + task, is_task, 0) * excess
    if own is not None:
        result *= tl.where(_pair_sum(indices, scores, own, task, head, row, is_task, HEADS) > 0, 1.0, slope)
    tl.store(out + task, result, is_task)
