"""Graph attention."""

import torch
from torch import Tensor

from vicinal import ops
from vicinal.graph import Graph
from vicinal.nn.base import Convolution, check_positive, each_signal, glorot, zeros


class GATConv(Convolution):
    """Graph attention (Veličković et al., ICLR 2018, arXiv:1710.10903).

        alpha_ij = softmax over j of LeakyReLU(a . [x_i W, x_j W]),   y_i = sum over j of alpha_ij x_j W + b

    j runs over the neighbours and i itself. ``out_features`` is each head's width; the heads are joined, or without
    ``concat`` averaged. ``dropout`` applies to alpha.
    """

    uses_weights = False

    def __init__(
        self,
        in_features: int,
        out_features: int,
        heads: int = 1,
        *,
        concat: bool = True,
        slope: float = 0.2,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        check_positive(heads=heads)
        super().__init__(in_features, out_features * heads if concat else out_features)
        self.heads, self.concat, self.slope, self.dropout = heads, concat, slope, dropout
        self.weight = glorot(in_features, heads * out_features)
        self.bias = zeros(self.out_features) if bias else None
        self._make_scoring(in_features, out_features)

    def _make_scoring(self, in_features: int, width: int) -> None:
        self.source_vector, self.target_vector = glorot(self.heads, width), glorot(self.heads, width)

    def _shares(self, x: ops.Features, values: Tensor, graph: Graph) -> Tensor:
        vectors = torch.stack([self.source_vector, self.target_vector])
        identity = torch.eye(self.heads, dtype=vectors.dtype, device=vectors.device)
        blocks = torch.einsum("shd,hg->hdsg", vectors, identity).reshape(-1, 2 * self.heads)
        source, target = ops.linear(values.flatten(1), blocks).chunk(2, dim=1)
        return ops.attention(graph, source, target[: graph.n_targets], slope=self.slope)

    def attend(self, x: ops.Features, graph: Graph) -> tuple[Tensor, Tensor, Graph]:
        """The values (nodes, heads, width), alpha (edges, heads), and the graph with self-loops that it is for."""
        graph = self.without_weights(graph).with_self_loops()
        values = ops.linear(x, self.weight).unflatten(1, (self.heads, -1))
        return values, self._shares(x, values, graph), graph

    @each_signal
    def forward(self, x: ops.Features, graph: Graph) -> Tensor:
        values, shares, graph = self.attend(x, graph)
        y = ops.spmm_heads(graph, values, ops.dropout(shares, self.dropout, self.training))
        return ops.activate(y.flatten(1) if self.concat else y.mean(1), None, bias=self.bias)


class GATv2Conv(GATConv):
    """GATv2 (Brody, Alon & Yahav, ICLR 2022, arXiv:2105.14491): as GAT, with the score a . LeakyReLU(x_i U + x_j W)."""

    def _make_scoring(self, in_features: int, width: int) -> None:
        self.target_weight, self.vector = glorot(in_features, self.heads * width), glorot(self.heads, width)

    def _shares(self, x: ops.Features, values: Tensor, graph: Graph) -> Tensor:
        own = ops.linear(ops.target_rows(graph, x), self.target_weight).unflatten(1, (self.heads, -1))
        return ops.attention(graph, values, own, self.vector, self.slope)
