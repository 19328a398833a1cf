"""Eigenbases of the Laplacians, and the Fourier transform."""

import os
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vicinal import ops
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.memo import memoised
from vicinal.ops.sparse import check_rows
from vicinal.spectral.laplacians import laplacian, spectrum_bound
from vicinal.spectral.signals import by_node, on_signals

_ALWAYS_DENSE = 3000  # nodes
_TOLERANCE = 1e-9  # of an eigenpair's residual, relative to the spectrum's bound
_MOST_ROUNDS = 300


@dataclass(frozen=True, eq=False)
class FourierBasis:
    """Eigenvalues in rising order, and eigenvectors as columns, in float64.

    Vectors are unique only up to signs, and to rotations where an eigenvalue repeats. Those of the random-walk
    Laplacian are orthonormal under the inner product weighted by ``measure``, the degrees.
    """

    values: Tensor
    vectors: Tensor
    measure: Tensor | None = None

    @on_signals
    def transform(self, x: Tensor) -> Tensor:
        """From a row for each node to a row for each frequency."""
        check_rows(x, len(self.vectors), "x")
        return self.vectors.to(x).T @ (x if self.measure is None else x * by_node(self.measure, x))

    @on_signals
    def inverse(self, coefficients: Tensor) -> Tensor:
        check_rows(coefficients, len(self.values), "the coefficients")
        return self.vectors.to(coefficients) @ coefficients


def fourier_basis(graph: Graph, kind: str = "symmetric", k: int | None = None) -> FourierBasis:
    """The whole eigenbasis of a Laplacian, or its ``k`` lowest frequencies. The graph remembers it."""
    if k is not None and not 1 <= k <= graph.n_nodes:
        raise InputError(f"k must be from 1 to the number of nodes, {graph.n_nodes:,}, not {k}")
    return _basis(graph, kind, graph.n_nodes if k is None else k)


@memoised
def _basis(graph: Graph, kind: str, k: int) -> FourierBasis:
    n_nodes = graph.n_nodes
    if kind == "random_walk":
        basis, degree = _basis(graph, "symmetric", k), graph.matrix.row_sums().detach().cpu()
        measure = torch.where(degree > 0, degree, 1)
        return FourierBasis(basis.values, basis.vectors / measure.sqrt()[:, None], measure)
    is_dense = n_nodes <= _ALWAYS_DENSE or 5 * k > n_nodes
    _check_fits(n_nodes, n_nodes * (5 * n_nodes if is_dense else 12 * k))
    operator = laplacian(graph, kind)
    if is_dense:
        values, vectors = np.linalg.eigh(operator.to_scipy().toarray())
        return FourierBasis(torch.from_numpy(values[:k].clip(0)), torch.from_numpy(vectors[:, :k].copy()))
    return _lowest(operator, k, spectrum_bound(graph, kind))


def _check_fits(n_nodes: int, n_numbers: int) -> None:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 16e9
    if 8 * n_numbers > 0.75 * memory:
        raise InputError(
            f"this eigendecomposition of {n_nodes:,} nodes needs {8e-9 * n_numbers:,.0f} GB, and the machine has "
            f"{1e-9 * memory:,.0f}. Filter by Chebyshev approximation, which is the default, or ask for only a few "
            "low frequencies with k="
        )


@torch.no_grad()
def _lowest(operator: Graph, k: int, bound: float) -> FourierBasis:
    """Chebyshev-filtered subspace iteration (Zhou & Saad, 2006).

    Unlike Lanczos it finds every copy of a repeated eigenvalue, which components, twins and grids all produce.
    """
    n_nodes = operator.n_nodes
    block = torch.from_numpy(np.random.default_rng(0).standard_normal((n_nodes, min(k + k // 2 + 16, n_nodes))))
    for _ in range(_MOST_ROUNDS):
        block = torch.linalg.qr(block).Q.contiguous()
        image = ops.spmm(operator, block)
        values, rotation = torch.linalg.eigh(block.T @ image)
        block, image = block @ rotation, image @ rotation
        if (image - block * values)[:, :k].norm(dim=0).max() < _TOLERANCE * bound:
            return FourierBasis(values[:k].clamp(min=0), block[:, :k].contiguous())
        # Damp everything above the block, with a polynomial that raises frequency 0 about a million times.
        low = min(max(float(values[-1]), float(values[k - 1]) + 1e-4 * bound), 0.9 * bound)
        centre, radius = (bound + low) / 2, (bound - low) / 2
        shifted = Graph(operator.matrix.plus_diagonal(torch.full((n_nodes,), -centre / radius), 1 / radius))
        for _, block in ops.chebyshev_terms(shifted, block, 2 + int(14 / np.arccosh(centre / radius))):  # noqa: B007, B020
            pass
    raise InputError(f"the {k} lowest eigenvectors did not converge; they may be too close together. Try a larger k")
