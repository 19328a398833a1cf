"""The plain back end: PyTorch alone, on any device and in any floating type. It defines the primitives.

A sparse matrix arrives as ``indptr``, ``indices`` and ``values`` (``None`` for ones), and dense operands are
matrices. No function here is differentiated: the gradients are written once, over both back ends.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

_CHUNK = 1 << 24  # elements of an entries-by-features array that may exist at once


def spmm(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor, add: Tensor | None) -> Tensor:
    """Sparse times dense, plus a row or a matrix."""
    if x.numel() == 0 or indices.numel() == 0:
        out = x.new_zeros(indptr.shape[0] - 1, x.shape[1])
    else:
        out = torch.nn.functional.embedding_bag(
            indices, x.detach(), indptr.int(), mode="sum", per_sample_weights=values, include_last_offset=True
        )
    return out if add is None else out.add_(add)


def sddmm(indptr: Tensor, indices: Tensor, by_row: Tensor, by_column: Tensor) -> Tensor:
    """``by_row[i] . by_column[j]`` for each entry (i, j)."""
    out = by_row.new_empty(indices.shape[0])
    for part, rows in _chunks(indptr, indices, by_row.shape[1]):
        out[part] = (by_row[rows] * by_column[indices[part]]).sum(1)
    return out


def spmm_max(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor) -> tuple[Tensor, Tensor]:
    """The largest ``value * x[j]`` in each row and the first entry that gives it; 0 and -1 in an empty row."""
    shape, n_entries = (indptr.shape[0] - 1, x.shape[1]), indices.shape[0]
    out = x.new_full(shape, -torch.inf)
    winners = torch.full(shape, n_entries, dtype=torch.int32, device=x.device)
    entries = torch.arange(n_entries, dtype=torch.int32, device=x.device)

    def messages(part: slice) -> Tensor:
        return x[indices[part]] if values is None else x[indices[part]] * values[part, None]

    for part, rows in _chunks(indptr, indices, x.shape[1]):
        out.scatter_reduce_(0, rows[:, None].expand(-1, x.shape[1]), messages(part), "amax")
    for part, rows in _chunks(indptr, indices, x.shape[1]):
        message = messages(part)
        candidates = torch.where((message == out[rows]) | message.isnan(), entries[part, None], n_entries)
        winners.scatter_reduce_(0, rows[:, None].expand(-1, x.shape[1]), candidates, "amin")
    is_empty = winners == n_entries
    return out.masked_fill_(is_empty, 0), winners.masked_fill_(is_empty, -1)


def route_to_winners(indptr: Tensor, indices: Tensor, origins: Tensor, grad: Tensor, winners: Tensor) -> Tensor:
    """Send each element of ``grad`` to the source that won it. The pattern is the transposed one."""
    out = grad.new_zeros(indptr.shape[0] - 1, grad.shape[1])
    for part, rows in _chunks(indptr, indices, grad.shape[1]):
        targets = indices[part]
        out.index_add_(0, rows, torch.where(winners[targets] == origins[part, None], grad[targets], 0))
    return out


def matmul(x: Tensor, weight: Tensor, add: Tensor | None) -> Tensor:
    return x @ weight if add is None else torch.addmm(add, x, weight)


def gram(x: Tensor, y: Tensor) -> Tensor:
    """``x.T @ y``, for two matrices with many rows."""
    return x.T @ y


def activate(x: Tensor, bias: Tensor | None, relu: bool, p: float, key: Tensor) -> Tensor:
    """Bias, then ReLU, then dropout. One key and shape give one mask."""
    out = x.clone(memory_format=torch.contiguous_format) if bias is None else (x + bias).contiguous()
    if relu:
        out.relu_()
    if p > 0:
        generator = torch.Generator(x.device).manual_seed(int(key))
        out.mul_(torch.empty_like(out).bernoulli_(1 - p, generator=generator)).div_(1 - p)
    return out


def positive_bits(x: Tensor) -> Tensor:
    """Where ``x > 0``, eight elements to a byte."""
    positive = torch.nn.functional.pad((x > 0).flatten(), (0, -x.numel() % 8))
    return (positive.view(-1, 8) * _place_values(x.device)).sum(1, dtype=torch.uint8)


def keep_where(x: Tensor, bits: Tensor, scale: float) -> Tensor:
    """``x * scale`` where the bit is set, and 0 elsewhere."""
    kept = (bits[:, None] & _place_values(x.device)).flatten()[: x.numel()].view(x.shape) > 0
    return torch.where(kept, x * scale, 0).contiguous()


def _place_values(device: torch.device) -> Tensor:
    return 1 << torch.arange(8, dtype=torch.uint8, device=device)


def _chunks(indptr: Tensor, indices: Tensor, width: int) -> Iterator[tuple[slice, Tensor]]:
    """Slices of the entries, each with its entries' rows."""
    rows, step = torch.repeat_interleave(indptr.diff(), output_size=len(indices)), max(_CHUNK // max(width, 1), 1)
    for start in range(0, len(indices), step):
        yield slice(start, start + step), rows[start : start + step]
