"""Linear maps of node features, dense or sparse, alone or joined with a step along the edges."""

from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from vicinal.errors import InputError
from vicinal.graph import Graph, Pattern, SparseMatrix
from vicinal.graph.arrays import as_numbers
from vicinal.graph.quotient import Quotient
from vicinal.ops import dispatch
from vicinal.ops.gradients import gradient_of_addend
from vicinal.ops.heads import spmm_heads
from vicinal.ops.signals import as_signals, by_node, over_rows, side_by_side
from vicinal.ops.sparse import apply_matrix, can_fuse, check_graph, check_rows, spmm

Features: TypeAlias = Tensor | SparseMatrix

_TALL, _LARGE = 4096, 1 << 20  # rows, or elements, from which a tuned back end's dense product repays its overhead


def as_features(x: Features) -> Features:
    """PyTorch's sparse tensors are converted, at a cost that ``SparseMatrix.of`` pays only once."""
    return SparseMatrix.of(x) if isinstance(x, Tensor) and x.layout != torch.strided else x


def linear(x: Features, weight: Tensor, add: Tensor | None = None) -> Tensor:
    """``x @ weight + add``, where ``add`` is a bias or has the shape of the result."""
    x = as_features(x)
    if weight.dim() != 2 or x.shape[-1:] != weight.shape[:1]:
        raise InputError(f"features of shape {tuple(x.shape)} don't fit a weight of shape {tuple(weight.shape)}")
    if isinstance(x, SparseMatrix):
        return apply_matrix(x, weight, add=add)
    if x.dim() > 2 and (add is None or add.shape in (weight.shape[1:], (*x.shape[:-1], weight.shape[1]))):
        return over_rows(lambda rows, start: linear(rows, weight, start), x, add)
    if _suits_tuned_product(x, weight) and can_fuse(add, x, (x.shape[0], weight.shape[1])):
        return _TallProduct.apply(x, weight, add)
    if x.dim() == 2 and add is not None and can_fuse(add, x, (x.shape[0], weight.shape[1])):
        return torch.addmm(add, x, weight)
    product = x @ weight
    return product if add is None else product + add.to(product.dtype)


def project(basis: Tensor, x: Tensor) -> Tensor:
    """``basis.T @ x``, where both have a row for each node."""
    if x.dim() == 2 and len(x) == len(basis) and _suits_tuned_product(basis, x):
        return _TallGram.apply(basis, x)
    return basis.T @ x


def propagate(graph: Graph, x: Features, weight: Tensor, add: Tensor | None = None) -> Tensor:
    """``spmm(graph, x) @ weight + add``, in whichever order is less work."""
    check_graph(graph)
    x = as_features(x)
    check_rows(x, graph.n_nodes, "x")
    if isinstance(x, Tensor) and _cheaper_to_aggregate_first(graph, x, weight):
        return linear(spmm(graph, x), weight, add)
    return apply_matrix(graph.matrix, linear(x, weight), add=add)


def mix(graph: Graph, x: Features, edge_weights: Tensor, weights: Tensor, add: Tensor | None = None) -> Tensor:
    """The sum over m of ``spmm(graph, x, weight=edge_weights[:, m]) @ weights[m]``, plus ``add``."""
    x, (n_kernels, n_in, n_out) = as_features(x), weights.shape
    if isinstance(x, Tensor) and x.dim() > 2:
        spread = spmm_heads(graph, by_node(x)[:, None], edge_weights)
        return linear(side_by_side([as_signals(each, x) for each in spread.unbind(1)]), weights.flatten(0, 1), add)
    if isinstance(x, Tensor) and n_in <= n_out:
        return linear(spmm_heads(graph, x[:, None], edge_weights).flatten(1), weights.flatten(0, 1), add)
    mapped = linear(x, weights.transpose(0, 1).flatten(1)).unflatten(1, (n_kernels, n_out))
    out = spmm_heads(graph, mapped, edge_weights).sum(1)
    return out if add is None else out + add.to(out.dtype)


def dense(x: Features, like: Tensor) -> Tensor:
    """For a layer that cannot keep its input sparse."""
    x = as_features(x)
    return x if isinstance(x, Tensor) else x.to_dense().to(like)


def take_rows(x: Tensor, rows: Tensor) -> Tensor:
    """``x[rows]``, several times faster, and with a gradient that is the same on every run."""
    if x.dim() != 2 or not x.is_floating_point():
        return x[rows.to(x.device)]
    picks = as_numbers(rows, len(x), "rows")
    return apply_matrix(SparseMatrix(Pattern.of(np.arange(len(picks) + 1), picks, len(x))), x)


def target_rows(graph: Graph, x: Features) -> Features:
    """The features of a graph's targets, which are the first rows of its sources'."""
    check_graph(graph)
    check_rows(x, graph.n_nodes, "x")
    if not graph.targets_lead:
        raise InputError("the targets of a LayerSampler's block are not among its sources; it suits only GCNConv")
    if isinstance(graph, Quotient):
        return apply_matrix(graph.own, x if isinstance(x, Tensor) else x.to_dense())
    if graph.n_targets == graph.n_nodes:
        return x
    x = as_features(x)
    if graph.n_targets > graph.n_nodes:
        raise InputError(f"the targets of {graph!r} are not among its sources; pass x as (sources, targets)")
    return x.head(graph.n_targets) if isinstance(x, SparseMatrix) else x.narrow(-2, 0, graph.n_targets)


def _cheaper_to_aggregate_first(graph: Graph, x: Tensor, weight: Tensor) -> bool:
    """Compare a training step's multiply-adds; one along an edge waits for memory, and costs about eight."""
    (n_in, n_out), edge_cost = weight.shape, 8 * graph.n_edges
    n_products = 3 if x.requires_grad else 2
    before = (n_products - 1) * edge_cost * n_in + n_products * graph.n_targets * n_in * n_out
    after = 2 * edge_cost * n_out + n_products * graph.n_nodes * n_in * n_out
    # On a near tie, mapping first saves memory: the backward pass needs only x, which is kept anyway.
    return before < 0.95 * after


def _suits_tuned_product(x: Tensor, weight: Tensor) -> bool:
    is_tall = x.dim() == 2 and (x.shape[0] >= _TALL or (x.numel() >= _LARGE and x.shape[0] >= x.shape[1]))
    return is_tall and x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled(x.device.type)


class _TallProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, add: Tensor | None) -> Tensor:
        ctx.add_dims = 0 if add is None else add.dim()
        ctx.save_for_backward(x, weight)
        return dispatch.matmul(x, weight, add)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), (for_x, for_weight, for_add) = ctx.saved_tensors, ctx.needs_input_grad
        # Grad mode is on here only if a second derivative is wanted.
        gram = _TallGram.apply if torch.is_grad_enabled() else dispatch.gram
        return (
            _TallProduct.apply(grad, weight.T, None) if for_x else None,
            gram(x, grad) if for_weight else None,
            gradient_of_addend(grad, ctx.add_dims) if for_add else None,
        )


class _TallGram(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        ctx.save_for_backward(x, y)
        return dispatch.gram(x, y)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, y), (for_x, for_y) = ctx.saved_tensors, ctx.needs_input_grad
        return _TallProduct.apply(y, grad.T, None) if for_x else None, _TallProduct.apply(
            x, grad, None
        ) if for_y else None
