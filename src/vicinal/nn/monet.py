"""Mixture-model convolution."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from vicinal import ops
from vicinal.errors import InputError, check_choice
from vicinal.graph import Graph
from vicinal.graph.memo import memoised
from vicinal.nn.base import Convolution, check_positive, glorot, zeros
from vicinal.nn.linear import Linear
from vicinal.ops.edges import check_edges
from vicinal.ops.random import generator


class GaussianKernel(Module):
    """w_m(u) = exp(-|(u - mean_m) / spread_m|^2 / 2), from (edges, dimensions) to (edges, kernels)."""

    def __init__(
        self, kernels: int, dimensions: int, *, centre: float = 0.0, scatter: float = 0.1, spread: float = 1.0
    ) -> None:
        super().__init__()
        self.mean = Parameter(centre + scatter * torch.randn(kernels, dimensions, generator=generator()))
        self.log_spread = Parameter(torch.full((kernels, dimensions), math.log(spread)))

    def forward(self, u: Tensor) -> Tensor:
        # With the edges on the last axis, each step runs along memory.
        distance = (u.T.contiguous() - self.mean[:, :, None]) * (-self.log_spread).exp()[:, :, None]
        return (-0.5 * distance.square().sum(1)).exp().T


class MoNetConv(Convolution):
    """MoNet (Monti, Boscaini, Masci, Rodolà, Svoboda & Bronstein, CVPR 2017, arXiv:1611.08402).

        y_i = sum over j, and m < kernels, of (A + I)_ij w_m(u_ij) x_j G_m + b

    Neighbours are summed, where PyG takes their mean. ``kernel`` is any function from (edges, dimensions) to
    (edges, kernels), and by default learned Gaussians. ``coordinates`` says what u is:

    - ``"degree"``: tanh of a learned map of (d_i^-1/2, d_j^-1/2), with the degrees of A + I.
    - ``"cartesian"``, ``"polar"``: the offset of j from i; call ``layer(x, graph, positions)``.
    - ``"given"``: call ``layer(x, graph, u)``, with a row for each edge. No self-loops are added then.
    """

    one_hop = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        kernels: int = 3,
        *,
        dimensions: int = 2,
        coordinates: str = "degree",
        kernel: Callable[[Tensor], Tensor] | None = None,
        bias: bool = True,
    ) -> None:
        super().__init__(in_features, out_features)
        check_positive(kernels=kernels, dimensions=dimensions)
        check_choice("coordinates", coordinates, ("degree", "cartesian", "polar", "given"))
        self.coordinates, self.dimensions = coordinates, dimensions
        self.projection, start = None, {}
        if coordinates == "degree":
            # Start near GCN: exp(-(tanh(t) - 1)^2 / (2 * 0.45^2)) is close to t for t = d^-1/2.
            self.projection, start = Linear(2, dimensions), {"centre": 1.0, "spread": 0.45}
            self.projection.weight.data.copy_(torch.eye(2).repeat(1, dimensions)[:, :dimensions])
        self.kernel = GaussianKernel(kernels, dimensions, **start) if kernel is None else kernel
        self.weight = glorot(kernels, in_features, out_features, summed=True)
        self.bias = zeros(out_features) if bias else None

    def forward(self, x: ops.Features, graph: Graph, geometry: Tensor | None = None) -> Tensor:
        graph = graph if self.coordinates == "given" else graph.with_self_loops()
        if self.projection is not None:
            pairs, spreading = _degree_pairs(graph, self.weight.device)
            shares = ops.spmm(spreading, self.kernel(self.projection(pairs.to(self.weight)).tanh()))
        else:
            shares = self.kernel(self._offsets(graph, geometry).to(self.weight))
        weight = graph.matrix.values_like(shares)
        return ops.mix(graph, x, shares if weight is None else shares * weight[:, None], self.weight, self.bias)

    def _offsets(self, graph: Graph, geometry: Tensor | None) -> Tensor:
        if self.coordinates == "given":
            return check_edges(geometry, graph, self.dimensions)
        shape = (graph.n_nodes, 2 if self.coordinates == "polar" else self.dimensions)
        if geometry is None or geometry.shape != shape:
            raise InputError(f"{self.coordinates} coordinates need the nodes' positions, of shape {shape}")
        offset = ops.gather(graph, geometry) - ops.gather(graph, geometry[: graph.n_targets], "target")
        if self.coordinates == "cartesian":
            return offset
        return torch.stack([offset.norm(dim=1), torch.atan2(offset[:, 1], offset[:, 0])], 1)


@memoised
def _degree_pairs(graph: Graph, device: torch.device) -> tuple[Tensor, Graph]:
    """The distinct (d_i^-1/2, d_j^-1/2), far fewer than the edges, and a graph that hands each edge its own."""
    graph.check_square("MoNetConv on degrees")
    graph.check_not_negative()
    (source, target), levels = graph.edges(), graph.matrix.row_sums().rsqrt()
    level_of = torch.arange(graph.n_nodes)
    if not graph.requires_grad:
        levels, level_of = levels.cpu().unique(return_inverse=True)
    pairs, pair_of = (level_of[target] * len(levels) + level_of[source]).unique(return_inverse=True)
    spreading = Graph.from_edges(pair_of, torch.arange(graph.n_edges), len(pairs), n_targets=graph.n_edges)
    return torch.stack([levels[pairs // len(levels)], levels[pairs % len(levels)]], 1).to(device), spreading
