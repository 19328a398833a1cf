"""The plain back end: PyTorch alone, on any device and in any floating type. It defines the primitives.

A sparse matrix arrives as ``indptr``, ``indices`` and ``values`` (``None`` for ones), and dense operands have a
row for each node or entry. No function here is differentiated: the gradients are written once, over both back ends.
"""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

_CHUNK = 1 << 24  # elements of an entries-by-features array that may exist at once


def spmm(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor, add: Tensor | None, scale: float) -> Tensor:
    """Sparse times dense times ``scale``, plus a row or a matrix."""
    if x.numel() == 0 or indices.numel() == 0:
        out = x.new_zeros(indptr.shape[0] - 1, x.shape[1])
    else:
        out = F.embedding_bag(
            indices, x.detach(), indptr.int(), mode="sum", per_sample_weights=values, include_last_offset=True
        )
    out = out if scale == 1 else out.mul_(scale)
    return out if add is None else out.add_(add)


def spmm_heads(
    indptr: Tensor, indices: Tensor, origins: Tensor | None, values: Tensor, x: Tensor, own: Tensor | None, slope: float
) -> Tensor:
    """Sum ``values[e, h] * x[j, h]``, where ``origins`` gives each entry's row of ``values``.

    With ``own``, ``x[j, h]`` gives way to the derivative of LeakyReLU at ``x[j, h] + own[i, h]``.
    """
    values = values if origins is None else values[origins]
    out = x.new_zeros(indptr.shape[0] - 1, values.shape[1], x.shape[2])
    for part, rows in _chunks(indptr, indices, values.shape[1] * x.shape[2]):
        source = x[indices[part]]
        if own is not None:
            source = torch.ones_like(source).masked_fill_(source + own[rows] <= 0, slope)
        out.index_add_(0, rows, values[part, :, None] * source)
    return out


def sddmm(
    indptr: Tensor, indices: Tensor, by_row: Tensor, by_column: Tensor, vector: Tensor | None, slope: float
) -> Tensor:
    """``by_row[i, h] . by_column[j, h]`` for each entry (i, j); or ``vector[h] . LeakyReLU(their sum)``."""
    out = by_row.new_empty(indices.shape[0], max(by_row.shape[1], by_column.shape[1]))
    for part, rows in _chunks(indptr, indices, out.shape[1] * by_row.shape[2]):
        left, right = by_row[rows], by_column[indices[part]]
        out[part] = (left * right if vector is None else F.leaky_relu(left + right, slope) * vector).sum(2)
    return out


def softmax(indptr: Tensor, indices: Tensor, scores: Tensor, own: Tensor | None, slope: float) -> Tensor:
    """Over each row's entries, of ``scores[e]``, or with ``own`` of ``LeakyReLU(scores[j] + own[i])``."""
    rows = _rows(indptr, indices)
    scores = scores if own is None else F.leaky_relu(scores[indices] + own[rows], slope)
    peak = scores.new_full((indptr.shape[0] - 1, scores.shape[1]), torch.finfo(scores.dtype).min)
    shares = (scores - peak.scatter_reduce_(0, rows[:, None].expand_as(scores), scores, "amax")[rows]).exp()
    return (shares / torch.zeros_like(peak).index_add_(0, rows, shares).clamp(min=1)[rows]).contiguous()


def softmax_gradient(
    indptr: Tensor, indices: Tensor, scores: Tensor, own: Tensor | None, slope: float, shares: Tensor, grad: Tensor
) -> Tensor:
    """The gradient at each entry's score, or with ``own`` at its sum ``scores[j] + own[i]``."""
    rows = _rows(indptr, indices)
    out = shares * (grad - grad.new_zeros(indptr.shape[0] - 1, grad.shape[1]).index_add_(0, rows, shares * grad)[rows])
    return (out if own is None else torch.where(scores[indices] + own[rows] > 0, out, slope * out)).contiguous()


