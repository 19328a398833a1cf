"""Operations whose messages depend on features of the edges."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from vicinal.errors import InputError
from vicinal.graph import Graph, Pattern
from vicinal.graph.memo import memoised, untraced
from vicinal.ops import dispatch
from vicinal.ops.sparse import apply_matrix, check_graph, check_rows

_CHUNK = 1 << 19  # elements of messages at once: they stay in a CPU's cache
_GPU_CHUNK = 1 << 26


def gather(graph: Graph, x: Tensor, end: str = "source", *, add: Tensor | None = None) -> Tensor:
    """A row for each edge: that of its ``"source"`` or its ``"target"`` in ``x``, plus ``add``."""
    check_graph(graph)
    matrix = graph.incidence(end).T
    check_rows(x, matrix.shape[1], "x")
    return apply_matrix(matrix, x, add=add)


def sum_rectified(graph: Graph, x: Tensor, edges: Tensor, weight: Tensor | None = None) -> Tensor:
    """``y[i] = sum of ReLU(x[j] + edges[e] @ weight) over the edges e = j -> i``, as GINE needs.

    The messages exist a few thousand at a time, and the backward pass makes them again.
    """
    check_graph(graph)
    if x.dim() != 2 or (weight is not None and weight.shape[1:] != x.shape[1:]):
        raise InputError(f"x must be a matrix as wide as the weight's result, not of shape {tuple(x.shape)}")
    check_rows(x, graph.n_nodes, "x")
    check_edges(edges, graph, x.shape[1] if weight is None else weight.shape[0])
    wide = dispatch.widened(x)
    with torch.autocast(x.device.type, enabled=False):
        out = _sum_rectified(graph.matrix.pattern, wide, edges.to(wide), None if weight is None else weight.to(wide))
    return out.to(x.dtype)


def check_edges(edges: Tensor | None, graph: Graph, width: int) -> Tensor:
    """Edge features of the right shape. A layer built for none may be given none."""
    if edges is None and width == 0:
        return torch.empty(graph.n_edges, 0)
    if edges is None or edges.shape != (graph.n_edges, width):
        found = None if edges is None else tuple(edges.shape)
        raise InputError(f"edge features must have shape ({graph.n_edges}, {width}), in the graph's order, not {found}")
    return edges


@memoised
def _row_ranges(pattern: Pattern, n_entries: int) -> list[tuple[slice, slice]]:
    """Runs of whole rows with about so many entries, and those entries."""
    indptr = pattern.indptr.numpy()
    cuts = np.unique([0, *np.searchsorted(indptr, np.arange(0, indptr[-1], n_entries)), pattern.n_rows]).tolist()
    return [(slice(start, stop), slice(int(indptr[start]), int(indptr[stop]))) for start, stop in pairwise(cuts)]


def chunks(pattern: Pattern, like: Tensor) -> Iterator[tuple[slice, slice, Tensor, Tensor, Tensor]]:
    """Rows and their entries; then, to sum or gather those, their own ``indptr``, 0, 1, 2... and their columns."""
    local = pattern.to(like.device)
    for rows, entries in _row_ranges(pattern, max((_CHUNK if like.is_cpu else _GPU_CHUNK) // max(like.shape[1], 1), 1)):
        counting = torch.arange(entries.stop - entries.start + 1, device=like.device)
        yield rows, entries, local.indptr[rows.start : rows.stop + 1] - entries.start, counting, local.indices[entries]


class _SumRectified(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, x: Tensor, edges: Tensor, weight: Tensor | None) -> Tensor:
        ctx.pattern, out = pattern, x.new_empty(pattern.n_rows, x.shape[1])
        ctx.save_for_backward(x, edges, weight)
        for rows, entries, indptr, counting, sources in chunks(pattern, x):
            mapped = edges[entries] if weight is None else edges[entries] @ weight
            messages = dispatch.spmm(counting, sources, None, x, mapped, 1.0).relu_()
            out[rows] = dispatch.spmm(indptr, counting[:-1].int(), None, messages, None, 1.0)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """Goes through the edges by source, so that every sum is again over a run of rows."""
        (x, edges, weight), transposed = ctx.saved_tensors, ctx.pattern.transposed()[0]
        grad, grad_x, origins = grad.contiguous(), torch.empty_like(x), ctx.pattern.transposed_on(x.device)[1]
        grad_edges = torch.empty_like(edges) if ctx.needs_input_grad[2] else None
        grad_weight = None if weight is None else torch.zeros_like(weight)
        for rows, entries, indptr, counting, targets in chunks(transposed, x):
            own = edges.index_select(0, origins[entries])
            sources = torch.repeat_interleave(indptr.diff(), output_size=len(targets)).int()
            messages = dispatch.spmm(counting, sources, None, x[rows], own if weight is None else own @ weight, 1.0)
            arriving = dispatch.spmm(counting, targets, None, grad, None, 1.0)
            passed = dispatch.keep_where(arriving, dispatch.positive_bits(messages), 1.0)
            grad_x[rows] = dispatch.spmm(indptr, counting[:-1].int(), None, passed, None, 1.0)
            if grad_weight is not None:
                grad_weight.addmm_(own.T, passed)
            if grad_edges is not None:
                grad_edges[origins[entries]] = passed if weight is None else passed @ weight.T
        return None, grad_x, grad_edges, grad_weight


@untraced
def _sum_rectified(pattern: Pattern, x: Tensor, edges: Tensor, weight: Tensor | None) -> Tensor:
    return _SumRectified.apply(pattern, x.contiguous(), edges, weight)
