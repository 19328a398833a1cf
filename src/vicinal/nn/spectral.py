"""The Spectral CNN's convolution."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter

from vicinal import ops
from vicinal.errors import InputError
from vicinal.graph import Graph
from vicinal.graph.memo import memoised
from vicinal.nn.base import Convolution, check_positive, glorot, zeros
from vicinal.ops.features import project
from vicinal.ops.sparse import check_rows
from vicinal.spectral import fourier_basis

_SAME = 1e-7  # eigenvalues closer than this count as one


class SpectralConv(Convolution):
    """Spectral convolution (Bruna, Zaremba, Szlam & LeCun, ICLR 2014, arXiv:1312.6203).

        Y[:, f] = sum over c of U diag(theta[:, c, f]) U^T X[:, c] + b

    U holds the lowest ``frequencies`` eigenvectors of the symmetric Laplacian; a directed graph is symmetrised.
    The multipliers theta are free, or with ``splines`` a sum of that many cubic B-splines of the eigenvalue.

    Eigenvectors of a repeated eigenvalue are arbitrary, so they share the mean of their free multipliers, and are
    left out together if the cut would part them. The output then does not depend on the nodes' numbering. The weights
    belong to one graph: on another, or on a batch, the frequencies mean something else.
    """

    one_hop = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        frequencies: int = 64,
        *,
        splines: int | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__(in_features, out_features)
        check_positive(frequencies=frequencies)
        if splines is not None and splines < 4:
            raise InputError(f"cubic splines come in fours or more, not {splines}")
        self.frequencies, self.splines = frequencies, splines
        self.weight = Parameter(glorot(in_features, out_features).detach().repeat(splines or frequencies, 1, 1))
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        check_rows(x, graph.n_nodes, "x")
        x = ops.dense(x, self.weight)
        vectors, mixing = _modes(graph.symmetrized(), self.frequencies, self.splines, x.device, self.weight.dtype)
        spectrum = project(vectors, x)
        if self.splines and x.dim() == 2:  # for one signal, writing out the multipliers would be most of the work
            spectrum = (mixing[:, :, None] * spectrum[:, None]).flatten(1) @ self.weight.flatten(0, 1)
            return ops.linear(vectors, spectrum, self.bias)
        multipliers = (mixing @ self.weight.flatten(1)).unflatten(1, self.weight.shape[1:])
        y = vectors @ torch.einsum("...mc,mcf->...mf", spectrum, multipliers)
        return y if self.bias is None else y + self.bias.to(y.dtype)


@memoised
def _modes(
    graph: Graph, frequencies: int, splines: int | None, device: torch.device, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    """The eigenvectors in use, and the matrix that turns the weights into a multiplier for each."""
    basis = fourier_basis(graph, "symmetric", min(frequencies + 1, graph.n_nodes))
    values = basis.values.numpy()
    group = np.cumsum(np.diff(values, prepend=-1) > _SAME)
    count = int((group < group[-1]).sum()) if len(values) > frequencies else len(values)
    if not count:
        raise InputError(f"the graph has over {frequencies} components, each of frequency 0; raise frequencies")
    if splines is None:
        together = group[:count, None] == group[:count]
        mixing = np.pad(together / together.sum(1, keepdims=True), ((0, 0), (0, frequencies - count)))
    else:
        from scipy.interpolate import BSpline  # slow to import

        knots = np.pad(np.linspace(0, 1, splines - 2), 3, mode="edge")
        mixing = BSpline.design_matrix(values[:count] / max(values[count - 1], _SAME), knots, 3).toarray()
    return basis.vectors[:, :count].to(device, dtype).contiguous(), torch.from_numpy(mixing).to(device, dtype)