def spmm_top(indptr: Tensor, indices: Tensor, values: Tensor | None, x: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's ``k`` largest ``value * x[j]`` in each column, and their entries; then 0 and -1 if it runs out.

    NaN is the largest value, and of equal values the first entry's comes first.
    """
    shape, n_entries = (indptr.shape[0] - 1, k, x.shape[1]), indices.shape[0]
    out = x.new_full(shape, -torch.inf)
    winners = torch.full(shape, n_entries, dtype=torch.int32, device=x.device)
    entries = torch.arange(n_entries, dtype=torch.int32, device=x.device)[:, None]

    def candidates(rank: int) -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
        for part, rows in _chunks(indptr, indices, k * x.shape[1]):
            message = x[indices[part]] if values is None else x[indices[part]] * values[part, None]
            is_taken = (winners[rows, :rank] == entries[part, None]).any(1)
            yield part, rows[:, None].expand_as(message), message.masked_fill_(is_taken, -torch.inf), is_taken

    for rank in range(k):
        for _, rows, message, _ in candidates(rank):
            out[:, rank].scatter_reduce_(0, rows, message, "amax")
        for part, rows, message, is_taken in candidates(rank):
            wins = ((message == out[:, rank].gather(0, rows)) | message.isnan()) & ~is_taken
            winners[:, rank].scatter_reduce_(0, rows, torch.where(wins, entries[part], n_entries), "amin")
    is_empty = winners == n_entries
    return out.masked_fill_(is_empty, 0), winners.masked_fill_(is_empty, -1)


def route_to_winners(indptr: Tensor, indices: Tensor, grad: Tensor, winners: Tensor, n_sources: int) -> Tensor:
    """Send each element of ``grad`` to the source that won it."""
    sources = F.pad(indices, (0, 1), value=n_sources)[winners].long()  # -1 picks a spare row
    return grad.new_zeros(n_sources + 1, grad.shape[2]).scatter_add_(0, sources.flatten(0, 1), grad.flatten(0, 1))[:-1]


def matmul(x: Tensor, weight: Tensor, add: Tensor | None) -> Tensor:
    return x @ weight if add is None else torch.addmm(add, x, weight)


def gram(x: Tensor, y: Tensor) -> Tensor:
    """``x.T @ y``, for two matrices with many rows."""
    return x.T @ y


def activate(x: Tensor, bias: Tensor | None, relu: bool, p: float, key: Tensor | None) -> Tensor:
    """Bias, then ReLU, then dropout. One key and shape give one mask."""
    out = x.clone(memory_format=torch.contiguous_format) if bias is None else (x + bias).contiguous()
    if relu:
        out.relu_()
    if key is not None:
        generator = torch.Generator(x.device).manual_seed(int(key))
        out.mul_(torch.empty_like(out).bernoulli_(1 - p, generator=generator)).div_(1 - p)
    return out


def positive_bits(x: Tensor) -> Tensor:
    """Where ``x > 0``, eight elements to a byte."""
    positive = F.pad((x > 0).flatten(), (0, -x.numel() % 8))
    return (positive.view(-1, 8) * _place_values(x.device)).sum(1, dtype=torch.uint8)


def keep_where(x: Tensor, bits: Tensor, scale: float) -> Tensor:
    """``x * scale`` where the bit is set, and 0 elsewhere."""
    kept = (bits[:, None] & _place_values(x.device)).flatten()[: x.numel()].view(x.shape) > 0
    return torch.where(kept, x * scale, 0).contiguous()


def _place_values(device: torch.device) -> Tensor:
    return 1 << torch.arange(8, dtype=torch.uint8, device=device)


def _rows(indptr: Tensor, indices: Tensor) -> Tensor:
    return torch.repeat_interleave(indptr.diff(), output_size=len(indices))


def _chunks(indptr: Tensor, indices: Tensor, width: int) -> Iterator[tuple[slice, Tensor]]:
    """Slices of the entries, each with its entries' rows."""
    rows, step = _rows(indptr, indices), max(_CHUNK // max(width, 1), 1)
    for start in range(0, len(indices), step):
        yield slice(start, start + step), rows[start : start + step]
