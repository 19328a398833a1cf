"""The three Laplacians."""

import torch
from torch import Tensor

from vicinal import ops
from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph
from vicinal.graph.memo import memoised
from vicinal.spectral.signals import node_axis, on_signals

KINDS = ("symmetric", "combinatorial", "random_walk")


def laplacian(graph: Graph, kind: str = "symmetric") -> Graph:
    """D^-1/2 L D^-1/2 (``"symmetric"``), L = D - A (``"combinatorial"``) or D^-1 L (``"random_walk"``).

    The result is a graph, so ``ops.spmm`` applies it. An isolated node's row is 0 in all three, and so there are as
    many zero eigenvalues as components. A directed graph has no real, orthogonal Fourier basis and is refused:
    pass ``graph.symmetrized()``, which is (A + A^T) / 2.
    """
    return _shifted(graph, kind, 1.0, 0.0)


def rescaled(graph: Graph, kind: str) -> Graph:
    """The Laplacian with its spectrum moved into [-1, 1], where Chebyshev polynomials live."""
    return _shifted(graph, kind, 2 / spectrum_bound(graph, kind), -1.0)


@memoised
def _shifted(graph: Graph, kind: str, scale: float, shift: float) -> Graph:
    check_choice("the Laplacian", kind, KINDS)
    graph.check_square("a Laplacian")
    graph.check_not_negative()
    if graph.directed and ((matrix := graph.to_scipy()) != matrix.T).nnz:
        raise InputError("a Laplacian needs an undirected graph; pass graph.symmetrized(), which is (A + A^T) / 2")
    degree = graph.matrix.row_sums()
    if kind == "combinatorial":
        return Graph(graph.matrix.plus_diagonal(scale * degree + shift, -scale))
    return Graph(graph.normalized(kind).matrix.plus_diagonal(scale * (degree > 0).to(degree) + shift, -scale))


def spectrum_bound(graph: Graph, kind: str = "symmetric") -> float:
    """A number that no eigenvalue exceeds: 2, or for L = D - A the greatest sum of two neighbours' degrees.

    An estimate could fall short, and a Chebyshev series diverges beyond its interval.
    """
    if kind != "combinatorial" or not graph.n_edges:
        return 2.0
    degree, (source, target) = graph.matrix.row_sums().detach().cpu(), graph.edges()
    return float(torch.max(degree[source] + degree[target])) or 2.0


@on_signals
def smoothness(graph: Graph, x: Tensor, kind: str = "combinatorial") -> Tensor:
    """x^T L x for each channel; smaller is smoother. For L = D - A it is the sum of A_ij (x_i - x_j)^2 over edges."""
    return (x * ops.spmm(laplacian(graph, kind), x)).sum(node_axis(x))
