"""The convolution of neural fingerprints."""

import torch
from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph
from vicinal.graph.memo import memoised
from vicinal.nn.base import Convolution, check_positive, each_signal, glorot, zeros
from vicinal.ops.edges import check_edges


class FingerprintConv(Convolution):
    """One matrix for each degree (Duvenaud et al., NeurIPS 2015, arXiv:1509.09292).

        y_i = x_i W_self + (sum over j of [x_j, e_ij]) H_degree(i) + b

    That is the authors' code. With ``self_weight=False`` x_i joins the sum instead, as in the paper.
    Degrees above ``max_degree`` share its matrix.
    """

    uses_weights = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        edge_features: int = 0,
        max_degree: int = 5,
        self_weight: bool = True,
        bias: bool = True,
    ) -> None:
        super().__init__(in_features, out_features, edge_features)
        check_positive(max_degree=max_degree)
        self.weight = glorot(max_degree + 1, in_features + edge_features, out_features)
        self.self_weight = glorot(in_features, out_features) if self_weight else None
        self.bias = zeros(out_features) if bias else None

    @each_signal
    def forward(self, x: ops.Features, graph: Graph, edges: Tensor | None = None) -> Tensor:
        edges = check_edges(edges, graph, self.edge_features)
        graph = self.without_weights(graph)
        x = ops.dense(x, self.weight)
        sorting, summing, sizes = _by_degree(graph, len(self.weight) - 1, self.self_weight is None)
        sums = ops.spmm(summing, x)
        if self.edge_features:
            sums = torch.cat([sums, ops.spmm(sorting, ops.segment_reduce(edges.to(sums), graph))], 1)
        mapped = torch.cat(
            [ops.linear(part, weight) for part, weight in zip(sums.split(sizes), self.weight, strict=True)]
        )
        own = (
            self.bias
            if self.self_weight is None
            else ops.linear(ops.target_rows(graph, x), self.self_weight, self.bias)
        )
        return ops.spmm(sorting.reversed(), mapped, add=own)


@memoised
def _by_degree(graph: Graph, max_degree: int, with_self: bool) -> tuple[Graph, Graph, list[int]]:
    """A graph that sorts the targets by degree, one that sums into that order, and how many have each degree."""
    degree = graph.degree(weighted=False).clamp(max=max_degree)
    order, n_targets = degree.argsort(stable=True), graph.n_targets
    sorting = Graph.from_edges(order, torch.arange(n_targets), n_targets, n_targets=n_targets)
    summing = Graph((graph.with_self_loops() if with_self else graph).matrix[order])
    return sorting, summing, degree.bincount(minlength=max_degree + 1).tolist()
