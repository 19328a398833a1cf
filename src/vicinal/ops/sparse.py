"""Products along a graph's edges."""

from torch import Tensor

from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph, SparseMatrix
from vicinal.graph.arrays import as_weights
from vicinal.ops.dispatch import widened
from vicinal.ops.gradients import sampled_product, sparse_max, sparse_sum

REDUCTIONS = ("sum", "mean", "max", "min")


def spmm(graph: Graph, x: Tensor, reduce: str = "sum", *, weight: Tensor | None = None) -> Tensor:
    """Reduce each node's incoming messages: ``y[i] = reduce of weight * x[j] over the edges j -> i``.

    ``x`` is (nodes,), (nodes, features) or (batch..., nodes, features). ``reduce`` is ``"sum"``, ``"mean"`` (the
    sum over the number of edges), ``"max"`` or ``"min"``; a node with no incoming edge gets 0. ``weight`` replaces
    the graph's own weights. Gradients reach ``x`` and the weights.
    """
    check_graph(graph)
    check_rows(x, graph.n_nodes, "x")
    matrix = graph.matrix if weight is None else SparseMatrix(graph.matrix.pattern, as_weights(weight, graph.n_edges))
    return reduce_rows(matrix, x, reduce, axis=max(x.dim() - 2, 0))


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


def reduce_rows(matrix: SparseMatrix, x: Tensor, reduce: str, axis: int) -> Tensor:
    """Apply a sparse matrix along one axis of ``x``."""
    if x.dim() != 2 or axis != 0:
        moved = x.movedim(axis, 0)
        out = reduce_rows(matrix, moved.reshape(moved.shape[0], moved.shape[1:].numel()), reduce, 0)
        return out.view(out.shape[0], *moved.shape[1:]).movedim(0, axis)
    check_choice("reduce", reduce, REDUCTIONS)
    wide = widened(x)
    if reduce == "max":
        out = sparse_max(matrix, wide)
    elif reduce == "min":
        out = 0 - sparse_max(matrix, -wide)
    else:
        out = sparse_sum(matrix.divided_by_row_length() if reduce == "mean" else matrix, wide)
    return out.to(x.dtype)


def check_graph(graph: Graph) -> None:
    if not isinstance(graph, Graph):
        raise InputError(f"expected a Graph, not {type(graph).__name__}; build one with Graph.from_edges(*edge_index)")


def check_rows(x: Tensor | SparseMatrix, n_nodes: int, name: str) -> None:
    if not isinstance(x, Tensor | SparseMatrix):
        raise InputError(f"{name} must be a tensor, not {type(x).__name__}")
    if not x.shape or x.shape[max(len(x.shape) - 2, 0)] != n_nodes:
        raise InputError(f"{name} must have a row for each of {n_nodes:,} nodes, but its shape is {tuple(x.shape)}")
