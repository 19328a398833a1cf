"""Sums and maxima over each row's entries.

A task is one head of one row. A hub would keep its program busy long after all others had finished, so the entries
are cut into equal chunks: a first launch reduces each chunk that lies within one row, and a second the rest.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from vicinal.ops.cuda.launch import blocks, launch, rows_of, tile

_TILE, _WIDEST = 128, 64  # elements and columns that one warp takes
_IN_FLIGHT = 8  # entries whose loads overlap
_CHUNK = 32
_MUCH_WORK = 1 << 28  # multiply-adds; past them, longer chunks no longer leave the device waiting
_NO_KEY = tl.constexpr(-(2**63))


def spmm(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor, add: Tensor | None, scale: float) -> Tensor:
    out = x.new_empty(indptr.shape[0] - 1, x.shape[1])
    return reduce(out, indptr, indices.shape[0], x, indices=indices, values=values, add=add, scale=scale)


def spmm_heads(
    indptr: Tensor, indices: Tensor, origins: Tensor | None, values: Tensor, x: Tensor, own: Tensor | None, slope: float
) -> Tensor:
    out = x.new_empty(indptr.shape[0] - 1, values.shape[1], x.shape[2])
    return reduce(out, indptr, len(values), x, indices=indices, origins=origins, values=values, own=own, slope=slope)


def spmm_top(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    out = x.new_empty(k, indptr.shape[0] - 1, x.shape[1])
    winners = torch.empty_like(out, dtype=torch.int32)
    for rank in range(k):
        above = (out[rank - 1], winners[rank - 1]) if rank else (None, None)
        reduce(out[rank], indptr, len(indices), x, indices=indices, values=values, winners=winners[rank], above=above)
    return out.transpose(0, 1).contiguous(), winners.transpose(0, 1).contiguous()


def reduce(
    out: Tensor,
    indptr: Tensor,
    n_entries: int,
    x: Tensor,
    *,
    indices: Tensor | None = None,
    origins: Tensor | None = None,
    values: Tensor | None = None,
    own: Tensor | None = None,
    slope: float = 0.0,
    add: Tensor | None = None,
    scale: float = 1.0,
    winners: Tensor | None = None,
    above: tuple[Tensor | None, Tensor | None] = (None, None),
) -> Tensor:
    """Fill ``out``, (rows, depth) or (rows, heads, depth). Without ``indices``, ``x`` has a row for each entry.

    With ``winners`` the largest message is taken, or the next after those ``above``; without, the sum.
    """
    (n_heads, x_heads), depth = (out.shape[1], x.shape[1]) if out.dim() == 3 else (1, 1), out.shape[-1]
    chunk = _CHUNK * (1 if n_entries * n_heads * depth < _MUCH_WORK else 4)
    partial = out.new_empty(n_entries // chunk, n_heads, depth, dtype=out.dtype if winners is None else torch.int64)
    height, width = tile(depth, _WIDEST, _TILE)
    messages = indices, origins, values, x, own, float(slope), *above
    sizes = n_heads, x_heads, depth, height, width, _IN_FLIGHT, chunk, winners is not None

    def run(target: Tensor, *particulars: Any) -> Tensor:
        n_tasks = target.shape[0] * n_heads
        grid = blocks(n_tasks, height), blocks(depth, width)
        return launch(_reduce, grid, target, *particulars, n_tasks, *messages, *sizes, num_warps=1)

    run(partial, rows_of(indptr, n_entries), None, None, None, 0, 1.0)
    return run(out, indptr, partial, winners, add, depth if add is not None and add.dim() == 2 else 0, float(scale))


@triton.jit
def _key(value, entry):
    """A whole number that sorts as the message should: by value with NaN on top, and then by falling entry."""
    bits = tl.where(value != value, 0x7FC00000, tl.where(value == 0, 0, value.to(tl.int32, bitcast=True)))
    return (bits ^ ((bits >> 31) & 0x7FFFFFFF)).to(tl.int64) << 32 | (0x7FFFFFFF - entry).to(tl.int64)


@triton.jit(do_not_specialize=["n_tasks"])
def _reduce(
    out,
    layout,  # for chunks each entry's row; for rows their indptr
    partial,  # None for chunks
    winners,
    add,
    add_stride,
    scale,
    n_tasks,
    indices,
    origins,
    values,
    x,
    own,
    slope,
    value_above,
    winner_above,
    HEADS: tl.constexpr,
    X_HEADS: tl.constexpr,
    DEPTH: tl.constexpr,
    HEIGHT: tl.constexpr,
    WIDTH: tl.constexpr,
    IN_FLIGHT: tl.constexpr,
    CHUNK: tl.constexpr,
    LARGEST: tl.constexpr,
):
    task = tl.program_id(0).to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT)[:, None]
    column = tl.program_id(1) * WIDTH + tl.arange(0, WIDTH)[None, :]
    row, head, is_task = task // HEADS, (task % HEADS).to(tl.int32), task < n_tasks
    inside = is_task & (column < DEPTH)
    if partial is None:
        first = row.to(tl.int32) * CHUNK
        row = tl.load(layout + first, is_task, 0).to(tl.int64)
        count = tl.where(tl.load(layout + first + CHUNK - 1, is_task, -1) == row, CHUNK, 0)
        first_chunk, n_chunks = first // CHUNK, tl.zeros_like(first)
        inside = inside & (count > 0)
    else:
        first, stop = tl.load(layout + row, is_task, 0).to(tl.int32), tl.load(layout + row + 1, is_task, 0).to(tl.int32)
        first_chunk = first // CHUNK + (first % CHUNK > 0).to(tl.int32)
        n_chunks = tl.maximum(stop // CHUNK - first_chunk, 0)
        count = stop - first - n_chunks * CHUNK

    at = (row * HEADS + head) * DEPTH + column
    if own is not None:
        shift = tl.load(own + at, inside, 0)
    if winner_above is not None:
        above = tl.load(winner_above + at, inside, -1)
        limit = tl.where(above < 0, _NO_KEY, _key(tl.load(value_above + at, inside, 0), above))
    total = tl.full((HEIGHT, WIDTH), _NO_KEY, tl.int64) if LARGEST else tl.zeros((HEIGHT, WIDTH), tl.float32)

    for step in range(0, tl.max(count), IN_FLIGHT):
        for ahead in tl.static_range(IN_FLIGHT):
            is_entry, entry = step + ahead < count, first + step + ahead
            entry += tl.where(entry >= first_chunk * CHUNK, n_chunks * CHUNK, 0)
            source = entry if indices is None else tl.load(indices + entry, is_entry, 0)
            message = tl.load(
                x + (source.to(tl.int64) * X_HEADS + head % X_HEADS) * DEPTH + column, is_entry & inside, 0
            )
            if own is not None:
                message = tl.where(message + shift > 0, 1.0, slope)
            if values is not None:
                origin = entry if origins is None else tl.load(origins + entry, is_entry, 0)
                message *= tl.load(values + origin.to(tl.int64) * HEADS + head, is_entry, 0)
            if LARGEST:
                key = tl.where(is_entry, _key(message, entry), _NO_KEY)
                total = tl.maximum(total, key if winner_above is None else tl.where(key < limit, key, _NO_KEY))
            else:
                total += message

    if partial is not None:
        for step in range(0, tl.max(n_chunks), IN_FLIGHT):
            for ahead in tl.static_range(IN_FLIGHT):
                part = partial + ((first_chunk + step + ahead).to(tl.int64) * HEADS + head) * DEPTH + column
                if LARGEST:
                    total = tl.maximum(total, tl.load(part, (step + ahead < n_chunks) & inside, _NO_KEY))
                else:
                    total += tl.load(part, (step + ahead < n_chunks) & inside, 0)

    result = out + task * DEPTH + column
    if partial is None:
        tl.store(result, total, inside)
    elif LARGEST:
        bits, is_empty = (total >> 32).to(tl.int32), total == _NO_KEY
        largest = (bits ^ ((bits >> 31) & 0x7FFFFFFF)).to(tl.float32, bitcast=True)
        tl.store(result, tl.where(is_empty, 0.0, largest), inside)
        tl.store(winners + at, tl.where(is_empty, -1, 0x7FFFFFFF - total.to(tl.int32)), inside)
    elif add is None:
        tl.store(result, scale * total, inside)
    else:
        tl.store(result, scale * total + tl.load(add + task * add_stride + column, inside, 0), inside)
