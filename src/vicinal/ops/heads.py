"""Attention, and the other products that put several values on each edge."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from vicinal.errors import InputError
from vicinal.graph import Graph, Pattern
from vicinal.ops import dispatch
from vicinal.ops.dispatch import widened
from vicinal.ops.gradients import sparse_sum
from vicinal.ops.sparse import check_graph


def spmm_heads(graph: Graph, x: Tensor, weight: Tensor) -> Tensor:
    """``y[i, h] = sum of weight[e, h] * x[j, h] over the edges e = j -> i``. The graph's own weights play no part.

    ``weight`` is (edges, heads). ``x`` is (nodes, heads, features), or (nodes, 1, features) for all heads alike.
    """
    check_graph(graph)
    _check_shape("weight", weight, graph.n_edges, None)
    _check_shape("x", x, graph.n_nodes, 1 if x.shape[1:2] == (1,) else weight.shape[1], None)
    wide = widened(x)
    return _HeadSum.apply(graph.matrix.pattern, weight.to(wide), wide).to(x.dtype)


def attention(graph: Graph, source: Tensor, target: Tensor, vector: Tensor | None = None, slope: float = 0.2) -> Tensor:
    """Each edge's share of its target's attention, (edges, heads), with no array of edges by features on the way.

    As in GAT, the score of ``j -> i`` is ``LeakyReLU(source[j] + target[i])`` for inputs of (nodes, heads). As in
    GATv2, with inputs of (nodes, heads, features) it is that expression's dot product with ``vector``.
    """
    check_graph(graph)
    _check_shape("source", source, graph.n_nodes, *([None] if vector is None else vector.shape))
    _check_shape("target", target, graph.n_targets, *source.shape[1:])
    source = widened(source)
    target = target.to(source).view_as(target)
    if vector is None:
        return _Softmax.apply(graph, source, target, float(slope))
    _check_shape("vector", vector, None, None)
    return edge_softmax(graph, _PairScore.apply(graph.matrix.pattern, source, target, vector.to(source), float(slope)))


def edge_softmax(graph: Graph, scores: Tensor) -> Tensor:
    """Softmax of (edges, heads) over the edges into each node. Scores that are all -inf give 0."""
    check_graph(graph)
    _check_shape("scores", scores, graph.n_edges, None)
    return _Softmax.apply(graph, widened(scores), None, 0.0).to(scores.dtype)


def _check_shape(name: str, x: Tensor, *sizes: int | None) -> None:
    if x.dim() != len(sizes) or any(size is not None and size != n for size, n in zip(sizes, x.shape, strict=True)):
        wanted = ", ".join("any" if size is None else str(size) for size in sizes)
        raise InputError(f"{name} must have shape ({wanted}), not {tuple(x.shape)}")


def _along(pattern: Pattern, values: Tensor, x: Tensor, own: Tensor | None = None, slope: float = 0.0) -> Tensor:
    pattern = pattern.to(x.device)
    return dispatch.spmm_heads(pattern.indptr, pattern.indices, None, values, x, own, slope)


def _against(pattern: Pattern, values: Tensor, x: Tensor, own: Tensor | None = None, slope: float = 0.0) -> Tensor:
    transposed, origins = pattern.transposed_on(x.device)
    return dispatch.spmm_heads(transposed.indptr, transposed.indices, origins, values, x, own, slope)


class _HeadSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, values: Tensor, x: Tensor) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(values, x)
        return _along(pattern, values, x)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (values, x), (_, for_values, for_x) = ctx.saved_tensors, ctx.needs_input_grad
        pattern = ctx.pattern.to(grad.device)
        return (
            None,
            dispatch.sddmm(pattern.indptr, pattern.indices, grad, x, None, 0.0) if for_values else None,
            _against(ctx.pattern, values, grad).sum_to_size(x.shape) if for_x else None,
        )


class _PairScore(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pattern: Pattern, source: Tensor, target: Tensor, vector: Tensor, slope: float) -> Tensor:
        ctx.pattern, ctx.slope, pattern = pattern, slope, pattern.to(source.device)
        ctx.save_for_backward(source, target, vector)
        return dispatch.sddmm(pattern.indptr, pattern.indices, target, source, vector, slope)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        source, target, vector = ctx.saved_tensors
        at_source = _against(ctx.pattern, grad, target, source, ctx.slope)
        at_target = _along(ctx.pattern, grad, source, target, ctx.slope)
        # LeakyReLU(s) is s times its own derivative, so the same two sums give the vector's gradient.
        grad_vector = (at_source * source).sum(0) + (at_target * target).sum(0)
        return None, at_source.mul_(vector), at_target.mul_(vector), grad_vector, None


class _Softmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Graph, scores: Tensor, own: Tensor | None, slope: float) -> Tensor:
        ctx.graph, ctx.slope, pattern = graph, slope, graph.matrix.pattern.to(scores.device)
        shares = dispatch.softmax(pattern.indptr, pattern.indices, scores, own, slope)
        ctx.save_for_backward(shares, None if own is None else scores, own)
        return shares

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (shares, scores, own), pattern = ctx.saved_tensors, ctx.graph.matrix.pattern.to(grad.device)
        scores = shares if own is None else scores  # only its width is read then
        on_edges = dispatch.softmax_gradient(pattern.indptr, pattern.indices, scores, own, ctx.slope, shares, grad)
        if own is None:
            return None, on_edges, None, None
        at_source, at_target = (sparse_sum(ctx.graph.incidence(end), on_edges) for end in ("source", "target"))
        return None, at_source, at_target, None
