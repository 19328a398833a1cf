"""Each row's best columns, kept in a heap as the tiles of a product go by."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from vicinal.graph import Pattern
from vicinal.jit import inlined, kernel
from vicinal.ops.cpu import threads

_ROWS, _COLUMNS, _RUN = 256, 2048, 64


def top_pairs(left: Tensor, right: Tensor, k: int, barred: Pattern) -> tuple[Tensor, Tensor]:
    values, columns = np.full((len(left), k), -np.inf, np.float32), np.full((len(left), k), -1)
    indptr, room = barred.indptr.numpy(), torch.empty(_ROWS * _COLUMNS, dtype=torch.float32)
    indices = barred.to_scipy(np.ones(barred.n_entries, bool)).sorted_indices().indices
    blocks = [block.T for block in right.split(_COLUMNS)]
    for first, rows in zip(range(0, len(left), _ROWS), left.split(_ROWS), strict=False):
        bounds, own = threads.split_evenly(len(rows), _COLUMNS, per_thread=1), slice(first, first + _ROWS)
        for at, block in enumerate(blocks):
            tile = torch.mm(rows, block, out=room[: len(rows) * block.shape[1]].view(len(rows), block.shape[1]))
            threads.run(_offer, bounds, tile.numpy(), at * _COLUMNS, indptr[first:], indices, values[own], columns[own])
    ordered, order = torch.from_numpy(values).sort(dim=1, descending=True, stable=True)
    return ordered, torch.from_numpy(columns).gather(1, order)


@inlined
def _is_among(indices: Any, low: int, stop: int, column: int) -> bool:
    high = stop
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if indices[middle] < column else (low, middle)
    return low < stop and indices[low] == column


@inlined
def _replace_least(values: Any, columns: Any, value: float, column: int) -> None:
    at = 0
    while 2 * at + 1 < len(values):
        left, right = 2 * at + 1, min(2 * at + 2, len(values) - 1)
        child = right if values[right] < values[left] else left
        if values[child] >= value:
            break
        values[at], columns[at], at = values[child], columns[child], child
    values[at], columns[at] = value, column


@kernel
def _offer(start: int, stop: int, tile: Any, offset: int, indptr: Any, barred: Any, values: Any, columns: Any) -> None:
    """Nearly every run of scores has none to offer, which one vectorised pass shows."""
    for row in range(start, stop):
        scores, heap = tile[row], values[row]
        for first in range(0, len(scores), _RUN):
            run, least, n_better = scores[first : first + _RUN], heap[0], np.int32(0)
            if len(run) == _RUN:
                for at in range(_RUN):
                    n_better |= run[at] > least
                if not n_better:
                    continue
            for at in range(len(run)):
                if run[at] > heap[0] and not _is_among(barred, indptr[row], indptr[row + 1], offset + first + at):
                    _replace_least(heap, columns[row], run[at], offset + first + at)
