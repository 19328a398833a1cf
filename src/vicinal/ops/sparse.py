"""Products along a graph's edges."""

import torch
from torch import Tensor

from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph, SparseMatrix
from vicinal.graph.arrays import as_weights
from vicinal.ops.dispatch import widened
from vicinal.ops.gradients import sampled_product, sparse_sum, sparse_top
from vicinal.ops.signals import as_signals, by_node

REDUCTIONS = ("sum", "mean", "max", "min", "product")


def spmm(
    graph: Graph,
    x: Tensor,
    reduce: str = "sum",
    *,
    weight: Tensor | None = None,
    scale: float = 1.0,
    add: Tensor | None = None,
) -> Tensor:
    """Reduce each node's incoming messages: ``y[i] = reduce of weight * x[j] over the edges j -> i``.

    ``x`` is (nodes,), (nodes, features) or (batch..., nodes, features). ``reduce`` is ``"sum"``, ``"mean"`` (the
    sum over the number of edges), ``"max"``, ``"min"`` or ``"product"``. A node with no incoming edge gets 0, or 1
    for a product. ``weight`` replaces the graph's own weights. Gradients reach ``x`` and the weights.

    The result is ``scale * y + add``, at no extra cost for a sum.
    """
    check_graph(graph)
    check_rows(x, graph.n_nodes, "x")
    matrix = graph.matrix if weight is None else SparseMatrix(graph.matrix.pattern, as_weights(weight, graph.n_edges))
    return apply_matrix(matrix, x, reduce, scale=scale, add=add)


def top_k(graph: Graph, x: Tensor, k: int) -> Tensor:
    """Each node's ``k`` largest messages in each column, then zeros: (batch..., targets, k, columns)."""
    check_graph(graph)
    check_rows(x, graph.n_nodes, "x")
    if k < 1 or x.dim() < 2:
        raise InputError(f"top_k needs k of 1 or more and a matrix, not k={k} and shape {tuple(x.shape)}")
    moved = x.movedim(-2, 0)
    top = sparse_top(graph.matrix, widened(moved.flatten(1)), k).to(x.dtype)
    return top.view(graph.n_targets, k, *moved.shape[1:]).movedim((0, 1), (-3, -2))


def sddmm(graph: Graph, source: Tensor, target: Tensor) -> Tensor:
    """``source[j] . target[i]`` for every edge ``j -> i``, in the graph's edge order. Weights play no part."""
    check_graph(graph)
    check_rows(source, graph.n_nodes, "source")
    check_rows(target, graph.n_targets, "target")
    if source.dim() != 2 or source.shape[1:] != target.shape[1:]:
        raise InputError(f"expected two matrices of one width, not {tuple(source.shape)} and {tuple(target.shape)}")
    wide = widened(source)
    # The view is for torch.compile, which cannot follow one tensor into two arguments.
    return sampled_product(graph.matrix.pattern, target.to(wide).view_as(target), wide).to(source.dtype)


def apply_matrix(
    matrix: SparseMatrix, x: Tensor, reduce: str = "sum", *, scale: float = 1.0, add: Tensor | None = None
) -> Tensor:
    """:func:`spmm` for a bare matrix and checked operands."""
    if reduce == "sum" and x.dim() == 2 and widened(x) is x and can_fuse(add, x, (matrix.shape[0], x.shape[1])):
        return sparse_sum(matrix, x, add, scale)
    is_like_result = add is not None and add.shape == (*x.shape[:-2], matrix.shape[0], *x.shape[-1:])
    if reduce == "sum" and x.dim() > 2 and add is not None and (is_like_result or add.shape == x.shape[-1:]):
        start = by_node(add) if is_like_result else add.repeat(x.shape[:-2].numel())
        return as_signals(apply_matrix(matrix, by_node(x), scale=scale, add=start), x)
    out = reduce_rows(matrix, x, reduce, axis=max(x.dim() - 2, 0))
    out = out if scale == 1 else scale * out
    return out if add is None else out + add.to(out.dtype)


def can_fuse(add: Tensor | None, x: Tensor, shape: tuple[int, int]) -> bool:
    """Whether a kernel can start its result, of this shape, from ``add``."""
    return add is None or (add.dtype == x.dtype and add.device == x.device and add.shape in (shape, shape[1:]))


def reduce_rows(matrix: SparseMatrix, x: Tensor, reduce: str, axis: int) -> Tensor:
    """Apply a sparse matrix along one axis of ``x``."""
    if x.dim() != 2 or axis != 0:
        return as_signals(reduce_rows(matrix, by_node(x, axis), reduce, 0), x, axis)
    check_choice("reduce", reduce, REDUCTIONS)
    wide = widened(x)
    if reduce == "max":
        out = sparse_top(matrix, wide, 1).squeeze(1)
    elif reduce == "min":
        out = 0 - sparse_top(matrix, -wide, 1).squeeze(1)
    elif reduce == "product":
        out = _product(SparseMatrix(matrix.pattern) if matrix.values is not None else matrix, wide)
        if (values := matrix.values_like(wide)) is not None:
            out = out * _product(SparseMatrix(matrix.pattern.by_entry()), values[:, None])
    else:
        out = sparse_sum(matrix.divided_by_row_length() if reduce == "mean" else matrix, wide)
    return out.to(x.dtype)


def _product(ones: SparseMatrix, x: Tensor) -> Tensor:
    """A sum of logarithms, with the signs and the zeros counted apart. A lone zero still gets its gradient."""
    is_zero = (x == 0).to(x.dtype)
    with torch.no_grad():
        n_zeros, sign = sparse_sum(ones, is_zero), 1 - 2 * sparse_sum(ones, (x < 0).to(x.dtype)).remainder_(2)
        without_zero, with_one_zero = sign * (n_zeros == 0), sign * (n_zeros == 1)
    size = sparse_sum(ones, (x.abs() + is_zero).log()).masked_fill(n_zeros > 1, 0).exp()
    return size * torch.addcmul(without_zero, with_one_zero, sparse_sum(ones, x * is_zero))


def check_graph(graph: Graph) -> None:
    if not isinstance(graph, Graph):
        raise InputError(f"expected a Graph, not {type(graph).__name__}; build one with Graph.from_edges(*edge_index)")


def check_rows(x: Tensor | SparseMatrix, n_nodes: int, name: str) -> None:
    if not isinstance(x, Tensor | SparseMatrix):
        raise InputError(f"{name} must be a tensor, not {type(x).__name__}")
    if not x.shape or x.shape[max(len(x.shape) - 2, 0)] != n_nodes:
        raise InputError(f"{name} must have a row for each of {n_nodes:,} nodes, but its shape is {tuple(x.shape)}")
